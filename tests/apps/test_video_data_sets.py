"""Videos in data sets: tables that name frames, splits, limits, and shards that version 0.1 began."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packing import encoded, pack, picture, rows, write
from program import ROOT, refusal, swaflow
from videos import LABEL, SIZE, ffmpeg, walking, walking_x, write_video


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("walk") / "walk.mp4", walking(4))


@pytest.fixture(autouse=True)
def in_own_folder(walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(walk, "walk.mp4")


def packed(table, *options):
    Path("table.csv").write_text(table)
    pack("table.csv", "--valid", 0, *options)
    assert {row["status"] for row in rows()} == {"ok"}
    return [(row["name"], row["label"]) for row in rows()]


def test_a_time_column_names_a_frame_of_a_video_and_means_nothing_beside_a_photo():
    write(["a.png"], ".")
    found = packed('path,Time,label\nwalk.mp4,"2.5",sad\nwalk.mp4,1,happy\na.png,14:30,sad\n')
    assert found == [("walk.mp4#t=1.000", "happiness"), ("walk.mp4#t=2.500", "sadness"), ("a.png", "sadness")]


@pytest.mark.parametrize("column", ["onset", "Start (s)", "frame", "time_ms"])
def test_a_label_for_a_part_of_a_video_is_not_given_to_all_of_it(column):
    Path("table.csv").write_text(f"path,{column},label\nwalk.mp4,1,happy\nwalk.mp4,3,sad\n")
    assert f"the column '{column}' is not read" in refusal(1, "pack", "table.csv", "--out", "out")


def test_a_label_file_keeps_its_frames_without_its_track_column():
    swaflow("label", "walk.mp4", *LABEL, "--fps", 1, "--out", "faces.csv")
    faces = pd.read_csv("faces.csv").drop(columns="track")
    assert [name for name, _ in packed(faces.to_csv(index=False))] == [f"walk.mp4#t={time}.000" for time in range(4)]
    assert "4 faces in 4 photos" in swaflow("coco", "table.csv", "--out", "coco.json").stderr


def test_a_frame_is_found_by_its_name_and_its_box_may_be_in_fractions():
    Path("videos").mkdir()
    os.rename("walk.mp4", "videos/walk.mp4")
    box = np.array([walking_x(2) - 30, 100, 60, 68])
    fractions = ",".join(map(str, box / np.tile(SIZE, 2)))
    lines = [f"walk.mp4#t=2,{fractions},happy", f"walk.mp4#t=2.1,{fractions},sad"]
    found = packed("\n".join(["path,x,y,width,height,label", *lines]))
    assert [Path(name).name for name, _ in found] == ["walk.mp4#t=2.000", "walk.mp4#t=2.100"]
    assert np.allclose([row["box"] for row in rows()], box, atol=0.01)


@pytest.mark.parametrize("videos", [1, 3])
def test_the_frames_of_a_video_stay_in_one_split(videos):
    for video in range(videos):
        shutil.copy("walk.mp4", f"{video}.mp4")
    frames = [f"{video}.mp4#t={i / 10},{['happy', 'sad'][i % 2]}" for video in range(videos) for i in range(10)]
    Path("table.csv").write_text("\n".join(["path,label", *frames]))
    pack("table.csv", "--valid", 0.3)
    splits = sorted(split for _, split in {(row["name"][0], row["split"]) for row in rows()})
    assert splits == ["train", "train", "valid"][:videos]
    pack("table.csv", "--valid", 0.4, "--group-by", "none")
    assert len({(row["name"][0], row["split"]) for row in rows()}) > videos


def test_a_limit_counts_frames():
    pack("walk.mp4", "--limit", 3)
    assert len({row["name"] for row in rows() if row["status"] == "ok"}) == len(rows()) == 3


def test_a_ts_file_is_a_video_as_the_source_and_in_a_table():
    ffmpeg("-i", "walk.mp4", "-t", 1.5, "-c", "copy", "walk.ts")
    pack("walk.ts", "--fps", 1)
    frames = ["walk.ts#t=0.000", "walk.ts#t=1.000"]
    assert [row["name"] for row in rows()] == frames
    assert [name for name, _ in packed("path,label\nwalk.ts,sad\n", "--fps", 1, "--keep-classes")] == frames


def write_mixed_folder():
    """Version 0.1 listed the MP4 and the RAW file, as unsupported, and skipped the other videos."""
    files = {
        f"{name}/{i}.bmp": encoded(picture(i + 9 * len(name), 12), "BMP") for name in ("happy", "sad") for i in range(6)
    }
    files |= {"happy/a.mp4": "video", "happy/b.ts": b"G".ljust(188, b"\0") * 8, "sad/c.MXF": "video"}
    files |= {"sad/d.CR2": "raw", "sad/d.jpg": files["sad/0.bmp"]}
    for path in Path(write(files)).glob("*/*"):
        os.utime(path, (1e9, 1e9))


def test_shards_that_version_0_1_began_resume_without_frames():
    """The fixture is its valid split."""
    write_mixed_folder()
    shutil.copytree(ROOT / "tests/fixtures/videos/shards-1", "out")
    valid = rows()
    assert "begun without the videos' frames" in swaflow("pack", "in", "--out", "out", "--valid", 0.2).stderr
    assert [row for row in rows() if row["split"] == "valid"] == valid
    statuses = {Path(row["name"]).name: row["status"] for row in rows() if not row["name"].endswith(".bmp")}
    assert len(rows()) == 15 and statuses == {"a.mp4": "unsupported", "d.CR2": "unsupported", "d.jpg": "ok"}
