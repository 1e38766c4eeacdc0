"""Resuming inside a video, parts with videos, and the files of earlier versions."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from labelling import assert_same_rows
from program import PROGRAM, ROOT, swaflow
from videos import LABEL, ffmpeg, scene, walking, write_video


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Twelve seconds, which are three clips, and end where they began."""
    return write_video(tmp_path_factory.mktemp("walk") / "walk.mp4", walking(12))


@pytest.fixture
def folder(walk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in ('a,"é"\n.jpg', "z.jpg"):
        scene((0, 240, 130)).save(Path("in", name))
    shutil.copy(walk, "in/m.mp4")


def label(out, *args):
    return swaflow("label", "in", "--out", out, *LABEL, *args)


def assert_as_unbroken(out):
    label("unbroken.csv", "--overwrite")
    assert_same_rows(pd.read_csv(out), pd.read_csv("unbroken.csv"))


def entries(out):
    return [json.loads(line) for line in Path(f"{out}.journal").read_text().splitlines()]


def stop_after(out, count):
    """Leaves the file as a run would that was killed after so many of the journal's entries."""
    kept = entries(out)[:count]
    os.truncate(out, sum(entry["bytes"] for entry in kept))
    Path(f"{out}.journal").write_text("".join(json.dumps(entry) + "\n" for entry in kept))


def test_twenty_kills_leave_the_rows_of_an_unbroken_run(folder, walk):
    ffmpeg("-stream_loop", 19, "-i", walk, "-c", "copy", "in/m.mp4")
    journal, chance = Path("a.csv.journal"), random.Random(0)
    # The list stays open, so no run ends before it is killed, however fast the machine is.
    command = [PROGRAM, "label", "in", "--list", "-", "--out", "a.csv", *LABEL, "--threads", "2"]

    def lines():
        return journal.read_text().count("\n") if journal.exists() else 0

    for _ in range(20):
        before, deadline = lines(), time.monotonic() + 2
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            while lines() <= before and time.monotonic() < deadline:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.02))
            process.kill()
            assert process.wait() == -signal.SIGKILL
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    assert_as_unbroken("a.csv")
    assert pd.read_csv("a.csv").track.max() == 0


def test_a_run_resumes_after_any_clip_and_does_not_label_it_again(folder):
    label("whole.csv", "--report", "whole.html")
    assert [entry.get("clip") for entry in entries("whole.csv")] == [None, None, 0, 1, 2, None, None]
    for count in (3, 4, 5):
        for suffix in ("", ".journal"):
            shutil.copy(f"whole.csv{suffix}", f"a.csv{suffix}")
        stop_after("a.csv", count)
        done = label("a.csv", "--report", "a.html")
        assert "26 faces labelled in 2 images and 1 video. Video: 1 track in 24 frames." in done.stderr
        assert_same_rows(pd.read_csv("a.csv"), pd.read_csv("whole.csv"))
        assert len(entries("a.csv")) == 7 and not any("replaces" in entry for entry in entries("a.csv"))


def test_a_video_that_is_added_or_changed_is_labelled_in_its_place(folder, walk):
    os.rename("in/m.mp4", "m.mp4")
    label("a.csv")
    assert "track" not in pd.read_csv("a.csv")
    Path("in/m.mp4").write_bytes(b"still being copied")
    os.rename("in/z.jpg", "z.jpg")
    label("a.csv", "--overwrite")
    os.rename("z.jpg", "in/z.jpg")
    label("a.csv")
    shutil.copy(walk, "in/m.mp4")
    label("a.csv")
    assert_as_unbroken("a.csv")

    ffmpeg("-i", walk, "-t", 6, "-c", "copy", "in/m.mp4")
    assert "Changed since being labelled (1): in/m.mp4" in label("a.csv").stderr
    assert_as_unbroken("a.csv")
    assert len(pd.read_csv("a.kept-2.csv")) == 24


def test_parts_with_and_without_a_video_merge(folder):
    for part in range(4):
        label(f"{part}.csv", "--part", f"{part}/4")
    parts = sorted(Path().glob("[0-3]*.csv"))
    assert sum("track" in pd.read_csv(part) for part in parts) == 1
    swaflow("merge", *parts, "--out", "all.csv")
    assert_as_unbroken("all.csv")
    before = Path("all.csv").read_bytes()
    label("all.csv")
    assert Path("all.csv").read_bytes() == before


@pytest.mark.parametrize("version", [1, 2])
def test_the_parts_of_each_version_merge_and_resume(version, tmp_path, monkeypatch):
    """Version 1 gave the video and the Live Photo's clip unsupported rows. Version 2 was stopped inside the video."""
    shutil.copytree(ROOT / "tests/fixtures/videos/in", tmp_path / "in")
    shutil.copytree(ROOT / f"tests/fixtures/videos/labels-{version}", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for path in Path("in").iterdir():
        os.utime(path, (1e9, 1e9))
    options = [
        "--model",
        ROOT / "tests/fixtures/mixture-1.safetensors",
        "--detector",
        "none",
        "--precision",
        "fp32",
    ]
    parts = ["a.part-0-of-2.csv", "a.part-1-of-2.csv"]
    if version == 1:
        swaflow("merge", *parts, "--out", "old.csv")
        assert (pd.read_csv("old.csv").status == "unsupported").sum() == 2
    for index, part in enumerate(parts):
        assert "Changed" not in swaflow("label", "in", "--part", f"{index}/2", "--out", part, *options).stderr
    swaflow("merge", *parts, "--out", "all.csv")
    swaflow("label", "in", "--out", "unbroken.csv", *options)
    rows = pd.read_csv("all.csv")
    assert_same_rows(rows, pd.read_csv("unbroken.csv"))
    assert rows.track.count() == 20 and (rows.status == "ok").all()
