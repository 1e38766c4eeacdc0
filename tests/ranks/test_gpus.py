"""Ranks on the fake GPUs, whose collectives wait for a lost rank as NCCL's do."""

import signal

import pytest
from fake_gpu import PRELOAD, needs_fake_gpu
from launching import COMMON, Job, complaint, fault, finish

pytestmark = needs_fake_gpu


def launch(job, size, *options, env=None):
    environment = PRELOAD | (env or {})
    return finish(
        [job.start(rank, size, *options, env=environment | {"LOCAL_RANK": str(rank)}) for rank in range(size)]
    )


def test_ranks_train_as_on_cpus_and_are_warned_of_small_batches(data, tmp_path):
    options = [*COMMON, "--batch-size", 8, "--epochs", 2, "--set", "architecture=convnet", "--set", "width=4"]
    options += ["--set", "input.size=32", "--set", "dropout=0"]
    on_gpus, on_cpus = Job(tmp_path / "gpus", data, *options), Job(tmp_path / "cpus", data, *options)
    first, second = launch(on_gpus, 2)
    assert (first.returncode, second.returncode, second.stderr) == (0, 0, ""), first.stderr
    assert "Device: cuda:0" in first.stderr
    assert first.stderr.count("Each GPU has only 4 of a step's images") == 1
    assert "--batch-size counts all ranks: try 128." in first.stderr
    assert "of a step's images" not in on_cpus.train(2, "--device", "cpu")
    for found, wanted in zip(on_gpus.metrics(), on_cpus.metrics(), strict=True):
        assert found["train_loss"] == pytest.approx(wanted["train_loss"], rel=1e-3)


@pytest.mark.parametrize(("size", "what"), [(3, signal.SIGKILL.value), (2, "memory")])
def test_a_rank_that_fails_within_a_step_ends_the_others_without_waiting_for_the_timeout(data, tmp_path, size, what):
    job = Job(tmp_path, data, *COMMON, "--set", "architecture=tiny", "--set", "input.size=16", "--batch-size", 12)
    ranks = launch(job, size, "--timeout", 86400, env=fault(1, 3, what))
    failed = ranks.pop(1)
    if what == "memory":
        assert "cuda:1 is out of memory" in complaint(failed)
    else:
        assert failed.returncode == -what
    for rank in ranks:
        assert "another rank has ended" in complaint(rank)
