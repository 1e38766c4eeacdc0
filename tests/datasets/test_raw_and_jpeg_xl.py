"""Camera RAW is read by its preview, and JPEG XL as the PNG that it was made from."""

import io
import random

import numpy as np
import pytest
from datasets_probe import decode, encoded, picture
from photo_formats import dng, jpeg, jpeg_xl
from PIL import Image, ImageCms, ImageOps

PHOTO = picture(64, 48).convert("RGB")
THUMBNAIL = (16, 12), jpeg(PHOTO.resize((16, 12)))
PREVIEW = PHOTO.size, jpeg(PHOTO)


@pytest.fixture
def read(tmp_path):
    """For each file's bytes, its pixels or its status. The names say nothing."""

    def read(*files):
        paths = [tmp_path / f"{number}.jpg" for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        return [pixels for [pixels] in decode(*paths)]

    return read


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return jpeg(PHOTO, exif=exif)


def assert_close(pixels, expected, tolerance=1):
    assert not isinstance(pixels, str), pixels
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).max() <= tolerance


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_largest_preview_is_turned_once(read, orientation):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(turned(orientation)))))
    with_own_tag = PHOTO.size, turned(orientation)
    for pixels in read(dng([THUMBNAIL, PREVIEW], orientation), dng([with_own_tag, THUMBNAIL], orientation)):
        assert_close(pixels, expected)


def test_a_raw_file_needs_a_preview_that_is_whole_and_more_than_a_thumbnail(read):
    whole = dng([THUMBNAIL, PREVIEW])
    size = PREVIEW[1].index(b"\xff\xc0") + 5
    huge = PREVIEW[1][:size] + b"\x4e\x20" * 2 + PREVIEW[1][size + 4 :]
    bad = {
        "unsupported This camera RAW file has no JPEG preview": dng([]),
        "unsupported This camera RAW file has only a 16-pixel preview": dng([THUMBNAIL]),
        "truncated The JPEG data ends": whole[:-100],
        "truncated The camera RAW file ends": whole[: -len(PREVIEW[1])],
        "too_large 20000 x 20000": dng([THUMBNAIL, (PHOTO.size, huge)]),
    }
    assert [said[: len(start)] for start, said in zip(bad, read(*bad.values()), strict=True)] == list(bad)
    medium = picture(1024, 768).convert("RGB")
    assert read(dng([(medium.size, jpeg(medium))], sensor=(2400, 1800)))[0].shape == (768, 1024, 3)


def test_lossless_jpeg_xl_equals_its_png(read):
    deep = np.asarray(picture().convert("L")).astype(np.uint16)
    images = [picture().convert(mode) for mode in ["RGB", "RGBA", "L", "LA"]]
    images += [Image.fromarray(deep * 257), Image.fromarray(deep * 16 + 3)]
    pngs = [encoded(image, "PNG") for image in images]
    for pixels, expected in zip(read(*map(jpeg_xl, pngs)), read(*pngs), strict=True):
        assert_close(pixels, expected, 0)


def test_jpeg_xl_is_turned_by_its_header(read):
    (pixels,) = read(jpeg_xl(encoded(PHOTO, "PNG"), rotation=90))
    assert_close(pixels, np.rot90(PHOTO), 0)


def test_lossy_jpeg_xl_has_true_colours_with_and_without_a_profile(read):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    pngs = [encoded(PHOTO, "PNG"), encoded(PHOTO, "PNG", icc_profile=profile), encoded(PHOTO.convert("L"), "PNG")]
    for pixels, expected in zip(read(*[jpeg_xl(png, 0.5) for png in pngs]), read(*pngs), strict=True):
        assert pixels.shape == expected.shape and np.abs(pixels.astype(int) - expected).mean() < 2


def test_jpeg_xl_that_is_cut_short_or_too_large(read):
    whole = jpeg_xl(encoded(PHOTO, "PNG"), 1)
    # A size header of 30-bit numbers, for a square of 20,000 pixels, and then default metadata.
    huge = b"\xff\x0a" + (0b110 | 19999 << 3 | 1 << 33 | 0b11 << 36).to_bytes(16, "little")
    said = read(whole[:3], whole[: len(whole) // 2], whole[:-8], huge)
    assert [text.split()[0] for text in said] == ["truncated"] * 3 + ["too_large"]


def test_damage_gives_an_image_or_a_status(read):
    draw = random.Random(0)
    files = []
    for whole in [dng([THUMBNAIL, PREVIEW]), jpeg_xl(encoded(PHOTO, "PNG"), 1)] * 40:
        damaged = bytearray(whole)
        for _ in range(8):
            damaged[draw.randrange(min(len(whole), 1600))] = draw.randrange(256)
        files.append(damaged)
    said = {result.split()[0] for result in read(*files) if isinstance(result, str)}
    assert "unreadable" in said and said <= {"unreadable", "unsupported", "truncated", "too_large"}
