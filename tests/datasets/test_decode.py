"""Decoding agrees with Pillow."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from datasets_probe import DATA, decode, encoded, needs_data, picture
from PIL import Image, ImageOps, PngImagePlugin

pillow_heif.register_heif_opener()


@pytest.fixture(autouse=True)
def quiet_opencv(monkeypatch):
    monkeypatch.setenv("OPENCV_LOG_LEVEL", "SILENT")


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


def noisy(side=256):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8))


JPEG_FORMS = {
    "quality 75": {},
    "quality 98": {"quality": 98},
    "optimized": {"quality": 98, "optimize": True},
    "progressive": {"quality": 98, "progressive": True},
    "restarts": {"quality": 98, "restart_marker_rows": 1},
}
each_jpeg_form = pytest.mark.parametrize("form", JPEG_FORMS.values(), ids=JPEG_FORMS)


@each_jpeg_form
def test_a_jpeg_with_a_hole_is_truncated(tmp_path, form):
    data = encoded(noisy(), "JPEG", **form)
    start, middle = len(data) * 3 // 10, len(data) * 7 // 10
    holes = [
        (start, len(data), b"\0"),
        (start, len(data) - 2, b"\0"),
        (start, middle, b"\0"),
        (start, len(data), b"\xff"),
    ]
    for begin, end, fill in holes:
        [result] = decode_bytes(tmp_path, data[:begin] + fill * (end - begin) + data[end:])
        assert isinstance(result, str) and result.startswith("truncated"), (begin, end, fill)


@each_jpeg_form
def test_a_jpeg_with_padding_or_a_flat_area_is_whole(tmp_path, form):
    flat = Image.new("RGB", (1024, 1024), "gray")
    flat.paste(noisy(32))
    for image in (noisy(), flat):
        data, zeros = encoded(image, "JPEG", **form), bytes(5000)
        [expected] = decode_bytes(tmp_path, data)
        check(tmp_path / "a.JPG", expected)
        for padded in (data + zeros, data[:-2] + zeros + data[-2:], data + zeros + b"a trailer"):
            assert np.array_equal(decode_bytes(tmp_path, padded)[0], expected)
    assert decode_bytes(tmp_path, encoded(noisy(), "JPEG", **form)[:-2] + zeros)[0].shape == (256, 256, 3)


def test_a_jpeg_whose_codes_make_no_sense_is_unreadable(tmp_path):
    data = encoded(noisy(), "JPEG", restart_marker_rows=1)
    third = data.index(b"\xff\xd2")
    no_code = data[: third + 2] + b"\xff\0" * 4 + data[third + 2 :]
    lost_row = data[:third] + data[data.index(b"\xff\xd3") :]
    for damaged in (no_code, lost_row):
        assert decode_bytes(tmp_path, damaged)[0].startswith("unreadable JPEG: Corrupt")


def bit_field_bmp(rgba, masks, header_size, depth=32, top_down=False):
    words = sum(
        np.round(rgba[..., c] / 255 * (mask // (mask & -mask))).astype(np.int64) * (mask & -mask)
        for c, mask in enumerate(masks)
    )
    rows = [row.astype(f"<u{depth // 8}").tobytes() for row in (words if top_down else words[::-1])]
    pixels = b"".join(row + bytes(-len(row) % 4) for row in rows)
    height = -len(rows) if top_down else len(rows)
    header = struct.pack("<IiiHHI20x", header_size, rgba.shape[1], height, 1, depth, 3)
    header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(header_size, b"\0")
    return b"BM" + struct.pack("<III", 14 + len(header) + len(pixels), 0, 14 + len(header)) + header + pixels


XRGB = [0xFF0000, 0xFF00, 0xFF]
BMP_FORMS = {
    "spare byte last": (XRGB, 40),
    "spare byte first": ([0xFF000000, 0xFF0000, 0xFF00], 40),
    "top down": (XRGB, 40, 32, True),
    "long header": (XRGB, 124),
    "alpha": ([*XRGB, 0xFF000000], 108),
    "16 bits": ([0xF800, 0x7E0, 0x1F], 124, 16),
}


@pytest.mark.parametrize("form", BMP_FORMS.values(), ids=BMP_FORMS)
def test_a_bmp_is_read_by_its_masks(tmp_path, form):
    data = bit_field_bmp(np.asarray(picture(47, 32)), *form)
    check(tmp_path / "a.JPG", decode_bytes(tmp_path, data)[0])
    assert decode_bytes(tmp_path, data[:-9])[0].startswith("truncated")


def test_a_bmp_whose_alpha_was_never_filled_in_is_opaque(tmp_path):
    rgba = np.asarray(picture()) * [1, 1, 1, 0]
    assert np.array_equal(decode_bytes(tmp_path, bit_field_bmp(rgba, *BMP_FORMS["alpha"]))[0], rgba[..., :3])


def xmp(orientation, as_element=False):
    inner = (
        f"><tiff:Orientation>{orientation}</tiff:Orientation>" if as_element else f' tiff:Orientation="{orientation}">'
    )
    return f"<x:xmpmeta><rdf:Description{inner}</rdf:Description></x:xmpmeta>"


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("after_pixels", [False, True])
def test_a_pngs_orientation_may_be_in_its_text(tmp_path, compressed, after_pixels):
    profile, packet = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(exif(6)):8}\n{exif(6).hex(chr(10), -8)}\n", compressed)
    packet.add_itxt("XML:com.adobe.xmp", xmp(6), zip=compressed)
    for text in (profile, packet):
        image = picture().convert("RGB").convert("P")
        data = encoded(image, "PNG", pnginfo=text)
        if after_pixels:
            begin = data.index(text.chunks[0][0]) - 4
            end = begin + 12 + len(text.chunks[0][1])
            data = data[:begin] + data[end:-12] + data[begin:end] + data[-12:]
        assert np.array_equal(decode_bytes(tmp_path, data)[0], np.rot90(np.asarray(image.convert("RGB")), -1))


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_xmp_gives_the_orientation_that_exif_lacks(tmp_path, kind):
    for tags, shape in [({}, (48, 32, 3)), ({"exif": exif(1)}, (32, 48, 3))]:
        data = encoded(picture().convert("RGB"), kind, xmp=xmp(8, as_element=True).encode(), **tags)
        [pixels] = decode_bytes(tmp_path, data)
        assert pixels.shape == shape
        check(tmp_path / "a.JPG", pixels)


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
    "unsupported This camera RAW file": encoded(picture(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}),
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
