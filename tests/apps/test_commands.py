import fcntl
import os
import pty
import re
import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from PIL import Image
from program import PROGRAM, TINY, class_folders, refusal, swaflow, swaflow_json


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("pack nowhere --out new", 1, "nowhere"),
        ("pack empty --out new", 1, "no images"),
        ("pack empty", 2, "--out"),
        ("pack empty --out new --format zip", 2, "ferplus"),
        ("train nowhere --out new", 1, "no such folder"),
        ("train empty --out new", 1, "swaflow pack"),
        ("train DATA --out new --epoch 1", 2, "Did you mean '--epochs'"),
        ("train DATA --out new --epochs 0", 2, "--epochs"),
        ("train DATA --out new --set input.sise=64", 2, "Did you mean 'input.size'"),
        ("train DATA --out new --set window.scale=15", 2, "map is 14 wide"),
        ("train DATA --out new --backbone timm/resnet18.a1_in1k", 1, "--backbone none"),
        ("train DATA --out new --device cuda:99", 1, "cuda"),
        ("eval nowhere --model RUN", 1, "nowhere"),
        ("eval DATA --model RUN", 1, "several splits"),
        ("eval DATA/test --model nowhere", 1, "no such model"),
        ("eval DATA/test --model RUN --precision fp8", 2, "fp32"),
        ("evel", 2, "Did you mean 'eval'"),
        ("inspect empty", 1, "no shards and no model"),
    ],
)
def test_errors_are_short_and_name_the_cause(data, run, tmp_path, line, status, words):
    (tmp_path / "empty").mkdir()
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    args = [word.replace("DATA", str(data)).replace("RUN", str(run)) for word in line.split()]
    assert words in refusal(status, *args, cwd=tmp_path, env=offline)


def test_each_command_has_help_with_an_example():
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", swaflow("--help").stdout, re.MULTILINE)
    assert {"pack", "train", "eval", "graph run"} < set(commands)
    for command in commands:
        assert f"swaflow {command}" in swaflow(*command.split(), "--help").stdout.partition("Examples:")[2]


def test_doctor_names_the_device_and_checks_the_bundled_model():
    facts = swaflow("doctor").stdout
    assert re.search("auto chooses +.*(CPU|cuda)", facts)
    assert "8 classes, checksum good" in facts
    assert re.search("self-test +passed on the CPU", facts)


def test_no_library_is_taken_from_the_current_folder(tmp_path):
    for name in re.findall(r"(\S+) =>", subprocess.check_output(["ldd", PROGRAM], text=True)):
        (tmp_path / name).write_text("not a library")
    assert len(list(tmp_path.iterdir())) > 10
    swaflow("--version", cwd=tmp_path)


def test_a_terminal_gets_a_progress_bar(data, tmp_path):
    screen, terminal = pty.openpty()
    subprocess.run([PROGRAM, "train", data, "--out", tmp_path, "--epochs", "2", *TINY], stderr=terminal, check=True)
    assert re.search(r"\rtrain \[=*> *\] \d+%, [\d.]+/s, 0:\d\d:\d\d left", os.read(screen, 1 << 16).decode())
    shutil.rmtree(tmp_path)


def test_h5py_reads_what_pack_wrote(images, data):
    with h5py.File(data / "test/shard-000000.h5") as shard:
        assert len(shard["name"]) == 12
        for row, name in enumerate(shard["name"].asstr()):
            start, shape = int(shard["offset"][row]), shard["shape"][row]
            pixels = shard["pixels"][start : start + shape.prod()].reshape(shape)
            assert np.array_equal(pixels[..., 0], Image.open(images / name))
            assert shard.attrs["classes"][shard["label"][row]] == name.split("/")[1]


def test_pack_resumes_after_a_full_disk_and_mixes_nothing(images, data, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    assert "shard" in refusal(1, "pack", images, "--out", tmp_path, preexec_fn=limit)
    refusal(1, "train", tmp_path, "--out", tmp_path / "run", *TINY)
    swaflow("pack", images, "--out", tmp_path)
    assert swaflow_json("inspect", tmp_path, "--verify") == swaflow_json("inspect", data, "--verify")
    assert "was 256 and is now 16" in refusal(1, "pack", images, "--out", tmp_path, "--max-side", 16)
    swaflow("pack", images, "--out", tmp_path, "--max-side", 16, "--overwrite")
    assert swaflow_json("inspect", tmp_path / "test")["largest_side"] == 16


def test_numbered_classes_are_named_only_when_asked(tmp_path):
    for number, folder in enumerate(sorted(class_folders(tmp_path / "images", 10).iterdir()), 1):
        folder.rename(folder.with_name(str(number)))
    assert "valid" in swaflow("pack", tmp_path / "images", "--out", tmp_path / "plain").stderr
    assert swaflow_json("inspect", tmp_path / "plain/train")["classes"] == {"1": 9, "2": 9, "3": 9}
    swaflow("pack", tmp_path / "images", "--out", tmp_path / "named", "--classes", "Happy,neutral,surprise")
    with h5py.File(tmp_path / "named/valid/shard-000000.h5") as shard:
        rows = zip(shard["name"].asstr()[:], shard["label"], strict=True)
        named = {name[0]: shard.attrs["classes"][label] for name, label in rows}
    assert named == {"1": "happiness", "2": "neutral", "3": "surprise"}


def test_locked_and_read_only_shards_are_read(data, run, tmp_path):
    split = shutil.copytree(data / "test", tmp_path / "test")
    (split / "shard-000000.h5").chmod(0o444)
    split.chmod(0o555)
    with open(split / "shard-000000.h5") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert swaflow_json("eval", split, "--model", run, "--threads", 4)["count"] == 12
    assert sorted(path.name for path in split.iterdir()) == sorted(os.listdir(data / "test"))


def test_bench_measures_each_job(data):
    figures = swaflow_json("bench", data, "--seconds", 1, "--batch-size", 2, "--threads", 1, "--device", "cpu")
    peak = figures.pop("matrix_multiply_gflops")
    assert list(figures) == ["loader", "infer", "eval", "step", "train"]
    assert all(job["images_per_second"] > 0 and job["cpu_seconds_per_image"] > 0 for job in figures.values())
    assert all(job["serial_ceiling"] > 0 and job["usable_cores"] > 0 for job in figures.values())
    assert [figures[job]["serial_stage"] for job in ["eval", "step", "train"]] == ["infer", "network", "train"]
    assert figures["infer"]["share_of_peak"] == pytest.approx(5.57 * figures["infer"]["images_per_second"] / peak)
    assert figures["train"]["peak_megabytes"] > figures["loader"]["peak_megabytes"]
    assert "only --job loader" in refusal(1, "bench", data / "test", "--job", "step")


def test_too_many_classes_are_refused(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "m.csv").write_text("path,label\n" + "".join(f"a.png,class {i}\n" for i in range(1001)))
    assert "the limit is 1000" in refusal(1, "pack", "m.csv", "--out", "data", cwd=tmp_path)
