import shutil
from pathlib import Path

import h5py
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from swaflow_torch import Shards, SwaNet, export_onnx, load_model
from torch.testing import assert_close

FIXTURES = Path(__file__).parents[1] / "fixtures"
INFO = {
    "classes": ["a", "b", "c"],
    "input": {"size": 64, "color": "gray", "source_size": 48},
    "window": {"scale": 3, "stride": 1},
    "channels": 32,
    "modules": ["swc", "lfe", "afs"],
    "fusion": "decision",
    "selection": "standardized",
    "alpha": 0.5,
}


def test_onnx_gives_the_same_logits_for_another_batch_size(tmp_path):
    torch.manual_seed(1)
    model, images = SwaNet(INFO).eval(), torch.randn(3, 3, 64, 64)
    export_onnx(model, tmp_path / "model.onnx")
    (logits,) = ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, {"images": images.numpy()})
    assert_close(torch.from_numpy(logits), model(images), atol=1e-4, rtol=0)


def test_a_sharp_colour_face_is_prepared_as_the_model_saw_its_own():
    stripes = torch.zeros(3, 192, 192, dtype=torch.uint8)
    stripes[1, ::2] = 200
    level = torch.full((1, 48, 48), 59, dtype=torch.uint8)
    model = SwaNet(INFO)
    assert_close(model.prepare(stripes)[:, 2:-2], model.prepare(level)[:, 2:-2], atol=0.01, rtol=0)


def test_shards_give_their_labelled_images_by_class_name(tmp_path):
    shutil.copy(FIXTURES / "shard-v1.h5", tmp_path)
    with h5py.File(FIXTURES / "shard-v1.h5") as shard:
        wanted = [
            (shard["pixels"][int(start) :][: shape.prod()].reshape(shape).tolist(), shard.attrs["classes"][label])
            for start, shape, label in zip(shard["offset"], shard["shape"], shard["label"], strict=True)
            if label >= 0 and shape.all()
        ]
    assert wanted
    for shards in (Shards(tmp_path), Shards(tmp_path, classes=["unseen", *reversed(Shards(tmp_path).classes)])):
        assert [(pixels.permute(1, 2, 0).tolist(), shards.classes[label]) for pixels, label in shards] == wanted


def test_other_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not a finished split"):
        Shards(tmp_path)
    with pytest.raises(ValueError, match="not an SWA-Net"):
        load_model(FIXTURES / "model-1.safetensors")
