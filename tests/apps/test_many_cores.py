"""Parts that divide by archive, shards on slow storage, copies of a small model, and serial ceilings."""

import gzip
import io
import os
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from labelling import arguments, assert_same_rows, encoded, label, with_faults
from program import ROOT, pattern, refusal, swaflow, swaflow_json

MODEL = ROOT / "tests/fixtures/mixture-1.safetensors"
# Unfinished parts 0/2 over `write_tars(range(8))`. Version 0.1.0 wrote the one that divides by image.
STORED = ROOT / "tests/fixtures/archive-parts-1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return with_faults(tmp_path_factory)


def write_tars(numbers):
    Path("in").mkdir(exist_ok=True)
    for number in numbers:
        members = {f"{i}.pgm": encoded(pattern(i, number), "PPM") for i in range(3)} | {"notes.json": b"{}"}
        with tarfile.open(f"in/{number:03}.tar.gz", "w:gz") as tar:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))


def line(*args):
    return arguments(MODEL, "in", *args)


def part(index, count, *args, name="p", **options):
    """What the run printed."""
    return swaflow(*line("--part", f"{index}/{count}", "--out", f"{name}.{index}.csv", *args), **options).stderr


def merged(name="p"):
    swaflow("merge", *Path().glob(f"{name}.*"), "--out", "all.csv", "--overwrite")
    return pd.read_csv("all.csv")


def test_each_archive_is_opened_by_one_part_and_the_merge_is_that_of_a_single_run(faults):
    write_tars(range(12))
    Path("in/005.tar.gz").write_bytes(gzip.compress(gzip.decompress(Path("in/005.tar.gz").read_bytes())[:3000]))
    Path("in/empty.zip").touch()
    for name in ["003.png", "007.png", "z.png"]:
        pattern(0, 0).save(f"in/{name}")
    faults = faults | {"DENIED_PATH": "in/009"}
    opened = []
    for index in range(3):
        part(index, 3, env=faults | {"CALL_LOG": f"{index}.log"})
        calls = Path(f"{index}.log").read_text().splitlines()
        opened.append({call for call in calls if call.startswith("open") and call.endswith(".tar.gz")})
    assert sorted(map(len, opened)) == [3, 4, 4] and len(set.union(*opened)) == 11
    assert set(merged().status) == {"ok", "truncated", "unreadable"}
    swaflow(*line("--out", "one.csv"), env=faults)
    for suffix in ["", ".json"]:
        assert Path(f"all.csv{suffix}").read_text() == Path(f"one.csv{suffix}").read_text()
    assert "Resuming" in swaflow(*line("--out", "all.csv")).stderr


@pytest.mark.parametrize("division", ["images", "archives"])
def test_an_unfinished_part_keeps_its_division_and_one_that_starts_later_agrees(division):
    write_tars(range(8))
    for file in STORED.glob(f"{division}.*"):
        shutil.copy(file, ".")
    before = Path(f"{division}.0.csv").read_text()
    for index in [1, 0]:
        printed = part(index, 2, name=division)
        assert ("divide by archive" in printed) == (division == "archives")
    assert "Resuming" in printed and Path(f"{division}.0.csv").read_text().startswith(before)
    assert_same_rows(merged(division), label(MODEL, "in"))


def test_added_archives_move_no_image_to_another_part():
    write_tars([5, 6])
    for numbers in [[], [0, 1, 2, 3, 7, 8, 9]]:
        write_tars(numbers)
        assert not any("by archive" in part(index, 2) for index in range(2))
        assert all("by archive" in part(index, 2, "--set", "walk.divide=archives", name="q") for index in range(2))
    expected = list(label(MODEL, "in").path)
    assert sorted(merged().path) == expected and sorted(merged("q").path) == expected


def test_divisions_are_never_mixed():
    write_tars(range(8))
    part(0, 2)
    part(1, 2, "--set", "walk.divide=images")
    message = refusal(1, "merge", "p.0.csv", "p.1.csv", "--out", "all.csv")
    assert "p.0.csv divides the job by archive, and p.1.csv by image" in message
    by_image = ["--part", "0/2", "--out", "p.0.csv", "--set", "walk.divide=images"]
    assert "divide was archives" in refusal(1, *line(*by_image))
    swaflow(*line(*by_image, "--overwrite"))
    assert len(merged()) == 24
    # Nothing would record the division of standard output.
    assert list(label(MODEL, "in", "--part", "1/2").path) == list(pd.read_csv("p.1.csv").path)
    assert "label file" in refusal(2, *line("--part", "1/2", "--set", "walk.divide=archives"))


def test_a_small_split_on_slow_storage_is_read_once_and_still_checked(data, faults):
    shutil.copytree(data / "train", "train")
    command = ["eval", "train", "--model", "fast", "--threads", 1]
    expected = swaflow_json(*command)
    slow = faults | {"SLOW_READS": "1", "CALL_LOG": "calls.log"}
    assert swaflow_json(*command, env=slow) == expected
    assert Path("calls.log").read_text().count("read /train/") < expected["count"]

    shard = Path("train/shard-000000.h5")
    content = bytearray(shard.read_bytes())
    offset, size = (int.from_bytes(content[at : at + 8], "little") for at in (-40, -32))
    content[offset + size - 1] ^= 1
    shard.write_bytes(content)
    assert "shard-000000.h5: the pixels of" in refusal(1, *command, env=slow)


@pytest.mark.skipif(os.cpu_count() < 2, reason="there is one core")
@pytest.mark.parametrize("model", ["fast", "bundled"])
def test_copies_of_a_small_model_give_the_rows_of_one(images, model):
    options = ["--detector", "none", "--device", "cpu", "--precision", "fp32", "--batch-size", 2]
    done = swaflow("label", images / "test", "--model", model, "--threads", 2, *options)
    assert "1 thread, for each of up to 2 copies" in done.stderr
    assert_same_rows(pd.read_csv(io.StringIO(done.stdout)), label(model, images / "test", "--device", "cpu"))


def test_bench_gives_the_ceiling_of_labelling():
    write_tars(range(8))
    figures = swaflow_json("bench", "in", "--job", "label", "--model", MODEL, "--device", "cpu")["label"]
    assert figures["serial_stage"] in {"walk", "load", "find_faces", "prepare", "batch", "infer", "write_labels"}
    assert figures["usable_cores"] == pytest.approx(figures["serial_ceiling"] * figures["cpu_seconds_per_image"])
    assert figures["usable_cores"] > 1
    assert "--model is for --job label" in refusal(2, "bench", "in", "--model", "fast")
