"""The program on the fake GPUs of tests/model/gpu/fake_gpu.hpp."""

import io
import json
import os
import re
import shutil
import subprocess
import time

import pandas as pd
import pytest
from fake_gpu import PRELOAD, needs_fake_gpu
from labelling import PHOTOS, assert_same_rows
from program import PROGRAM, ROOT, refusal, swaflow, swaflow_json

pytestmark = needs_fake_gpu
ON_GPU = {"env": os.environ | PRELOAD}
# The best recipe. Each epoch has six steps and a short one.
TRAIN = ["--set", "architecture=convnet", "--set", "width=8", "--set", "input.size=32", "--set", "rate=1e-2"]
TRAIN += ["--batch-size", "7", "--epochs", "5", "--threads", "1"]


def result_of(run):
    return [(run / name).read_bytes() for name in ["model.safetensors", "checkpoint.safetensors", "metrics.jsonl"]]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("on-gpu")
    assert "Device: cuda:0 (fake), bf16." in swaflow("train", data, "--out", out, *TRAIN, **ON_GPU).stderr
    return out


def test_doctor_tests_each_gpu():
    facts = swaflow("doctor", **ON_GPU).stdout
    assert re.findall(r"self-test +passed on (cuda:\d)", facts) == ["cuda:0", "cuda:1"]


def test_it_learns_and_evaluates_as_the_cpu_does(data, trained):
    evaluate = ["eval", data / "test", "--model", trained, "--precision", "fp32", "--threads", 1]
    on_gpu, on_cpu = swaflow_json(*evaluate, **ON_GPU), swaflow_json(*evaluate)
    assert on_gpu["accuracy"] == on_cpu["accuracy"] == 1
    assert on_gpu["loss"] == pytest.approx(on_cpu["loss"], abs=1e-4)


def test_a_run_resumes_with_graphs_or_without_and_on_the_cpu(data, trained, tmp_path):
    train = ["train", data, "--out", tmp_path / "run", *TRAIN]
    swaflow(*train, "--max-steps", 5, **ON_GPU)
    swaflow(*train, "--max-steps", 14, "--set", "cuda_graph=false", "--device", "cuda:1", **ON_GPU)
    shutil.copytree(tmp_path / "run", tmp_path / "moved")
    swaflow(*train, **ON_GPU)
    assert result_of(tmp_path / "run")[0] == result_of(trained)[0]
    assert "checkpoint at step 14" in swaflow("train", data, "--out", tmp_path / "moved", *TRAIN).stderr


def test_kills_during_the_writes_lose_nothing(data, trained, tmp_path):
    checkpoint, draft = tmp_path / "checkpoint.safetensors", tmp_path / ".checkpoint.safetensors.partial"
    command = [PROGRAM, "train", data, "--out", tmp_path, "--checkpoint-every", "1", *TRAIN]

    def stamp():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0

    for _ in range(4):
        before = stamp()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **ON_GPU) as process:
            while process.poll() is None and (stamp() == before or not draft.exists()):
                time.sleep(0.0005)
            process.kill()
    assert "its checkpoint at step" in swaflow("train", data, "--out", tmp_path, *TRAIN, **ON_GPU).stderr
    assert result_of(tmp_path)[0] == result_of(trained)[0]


def test_a_write_that_fails_on_its_own_thread_stops_the_run(data, tmp_path):
    (tmp_path / ".checkpoint.safetensors.partial").mkdir()
    assert "checkpoint.safetensors" in refusal(1, "train", data, "--out", tmp_path, *TRAIN, **ON_GPU)
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("options", [[], ["--batch-size", 5], ["--batch-size", 3, "--device", "cuda:all"]], ids=str)
def test_labels_are_the_cpus_in_the_same_order(images, trained, tmp_path, options):
    shutil.copytree(images, tmp_path / "in")
    (tmp_path / "in/train/happiness/5.png").write_text("not an image")
    label = ["label", tmp_path / "in", "--model", trained, "--detector", "none", "--precision", "fp32", "--threads", 1]
    on_gpu, on_cpu = swaflow(*label, *options, **ON_GPU), swaflow(*label)
    assert "Device: cuda:0" in on_gpu.stderr
    assert_same_rows(*(pd.read_csv(io.StringIO(done.stdout)) for done in (on_gpu, on_cpu)))


def test_the_detector_finds_the_cpus_faces_and_a_run_resumes_on_either(trained, tmp_path):
    label = ["label", PHOTOS, "--model", trained, "--device", "cpu", "--threads", 2]
    on_gpu = swaflow(*label, "--set", "find_faces.device=cuda:1", "--out", tmp_path / "gpu.csv", **ON_GPU)
    assert "scans large images on cuda:1 (fake), fp32." in on_gpu.stderr
    assert "scans large images" not in swaflow(*label, "--out", tmp_path / "gpu.csv", **ON_GPU).stderr
    found, wanted = pd.read_csv(tmp_path / "gpu.csv"), pd.read_csv(io.StringIO(swaflow(*label).stdout))
    assert list(found.status) == list(wanted.status) and "ok" in list(wanted.status)
    columns = ["x", "y", "width", "height"]
    pd.testing.assert_frame_equal(found[columns], wanted[columns], atol=1, rtol=0)
    assert "cannot use cuda" in refusal(1, *label, "--set", "find_faces.device=cuda")


def test_a_handful_of_images_stays_on_the_cpu_and_more_get_large_batches(images, data):
    def settings(*line):
        return " ".join(re.findall(r"(?:batch|infer).*", swaflow("graph", "show", *line, **ON_GPU).stdout))

    few = images / "test"
    assert "device: cpu" in settings("label", few)
    for line in [
        ["label", images],
        ["label", data / "test"],
        ["label", few, "--device", "cuda"],
        ["eval", data / "test"],
    ]:
        assert "size: 512" in settings(*line) and "device: cpu" not in settings(*line)
    assert "size: 7" in settings("label", images, "--batch-size", 7)
    assert "size: 512" not in settings("label", images, "--device", "cpu")


def test_the_gpu_check_runs_every_step_whatever_fails(tmp_path):
    (tmp_path / "bin").mkdir()
    timing = json.dumps({"job": {"images_per_second": 12.5}})
    for name, script in {"swaflow": f"[ $1 = bench ] && echo '{timing}'", "gpu_test": "echo passed"}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    environment = os.environ | {"SWAFLOW_BUILD": str(tmp_path), "CHECK_PYTHON": "false", "CHECK_COPIES": "1"}
    done = subprocess.run([ROOT / "tests/gpu_check.sh"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    steps, summary = (tmp_path / "gpu-check.txt").read_text().split("== Summary\n")
    assert done.returncode == 1
    assert len(summary.splitlines()) == steps.count("\n== ")
    for result in ["FAILED .* The device", "passed .* The CUDA tests", "not checked .* PyTorch", "passed .* in fp16"]:
        assert re.search(result, summary)
    assert "12.5 images/s" in steps
