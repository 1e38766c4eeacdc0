"""Most of ICU's data is about locales, and swaflow uses only its normal forms and a few encodings."""

import struct
from itertools import pairwise
from pathlib import Path

# The data is a header, then a count, and then for each item the offsets of its name and its bytes from that count.
FORMAT_MARK = b"CmnD"
MARK_OFFSET = 12
ENTRY = struct.Struct("<II")
UNUSED_ITEMS = (b".res", b".dict", b".brk", b".cnv")
# Windows-1252 for tables, and code page 437 for the names in old zips. Unicode's encodings need no data.
USED_ITEMS = (b"/ibm-5348_P100-1997.cnv", b"/ibm-437_P100-1995.cnv")


def blank_unused_data(library: Path) -> None:
    """Fills the other items of libicudata with zeros, which take no room in a zip file. ICU rejects such an item."""
    data = bytearray(library.read_bytes())
    header = data.index(FORMAT_MARK) - MARK_OFFSET
    table = header + struct.unpack_from("<H", data, header)[0]
    (count,) = struct.unpack_from("<I", data, table)
    entries = [ENTRY.unpack_from(data, table + 4 + index * ENTRY.size) for index in range(count)]
    for (name, start), (_, end) in pairwise(entries):
        item = data[table + name : data.index(0, table + name)]
        if item.endswith(UNUSED_ITEMS) and not item.endswith(USED_ITEMS):
            data[table + start : table + end] = bytes(end - start)
    library.write_bytes(data)
