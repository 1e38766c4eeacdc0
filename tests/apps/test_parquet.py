"""Parquet files: Hugging Face's image data sets as inputs, and label files as outputs."""

import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelling import arguments, assert_same_rows, label
from packing import archive, encoded, labels, pack, picture, rows, write
from photo_formats import image_table
from program import refusal, swaflow
from reviewing import Server
from videos import walking, write_video

CLASSES = ["sad", "Happy", "none"]
MODEL = "fast"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pngs(seeds):
    return [encoded(picture(seed)) for seed in seeds]


def table(name, seeds, **columns):
    """The label of an image is its seed, modulo 3."""
    columns = {"classes": CLASSES, "label": [seed % 3 for seed in seeds]} | columns
    return image_table(Path("in", name), pngs(seeds), **columns)


def refused(*options):
    return refusal(1, "pack", "in", "--out", "out", *options)


def test_a_download_from_hugging_face_packs_as_its_class_folders_do():
    table("data/train-00000-of-00002.parquet", range(9))
    table("data/train-00001-of-00002.parquet", range(9, 15), options={"compression": "zstd", "use_dictionary": False})
    table("data/validation-00000-of-00001-0f3a.parquet", range(15, 18), options={"compression": "gzip"})
    table("data/test-00000-of-00001.parquet", range(18, 21), label=[-1, None, -1])
    write({"README.md": "# Faces", ".gitattributes": "*.parquet filter=lfs", "teaser.png": 99})
    said = pack().stderr
    assert "as parquet: 21 images" in said and "outside the Parquet files are left out: 1" in said
    names = ["sadness", "happiness", "none"] * 6 + [None] * 3
    splits = ["train"] * 15 + ["valid"] * 3 + ["test"] * 3
    expected = [
        (split, name, picture(seed).tobytes()) for seed, (split, name) in enumerate(zip(splits, names, strict=True))
    ]
    assert [(row["split"], row["label"], row["pixels"]) for row in rows()] == expected
    assert rows()[10]["name"] == "data/train-00001-of-00002.parquet/image/1"


def test_splits_are_drawn_from_one_file_and_keep_its_people_together():
    file = table("faces.parquet", range(60), subject=[f"p{seed // 6}" for seed in range(60)])
    pack(file, "--valid", 0.2, "--test", 0.2)
    splits = {(int(Path(row["name"]).name) // 6, row["split"]) for row in rows()}
    assert len(splits) == 10 and {split for _, split in splits} == {"train", "valid", "test"}


def test_other_shapes_of_table():
    images = [(png, f"C:\\photos\\{seed}.json") for seed, png in enumerate(pngs(range(4)))]
    image_table(Path("in/a.parquet"), images, Emotion=["happy", "sad", "NA", "sad"], split=["val", None, "", "Test"])
    assert labels() == {
        "0-0": ("valid", "happiness"),
        "1-1": ("train", "sadness"),
        "2-2": ("train", None),
        "3-3": ("test", "sadness"),
    }
    pq.write_table(pa.table({"jpg": pngs([0, 1, 2]), "mood": [1.0, np.nan, 0.0]}), "in/a.parquet")
    assert "--label-column" in refused()
    assert set(labels("in", "--class-level", 0).values()) == {("train", None)}
    named = labels("in", "--label-column", "mood", "--classes", "sad,happy")
    assert [label for _, label in named.values()] == ["happiness", None, "sadness"]

    pq.write_table(pa.table({"left_img": pngs([0, 1]), "right_img": pngs([2, 3]), "label": ["a", "b"]}), "in/a.parquet")
    assert "left_img, right_img. Choose one with --path-column" in refused()
    pack("in", "--path-column", "right_img", "--valid", 0)
    assert [row["pixels"] for row in rows()] == [picture(seed).tobytes() for seed in [2, 3]]


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("data/test.parquet", lambda file: os.truncate(file, 3000), "ends early"),
        (
            "data/test.parquet",
            lambda file: file.write_text("version https://git-lfs.github.com/spec/v1"),
            "git lfs pull",
        ),
        ("data/test.parquet", lambda file: table("data/test.parquet", [1], label=[3]), "row 0: the label 3 is not"),
        ("data/extra.parquet", Path.touch, "not named train, valid or test"),
        ("cropped/train-00000-of-00002.parquet", Path.touch, "versions of one data set"),
    ],
)
def test_pack_refuses_what_is_damaged_or_ambiguous(name, change, said):
    table("data/train-00000-of-00002.parquet", range(6))
    change(table(name, range(6, 9)))
    assert said in refused()
    assert "Only 1 of the 2 files of train" in pack("in", "--exclude", name, "--valid", 0).stderr


