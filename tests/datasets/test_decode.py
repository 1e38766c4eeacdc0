"""Decoding agrees with Pillow."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from datasets_probe import DATA, decode, encoded, needs_data, picture
from PIL import Image, ImageOps

pillow_heif.register_heif_opener()


def as_pillow_sees(path):
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):
        return np.asarray(image)[..., None] / 257
    rgba = np.asarray(image.convert("RGBA")).astype(float)
    return 255 + (rgba[..., :3] - 255) * rgba[..., 3:] / 255


def check(path, pixels, tolerance=1.0):
    assert not isinstance(pixels, str), (path, pixels)
    expected = as_pillow_sees(path)
    assert pixels.shape[:2] == expected.shape[:2], path
    assert np.abs(pixels - expected).max() <= tolerance, path


def decode_bytes(tmp_path, data):
    (tmp_path / "a.JPG").write_bytes(data)
    return decode(tmp_path / "a.JPG")[0]


MODES = {
    "PNG": "1 L LA P RGB RGBA I;16",
    "JPEG": "L RGB CMYK",
    "TIFF": "1 L LA P RGB RGBA CMYK I;16",
    "WEBP": "RGB RGBA",
    "JPEG2000": "L RGB RGBA I;16",
    "BMP": "1 L P RGB",
    "GIF": "L P RGBA",
    "PPM": "L RGB I;16",
    "HEIF": "L RGB RGBA",
}


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind, modes in MODES.items() for mode in modes.split()])
def test_each_format_is_read_by_its_content(tmp_path, kind, mode):
    image = picture() if "A" in mode else picture().convert("RGB")
    image = Image.fromarray(np.asarray(image)[..., 0] * np.uint16(256)) if mode == "I;16" else image.convert(mode)
    [pixels] = decode_bytes(tmp_path, encoded(image, kind))
    check(tmp_path / "a.JPG", pixels)
    if kind != "GIF":
        assert pixels.shape[2] == (1 if mode in ("1", "L", "LA", "I;16") else 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_comes_out_upright(tmp_path, kind, orientation):
    # The HEIF writer pads a picture under 64 pixels, and then crops the wrong part of a turned one.
    image = picture(96, 64).convert("RGB")
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image)).astype(int)
    [pixels] = decode_bytes(tmp_path, encoded(image, kind, exif=image.getexif().tobytes()))
    assert pixels.shape == upright.shape
    assert np.abs(pixels - upright).mean() < 5


def test_ycck_is_turned_to_rgb(tmp_path):
    data = bytearray(encoded(picture().convert("CMYK"), "JPEG"))
    data[data.index(b"Adobe") + 11] = 2
    check(tmp_path / "a.JPG", decode_bytes(tmp_path, data)[0])


@pytest.mark.parametrize(("kind", "count"), [("TIFF", 3), ("GIF", 1), ("WEBP", 1), ("PNG", 1)])
def test_a_tiff_gives_every_page_and_an_animation_its_first(tmp_path, kind, count):
    first, *rest = (Image.new("RGB", (8, 8), (red, 0, 0)) for red in (250, 150, 50))
    pages = decode_bytes(tmp_path, encoded(first, kind, save_all=True, append_images=rest, lossless=True))
    assert [page[0, 0].tolist() for page in pages] == [[250, 0, 0], [150, 0, 0], [50, 0, 0]][:count]


def test_a_tiff_that_lost_its_last_pages_says_so(tmp_path):
    data = encoded(picture(), "TIFF", save_all=True, append_images=[picture()] * 2, compression="tiff_lzw")
    first, second = decode_bytes(tmp_path, data[: len(data) // 2])
    assert first.shape == (32, 48, 3)
    assert second.startswith("unreadable")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF"])
def test_a_cut_file_is_truncated(tmp_path, kind):
    data = encoded(picture(200, 200).convert("RGB"), kind)
    assert decode_bytes(tmp_path, data[: len(data) * 4 // 5])[0].startswith("truncated")


def huge_png():
    data = encoded(picture(), "PNG")
    header = b"IHDR" + struct.pack(">II", 2_000_000_000, 3) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def huge_jpeg():
    data = encoded(picture().convert("L"), "JPEG")
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", 20000, 20000) + data[at + 4 :]


BAD = {
    "unreadable The file is empty": b"",
    "unreadable This is not an image": b"<html>Not found</html>",
    "unsupported PDF": b"%PDF-1.7",
    "unsupported Video": b"\0\0\0\x18ftypmp42",
    "unsupported Camera RAW": encoded(picture(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}),
    "unsupported This kind of TIFF": encoded(picture().convert("F"), "TIFF"),
    "too_large 2000000000 x 3": huge_png(),
    "too_large 20000 x 20000": huge_jpeg(),
}


@pytest.mark.parametrize("expected", BAD)
def test_a_bad_file_has_a_status_and_a_cause(tmp_path, expected):
    assert decode_bytes(tmp_path, BAD[expected])[0].startswith(expected)


@needs_data
def test_the_public_samples():
    paths = [path for path in (DATA / "formats").rglob("*") if path.suffix in (".jpg", ".png", ".webp")]
    assert len(paths) > 100
    for path, [pixels] in zip(paths, decode(*paths), strict=True):
        # Pillow drops the low byte of a 16-bit sample, and of its alpha, where we round.
        check(path, pixels, 2 if path.stem.endswith("a16") else 1)
