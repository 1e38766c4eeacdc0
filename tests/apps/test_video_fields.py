"""Field-coded H.264, as camcorders record it. FFmpeg's encoders cannot make it, so it is written here."""

import re

from packing import pack, rows
from videos import ffmpeg, rows_of

FRAMES = 12


def number(value):
    """Its Exp-Golomb code."""
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def as_bytes(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def unit(header, payload):
    return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def parameter_sets():
    """The main profile, at 16 x 32 pixels and 10 frames a second."""
    timing = f"10000 1 {1:032b} {20:032b} 1 0000"
    sequence = f"{77:08b} {0:08b} {30:08b} 1 1 1 {number(4)} {number(2)} 0 1 1 0 0 1 0 {timing} 1"
    picture = "1 1 00 1 1 1 000 1 1 1 000 1"
    return unit(0x67, as_bytes(sequence.replace(" ", ""))) + unit(0x68, as_bytes(picture.replace(" ", "")))


def field(frame, is_bottom):
    """One uncompressed macroblock, whose brightness tells the frame."""
    is_idr = frame == 0 and not is_bottom
    place = f"{frame:04b}1{is_bottom:d}{'1' * is_idr}{2 * frame + is_bottom:08b}"
    header = f"1{number(7)}1{place}{'00' if is_idr else '0'}1{number(25)}"
    pixels = bytes([30 + 15 * frame] * 256 + [128] * 128)
    return unit(0x65 if is_idr else 0x41, as_bytes(header) + pixels + b"\x80")


def test_two_fields_are_one_frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = [field(frame, is_bottom) for frame in range(FRAMES) for is_bottom in (False, True)]
    (tmp_path / "fields.h264").write_bytes(parameter_sets() + b"".join(fields))
    ffmpeg("-i", "fields.h264", "-c", "copy", "-bsf:v", "setts=ts=N*DURATION", "fields.mts")
    times = [frame / 10 for frame in range(FRAMES)]
    assert rows_of("fields.mts", "--fps", 0, "--detector", "none").time.tolist() == times
    pack("fields.mts", "--fps", 0, "--valid", 0)
    assert [row["name"] for row in rows()] == [f"fields.mts#t={time:.3f}" for time in times]