def test_label_reads_the_images_and_passes_over_other_tables():
    images = [(png, f"{seed}.png") for seed, png in enumerate(pngs(range(6)))]
    image_table(Path("in/a.parquet"), [*images, (None, "/photos/a.png"), b"text"])
    image_table(Path("in/sounds.parquet"), [b"RIFF"], features={"image": {"_type": "Audio"}})
    pq.write_table(pa.table({"name": ["a"]}), "in/names.parquet")
    write({"z.zip": archive({"a.parquet": Path("in/a.parquet").read_bytes()}, "zip")})
    found = label(MODEL, "in")
    assert list(found.path[:6]) == [f"in/a.parquet/image/{seed}-{seed}.png" for seed in range(6)]
    assert list(found.status[6:]) == ["unreadable", "unreadable", "unsupported"] and "holds no image" in found.error[6]
    assert_same_rows(
        found[:6], label(MODEL, write({f"{seed}.png": seed for seed in range(6)}, "files")), ["path", "error"]
    )


def test_videos_lists_of_images_and_zipped_tables_are_not_taken_for_nothing():
    image_table(Path("in/videos.parquet"), [b"video"], features={"image": {"_type": "Video"}})
    pq.write_table(pa.table({"faces": [[{"bytes": pngs([0])[0], "path": "a.png"}]]}), "in/lists.parquet")
    assert "'faces' holds lists of files" in refused()
    found = label(MODEL, write(["a.png"]))
    assert list(found.status) == ["ok", "unsupported", "unsupported"] and "'image' holds videos" in found.error[2]

    files = {"data/train.parquet": table("a.parquet", range(6)).read_bytes(), "teaser.png": 0}
    write({"a.zip": archive(files, "zip")}, ".")
    assert "Unpack it" in refusal(1, "pack", "a.zip", "--out", "out")


def test_a_damaged_page_costs_only_its_row_group():
    file = table("a.parquet", range(12), options={"write_page_checksum": True, "compression": "none"})
    whole = file.read_bytes()
    file.write_bytes(whole.replace(pngs([5])[0], bytes(len(pngs([5])[0]))))
    assert list(label(MODEL, file).status) == ["ok"] * 4 + ["unreadable"] * 4 + ["ok"] * 4

    draw = random.Random(0)
    footer = int.from_bytes(whole[-8:-4], "little")
    for number in range(60):
        damaged = bytearray(whole)
        damaged[draw.randrange(100) if number % 3 == 0 else -draw.randrange(5, footer)] ^= 1 << draw.randrange(8)
        Path(f"in/{number}.parquet").write_bytes(damaged)
    assert set(label(MODEL, "in").status) == {"ok", "unreadable"}


def run_label(*options, status=0):
    line = arguments(MODEL, "in", *options)
    return refusal(status, *line) if status else swaflow(*line).stderr


