"""Layouts and shards, against NumPy, h5py and the real FERPlus."""

import subprocess
from collections import Counter

import h5py
import numpy as np
import pytest
from datasets_probe import DATA, needs_data, output, picture, probe, rows
from PIL import Image


def test_h5py_reads_a_shard(tmp_path):
    images = {"test/happy/a.png": picture(5, 4).convert("RGB"), "test/sad/b.png": picture(6, 7).convert("L")}
    for name, image in images.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        image.save(tmp_path / "in" / name)
    output("pack", tmp_path / "in", tmp_path / "out")
    with h5py.File(tmp_path / "out/shard-000000.h5") as shard:
        assert list(shard["name"].asstr()) == list(images)
        assert [shard.attrs["classes"][label] for label in shard["label"]] == ["happiness", "sadness"]
        for start, shape, image in zip(shard["offset"], shard["shape"], images.values(), strict=True):
            pixels = shard["pixels"][int(start) : int(start) + shape.prod()].reshape(shape)
            assert np.array_equal(pixels.squeeze(), image)


def test_affectnet_labels_may_have_any_numpy_type(tmp_path):
    for folder in ("images", "annotations"):
        (tmp_path / "val_set" / folder).mkdir(parents=True)
    for label, kind in enumerate(["<U1", ">U3", "S1", "<i8", ">i2", "u1", "<f4", ">f8"]):
        picture().convert("RGB").save(tmp_path / f"val_set/images/{label}.jpg")
        np.save(tmp_path / f"val_set/annotations/{label}_exp.npy", np.array(label).astype(kind))
    names = ["neutral", "happiness", "sadness", "surprise", "fear", "disgust", "anger", "contempt"]
    assert [row[1:3] for row in rows("catalog", tmp_path)] == [["test", name] for name in names]
    for bad in ([1, 2], "x", 1.5, -1, None):
        np.save(tmp_path / "val_set/annotations/3_exp.npy", bad)
        assert b"3_exp.npy: expected one expression" in probe("catalog", tmp_path).stderr


@pytest.fixture(scope="module")
def ferplus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ferplus")
    subprocess.run(["tar", "xf", DATA / "ferplus.tar.xz", "-C", folder], check=True)
    return next(folder.glob("*/FER2013Train")).parent


@needs_data
def test_ferplus_has_its_published_counts(ferplus, tmp_path):
    labelled = Counter(row[1] for row in rows("catalog", ferplus) if row[2])
    assert labelled == {"train": 25045, "valid": 3191, "test": 3137}
    lists = sorted((DATA / "subsets/FERplus_dir").iterdir())
    assert rows("pack", ferplus, tmp_path, *lists) == [["605"], ["1170"], ["633"]]


@needs_data
def test_fer2013_rows_get_their_ferplus_names(ferplus, tmp_path):
    table = [line.split(",") for line in (ferplus / "rows.csv").read_text().splitlines()[1:]]
    blank = " ".join(["0"] * 48 * 48)
    lines = [f"{label},{blank},{usage}\n" for _, usage, _, label in table]
    (tmp_path / "fer2013.csv").write_text("emotion,pixels,Usage\n" + "".join(lines))
    (tmp_path / "fer2013new.csv").symlink_to(ferplus / "fer2013new.csv")
    found = rows("catalog", tmp_path)
    assert Counter(row[1] for row in found if row[2]) == {"train": 25060, "valid": 3199, "test": 3153}
    for (_, _, file, _), row in zip(table, found, strict=True):
        assert "/row" in row[0] if file.startswith("unnamed") else row[0] == file


@needs_data
@pytest.mark.parametrize(("folder", "counts"), [("RAF_DB_dir", [734, 1247, 558]), ("AffectNet_dir", [683, 1944, 983])])
def test_the_other_published_lists_match_by_name(tmp_path, folder, counts):
    lists = sorted((DATA / "subsets" / folder).iterdir())
    words = {word for path in lists for word in path.read_text().replace("/", " ").split() if len(word) > 10}
    (tmp_path / "in/test").mkdir(parents=True)
    for stem in {word.removesuffix(".jpg") for word in words}:
        Image.new("L", (1, 1)).save(tmp_path / f"in/test/{stem}.png")
    assert [int(row[0]) for row in rows("pack", tmp_path / "in", tmp_path / "out", *lists)] == counts
