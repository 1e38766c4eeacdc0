"""The small network, teachers, and the training options that go with them."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from program import CLASSES, class_folders, pattern, refusal, swaflow, swaflow_json
from safetensors.torch import load_file

COMPUTE = ["--threads", 1, "--precision", "fp32", "--device", "cpu"]
SMALL = ["--recipe", "fast", "--set", "width=8", "--batch-size", 8, *COMPUTE]


def train(data, out, *options, size=32):
    return swaflow("train", data, "--out", out, *SMALL, "--set", f"input.size={size}", *options)


def metrics_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def probabilities(split, out, *options):
    swaflow("eval", split, "--predictions", out, *COMPUTE, *options)
    return pd.read_csv(out, index_col="path").filter(like="p_")


def stored_votes(split):
    """For each name, the votes of its rows as fractions."""
    rows = {}
    for path in sorted(split.glob("*.h5")):
        with h5py.File(path) as shard:
            for name, votes in zip(shard["name"].asstr(), shard["votes"], strict=True):
                rows.setdefault(name, []).append(votes / votes.sum())
    return rows


@pytest.fixture(scope="module")
def teacher(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("teacher")
    train(data, out, "--epochs", 15)
    return out


@pytest.fixture(scope="module")
def other_teacher(data, tmp_path_factory):
    """Of another input size, and with its classes in another order."""
    out = tmp_path_factory.mktemp("other_teacher")
    train(data, out, "--epochs", 3, "--set", f"classes=[{','.join(reversed(CLASSES))}]", size=48)
    return out


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    root = tmp_path_factory.mktemp("unlabelled")
    class_folders(root / "images", 16, first_seed=300)
    swaflow("pack", root / "images", "--out", root / "data", "--class-level", 0, "--valid", "none")
    return root / "data"


def test_the_small_network_learns_with_no_pretrained_weights(data, teacher):
    assert swaflow_json("eval", data / "test", "--model", teacher, *COMPUTE)["accuracy"] == 1
    assert swaflow_json("inspect", teacher)["model"]["architecture"] == "convnet"


def test_width_and_depth_shape_the_network(data, tmp_path):
    train(data, tmp_path, "--max-steps", 1, "--set", "depth=3")
    weights = load_file(tmp_path / "model.safetensors")
    assert weights["backbone.stage3.2.conv.weight"].shape == (64, 64, 3, 3)
    assert "multiple of 16" in refusal(2, "train", data, "--out", tmp_path / "odd", *SMALL, "--set", "input.size=40")


def test_a_student_learns_from_unlabelled_images_alone(data, teacher, unlabelled, tmp_path):
    train(unlabelled, tmp_path, "--teacher", teacher, "--valid", data / "valid", "--epochs", 15, size=48)
    scores = swaflow_json("eval", data / "test", "--model", tmp_path, *COMPUTE)
    assert (scores["classes"], scores["accuracy"]) == (CLASSES, 1)


def test_distillation_with_more_images_resumes_bit_for_bit(data, teacher, run, unlabelled, tmp_path):
    options = ["--teacher", teacher, "--teacher", run, "--unlabelled", unlabelled, "--epochs", 2]
    train(data, tmp_path / "unbroken", *options)
    assert metrics_of(tmp_path / "unbroken")[0]["step"] == (48 + 48) // 8
    for steps in [5, 15, 100]:
        train(data, tmp_path / "stopped", *options, "--max-steps", steps)
    first, second = ((tmp_path / name / "model.safetensors").read_bytes() for name in ["unbroken", "stopped"])
    assert first == second


def test_a_run_is_not_resumed_with_another_teacher(data, teacher, other_teacher, tmp_path):
    train(data, tmp_path, "--teacher", teacher, "--max-steps", 1)
    line = ["train", data, "--out", tmp_path, *SMALL, "--set", "input.size=32", "--teacher", other_teacher]
    assert "holds another run" in refusal(1, *line)
    assert "--teacher" in refusal(2, "train", data, "--out", tmp_path / "b", *SMALL, "--unlabelled", data)


def test_stored_soft_labels_blend_the_teachers_mean_with_the_label(data, teacher, other_teacher, tmp_path):
    teachers = ["--teacher", teacher, "--teacher", other_teacher]
    settings = ["--set", "soft_labels.weight=0.75", "--set", "soft_labels.temperature=2"]
    swaflow("distill", data, "--out", tmp_path / "views", *teachers, *settings, *COMPUTE)
    each = [probabilities(data / "train", tmp_path / "p.csv", "--model", model) for model in [teacher, other_teacher]]
    softened = ((each[0] + each[1]) / 2)[[f"p_{name}" for name in CLASSES]] ** 0.5
    stored = stored_votes(tmp_path / "views")
    assert len(stored) == 48
    for name, (votes,) in stored.items():
        label = np.array([f"/{each}/" in f"/{name}" for each in CLASSES])
        expected = 0.75 * softened.loc[name] / softened.loc[name].sum() + 0.25 * label
        np.testing.assert_allclose(votes, expected, atol=2e-3)


def test_teachers_with_other_classes_are_refused(data, teacher, tmp_path):
    train(data, tmp_path / "two", "--max-steps", 1, "--set", "classes=[neutral,happiness]")
    teachers = ["--teacher", teacher, "--teacher", tmp_path / "two"]
    assert "same classes" in refusal(2, "distill", data, "--out", tmp_path / "views", *teachers)


def test_a_student_trains_on_stored_views_without_the_teacher(data, teacher, unlabelled, tmp_path):
    shutil.copytree(teacher, tmp_path / "teacher")
    swaflow("distill", unlabelled, "--out", tmp_path / "views", "--teacher", tmp_path / "teacher", "--views", 3)
    shutil.rmtree(tmp_path / "teacher")
    views = stored_votes(tmp_path / "views").values()
    assert [len(rows) for rows in views] == [3] * 48
    assert sum(len({row.tobytes() for row in rows}) > 1 for rows in views) > 40
    train(tmp_path / "views", tmp_path / "run", "--valid", data / "valid", "--epochs", 6)
    assert swaflow_json("eval", data / "test", "--model", tmp_path / "run", *COMPUTE)["accuracy"] == 1


def test_a_label_that_the_teacher_does_not_know_stays_as_it_is(teacher, tmp_path):
    for name, band in {"neutral": 0, "bored": 3}.items():
        (tmp_path / "images" / name).mkdir(parents=True)
        pattern(band, 0).save(tmp_path / "images" / name / "0.png")
    swaflow("pack", tmp_path / "images", "--out", tmp_path / "data", "--valid", "none")
    swaflow("distill", tmp_path / "data", "--out", tmp_path / "views", "--teacher", teacher)
    assert stored_votes(tmp_path / "views")["bored/0.png"][0].tolist() == [0, 1, 0, 0]


def test_normalizing_first_still_gives_a_grey_model_grey_images(teacher, tmp_path):
    (tmp_path / "images/neutral").mkdir(parents=True)
    Image.merge("RGB", [pattern(band, 0) for band in range(3)]).save(tmp_path / "images/neutral/0.png")
    results = []
    for steps in [[], ["normalize"]]:
        nodes = [{"read_dataset": {"path": "images", "valid": "none", "keep_classes": True}}, "decode", *steps, "batch"]
        nodes += [{"infer": {"model": str(teacher)}}, {"evaluate": {"json": True}}]
        (tmp_path / "graph.yaml").write_text(json.dumps({"nodes": nodes}))
        results.append(json.loads(swaflow("graph", "run", "graph.yaml", cwd=tmp_path).stdout)["loss"])
    assert results[0] == pytest.approx(results[1], rel=1e-5)


def test_accumulated_batches_give_the_step_of_one_large_batch(data, tmp_path):
    exact = ["--set", "freeze_batch_norm=true", "--set", "dropout=0", "--max-steps", 1, "--set", "input.size=32"]
    common = ["--recipe", "fast", "--set", "width=8", *COMPUTE, *exact]
    swaflow("train", data, "--out", tmp_path / "large", *common, "--batch-size", 15)
    swaflow("train", data, "--out", tmp_path / "small", *common, "--batch-size", 5, "--accumulate", 3)
    large, small = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ["large", "small"])
    # After one step, Adam's first moment is a tenth of the gradient.
    for name in [name for name in large if name.startswith("mean/")]:
        assert large[name].abs().max() > 0
        torch.testing.assert_close(small[name], large[name], rtol=0, atol=1e-4 * large[name].abs().max().item())


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", 1), ("mean_recall", 1), ("loss", -1)])
def test_select_by_keeps_the_epoch_that_is_best_at_that_metric(data, tmp_path, metric, sign):
    train(data, tmp_path, "--epochs", 6, "--select-by", metric, "--set", "rate=0.05", "--set", "average=0")
    scores = [sign * epoch[f"valid_{metric}"] for epoch in metrics_of(tmp_path)]
    expected = [score >= max(scores[: i + 1]) for i, score in enumerate(scores)]
    assert [epoch["selected"] for epoch in metrics_of(tmp_path)] == expected
    kept = swaflow_json("eval", data / "valid", "--model", tmp_path, *COMPUTE)
    assert sign * kept[metric] == pytest.approx(max(scores), rel=1e-3, abs=1e-4)


@pytest.fixture(scope="module")
def ambiguous(tmp_path_factory):
    """One image, which is 45 times neutral and 5 times surprise."""
    root = tmp_path_factory.mktemp("ambiguous")
    for name, count in {"neutral": 45, "surprise": 5}.items():
        (root / "images" / name).mkdir(parents=True)
        for copy in range(count):
            pattern(0, 0).save(root / "images" / name / f"{copy}.png")
    swaflow("pack", root / "images", "--out", root / "data", "--valid", "none", "--keep-classes")
    return root / "data/train"


def belief_in_surprise(data, out, *options):
    plain = ["--set", "mask.p=0", "--set", "freeze_batch_norm=true", "--set", "dropout=0"]
    train(data, out, "--epochs", 20, *plain, *options)
    return probabilities(data, out / "p.csv", "--model", out)["p_surprise"].mean()


def test_balance_draws_classes_by_the_square_roots_of_their_sizes(ambiguous, tmp_path):
    assert belief_in_surprise(ambiguous, tmp_path / "plain") == pytest.approx(0.1, abs=0.04)
    assert belief_in_surprise(ambiguous, tmp_path / "balanced", "--balance") == pytest.approx(0.25, abs=0.06)


def test_logit_adjustment_divides_the_votes_by_the_class_frequencies(ambiguous, tmp_path):
    train(ambiguous, tmp_path / "teacher", "--epochs", 20, "--set", "freeze_batch_norm=true", "--set", "mask.p=0")
    soft = ["--set", "soft_labels.weight=1", "--set", "soft_labels.temperature=1"]
    swaflow("distill", ambiguous, "--out", tmp_path / "views", "--teacher", tmp_path / "teacher", *soft)
    common, rare = stored_votes(tmp_path / "views")["neutral/0.png"][0]
    found = belief_in_surprise(tmp_path / "views", tmp_path / "run", "--set", "logit_adjustment=1")
    assert found == pytest.approx(rare / 5 / (rare / 5 + common / 45), abs=0.05)
    capped = ["--set", "logit_adjustment=1", "--set", "rare_below=0.3"]
    found = belief_in_surprise(tmp_path / "views", tmp_path / "capped", *capped)
    assert found == pytest.approx(rare / 5 / (rare / 5 + common / 15), abs=0.05)