def test_the_columns_are_those_of_the_csv_file_with_types():
    write({"007": 1, 'é, "b".png': 2, "empty.png": b""})
    run_label("--out", "a.parquet", "--embeddings", "--crops", "crops")
    found, text = pq.read_table("a.parquet"), pd.read_csv("a.parquet.csv", float_precision="round_trip")
    types = {field.name: str(field.type) for field in found.schema}
    assert list(types) == list(text) and len(text) == 3
    assert {types[name] for name in ["face", "x", "y", "width", "height", "rotation"]} == {"int64"}
    assert {types[name] for name in ["path", "status", "label", "error", "crop"]} == {"string"}
    assert {types[name] for name in ["confidence", "p_happiness", "score"]} == {"double"}
    for name in text.columns.drop("embedding"):
        assert found[name].to_pylist() == [None if pd.isna(value) else value for value in text[name]]
    lists = [None if pd.isna(cell) else np.array(cell.split(), np.float32).tolist() for cell in text.embedding]
    assert found["embedding"].to_pylist() == lists and lists[0] and not lists[1]


def test_a_video_adds_its_time_and_track():
    write(["a.png"])
    write_video("in/clip.mp4", walking(1))
    swaflow(*arguments(MODEL, "in", "--out", "a.parquet", detector="yunet"))
    found = pq.read_table("a.parquet").select(["time", "track"])
    assert [str(kind) for kind in found.schema.types] == ["double", "int64"]
    assert found.to_pydict() == {"time": [None, 0, 0.5], "track": [None, 0, 0]}

    parts = [f"part{i}.parquet" for i in range(3)]
    for i, part in enumerate(parts):
        swaflow(*arguments(MODEL, "in", "--part", f"{i}/3", "--out", part, detector="yunet"))
    assert sum("time" in pq.read_schema(part).names for part in parts) == 1
    swaflow("merge", *parts, "--out", "merged.parquet")
    assert_same_rows(pd.read_parquet("merged.parquet"), pd.read_parquet("a.parquet"))


def test_it_is_resumed_and_merged_as_one_run_writes_it():
    table("a.parquet", range(8))
    run_label("--out", "in/resumed.parquet")
    table("b.parquet", range(8, 12))
    assert "which has 8 images" in run_label("--out", "in/resumed.parquet")
    run_label("--out", "whole.parquet")
    for part in range(2):
        run_label("--out", f"part-{part}.parquet", "--part", f"{part}/2")
    swaflow("merge", *Path().glob("part-*"), "--out", "merged.parquet")
    swaflow("merge", *Path().glob("part-*.parquet"), "--out", "merged.csv")
    assert len(pd.read_parquet("whole.parquet")) == 12
    for name in ["in/resumed.parquet", "merged.parquet"]:
        assert_same_rows(pd.read_parquet(name), pd.read_parquet("whole.parquet"))
    assert_same_rows(pd.read_csv("merged.csv"), pd.read_csv("whole.parquet.csv"))


def test_rows_that_exist_only_in_the_parquet_file_are_never_lost():
    write(["a.png"])
    run_label("--out", "a.parquet")
    pq.write_table(pq.read_table("a.parquet").append_column("mine", [["checked"]]), "a.parquet")
    assert "was edited" in run_label("--out", "a.parquet", status=1)
    run_label("--out", "a.parquet", "--overwrite")
    assert "mine" in pd.read_parquet("a.kept-1.parquet") and "mine" not in pd.read_parquet("a.parquet")

    Path("a.parquet.csv").unlink()
    assert "without a.parquet.csv" in run_label("--out", "a.parquet", status=1)
    run_label("--out", "a.parquet", "--overwrite")
    assert len(pd.read_parquet("a.kept-2.parquet")) == 1


def test_review_and_pack_read_it_also_after_pandas_has_saved_it():
    table("a.parquet", range(4))
    run_label("--out", "faces.parquet")
    edited = pd.read_parquet("faces.parquet").assign(label=["happiness", "anger"] * 2)
    edited.to_parquet("faces.parquet")
    with Server("faces.parquet") as server:
        faces = server.faces()
        assert len(faces) == 4 and server.content(f"thumbnail/{faces[0]['id']}").startswith(b"\xff\xd8")
    pack("faces.parquet", "--valid", 0)
    assert [row["label"] for row in rows()] == list(edited.label)
    assert [len(row["pixels"]) > 0 for row in rows()] == [True] * 4
