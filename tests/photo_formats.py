"""Writes camera RAW, JPEG XL and Parquet files for the tests."""

import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

BYTE, ASCII, SHORT, LONG = 1, 2, 3, 4


def jpeg(image, **options):
    out = io.BytesIO()
    image.save(out, "JPEG", **options)
    return out.getvalue()


def dng(previews, orientation=1, sensor=(64, 48)):
    """A DNG file of black samples. Each preview is a size and its bytes, and the last one ends the file."""
    width, height = sensor
    mosaic = {254: 0, 256: width, 257: height, 258: 16, 259: 1, 262: 32803, 277: 1, 278: height}
    images = [(mosaic | {33421: (SHORT, [2, 2]), 33422: (BYTE, [0, 1, 1, 2])}, bytes(2 * width * height))]
    for (width, height), data in previews:
        images.append(({254: 1, 256: width, 257: height, 258: 8, 259: 7, 262: 6, 277: 3, 278: height}, data))
    # The first directory lists the others. Each has a block of its own, and the images follow.
    block = 512
    first = {254: 1, 271: (ASCII, b"Acme\0"), 272: (ASCII, b"One\0"), 274: (SHORT, [orientation])}
    first |= {330: (LONG, [8 + block * (i + 1) for i in range(len(images))]), 50706: (BYTE, [1, 4, 0, 0])}
    directories, start = [first], 8 + block * (len(images) + 1)
    for tags, data in images:
        directories.append(tags | {273: start, 279: len(data)})
        start += len(data)

    file = b"II*\0" + struct.pack("<I", 8)
    for tags in directories:
        entries, values = struct.pack("<H", len(tags)), b""
        for tag, value in sorted(tags.items()):
            kind, numbers = value if isinstance(value, tuple) else (LONG, [value])
            packed = struct.pack(f"<{len(numbers)}{' BBHI'[kind]}", *numbers)
            if len(packed) > 4:
                packed, values = struct.pack("<I", len(file) + block // 2 + len(values)), values + packed
            entries += struct.pack("<HHI4s", tag, kind, len(numbers), packed)
        file += entries.ljust(block // 2, b"\0") + values.ljust(block // 2, b"\0")
    return file + b"".join(data for _, data in images)


def raw_of(image):
    """A DNG file whose preview is this image."""
    return dng([(image.size, jpeg(image, quality=95))])


def jpeg_xl(png, distance=0, rotation=0):
    """From the bytes of a PNG file. The distance 0 is lossless. The rotation, anticlockwise, goes in the header."""
    line = [
        Path(sys.executable).with_name("ffmpeg"),
        "-v",
        "error",
        "-noautorotate",
        "-display_rotation",
        str(rotation),
    ]
    line += ["-i", "-", "-c:v", "libjxl", "-effort", "1", "-distance", str(distance), "-f", "image2pipe", "-"]
    return subprocess.run(line, input=png, stdout=subprocess.PIPE, check=True).stdout


def image_table(path, images, classes=None, features=None, options=None, **columns):
    """As Hugging Face's datasets library writes one. An image is its bytes, or its bytes and its name."""
    cells = [image if isinstance(image, tuple) else (image, None) for image in images]
    table = pa.table({"image": pa.array(cells, pa.struct({"bytes": pa.binary(), "path": pa.string()})), **columns})
    features = {"image": {"_type": "Image"}} | (features or {})
    if classes:
        features["label"] = {"names": classes, "_type": "ClassLabel"}
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **{"row_group_size": 4} | (options or {}))
    return path
