"""Camera RAW among the photos: each photo counts once, and gets the rows of its preview."""

import pytest
from labelling import assert_same_rows, astronaut, label
from packing import archive, labels, picture, rows, write
from photo_formats import dng, jpeg, raw_of
from PIL import Image

PAIR = {"a.CR2": raw_of(picture(0).convert("RGB")), "a.JPG": 0}
PHOTOS = PAIR | {"b.nef": raw_of(picture(1).convert("RGB")), "b.png": 2, "c/b.jpg": 3}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_large_sideways_preview_gets_the_rows_of_its_jpeg_file():
    photo = Image.new("RGB", (1400, 2000), "grey")
    photo.paste(astronaut(), (700, 300))
    stored = photo.transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[274] = 6
    write({"raw.dng": dng([(stored.size, jpeg(stored))], orientation=6), "twin.jpg": jpeg(stored, exif=exif)})
    found = label("fast", "in", detector="yunet")
    assert list(found.label) == ["happiness"] * 2 and list(found.rotation) == [0, 0]
    assert_same_rows(found[:1], found[1:], ["path"])


def test_a_raw_file_beside_its_jpeg_file_is_skipped():
    write(PHOTOS, "folder")
    write({"a.zip": archive(PHOTOS, "zip"), "a.tgz": archive(PHOTOS, "tgz")}, ".")
    named = [f"named/{name}" for name in PHOTOS]
    write(PHOTOS, "named")
    roots = ["folder", "a.zip", "a.tgz", "named"]
    for options, left_out in [([], "a.CR2"), (["--exclude", "*.JPG"], "a.JPG")]:
        found = label("fast", *roots[:3], *named, *options)
        assert list(found.path) == [f"{root}/{name}" for root in roots for name in PHOTOS if name != left_out]
        assert set(found.status) == {"ok"}


def test_pack_takes_a_pair_once_unless_a_table_names_the_raw_file():
    write({f"happy/{name}": content for name, content in PAIR.items()} | {"sad/b.nef": PHOTOS["b.nef"]})
    assert labels() == {"a": ("train", "happiness"), "b": ("train", "sadness")}
    assert [row["name"] for row in rows()] == ["happy/a.JPG", "sad/b.nef"]
    write({"a.zip": archive(PHOTOS, "zip"), "table.csv": "path,label\na.zip/a.CR2,happy\na.zip/b.png,sad\n"}, ".")
    labels("table.csv")
    assert [row["status"] for row in rows()] == ["ok", "ok"]
