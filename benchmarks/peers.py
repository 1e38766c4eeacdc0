"""peers.py JOB PEER DATA MODEL SECONDS BATCH: one timing of one peer, printed as `swaflow bench --json` prints ours.

PEER_DEVICE=cuda moves PyTorch's training and inference to the GPU.
"""

import itertools
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil
import torch
from swaflow_torch import DEVIATION, MEAN, Shards, export_onnx, load_model
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler, default_collate
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

CORES = len(os.sched_getaffinity(0))
DEVICE = os.environ.get("PEER_DEVICE", "cpu")
ON_GPU = DEVICE == "cuda"
SCALE = 1 / (255 * torch.tensor(DEVIATION).view(3, 1, 1))
SHIFT = -255 * torch.tensor(MEAN).view(3, 1, 1) * SCALE
FLIP, RESIZE = v2.RandomHorizontalFlip(), v2.Resize((224, 224))
ERASE = v2.RandomErasing(scale=(0.02, 0.25), inplace=True)
Batches = Iterator[tuple[Tensor, Tensor]]


def normalize(pixels: Tensor) -> Tensor:
    return torch.addcmul(SHIFT, pixels.float(), SCALE)


def augment(pixels: Tensor) -> Any:
    """The `paper` recipe, with pixels kept small, grey and 8-bit for as long as they can be."""
    return ERASE(normalize(RESIZE(FLIP(pixels)) if pixels.shape[1] < 224 else FLIP(RESIZE(pixels))))


def data_set(data: Path, transform: Callable[[Tensor], Tensor]) -> Any:
    if (data / "train").exists():
        return Shards(data / "train", transform)
    return ImageFolder(data, transform, loader=lambda path: decode_image(path, ImageReadMode.RGB))


def data_loader(data: Path, batch: int, transform: Callable[[Tensor], Tensor] = augment, workers: int = CORES) -> Any:
    images = data_set(data, transform)
    sampler = RandomSampler(images, num_samples=10**7)
    return iter(DataLoader(images, batch, sampler=sampler, num_workers=workers, pin_memory=ON_GPU))


def whole_batches(data: Path, batch: int) -> Batches:
    """Small 8-bit batches from the DataLoader, finished a batch at a time in the main process."""
    packed = (data / "train").exists()
    for pixels, labels in data_loader(data, batch, FLIP if packed else v2.Compose([RESIZE, FLIP])):
        images = normalize(RESIZE(pixels))
        for image in images:
            ERASE(image)
        yield images, labels


def spdl(data: Path, batch: int) -> Batches:
    from spdl.pipeline import PipelineBuilder

    torch.set_num_threads(1)
    images = data_set(data, augment)
    pipeline = (
        PipelineBuilder()
        .add_source(RandomSampler(images, num_samples=10**7))
        .aggregate(batch)
        .pipe(lambda rows: default_collate([images[row] for row in rows]), concurrency=CORES)
        .add_sink(2)
        .build(num_threads=CORES)
    )
    with pipeline.auto_stop():
        yield from pipeline


def autocast() -> Any:
    native = torch.cuda.is_bf16_supported(False) if ON_GPU else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE, torch.bfloat16, enabled=native)


def training(peer: str, data: Path, path: Path, batch: int) -> Iterator[Any]:
    model = load_model(path).train().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.Adam(model.parameters(), 2e-4, weight_decay=1e-4, fused=True)
    loss_of = torch.compile(model.loss) if peer == "torch.compile" else model.loss
    for images, labels in data_loader(data, batch, workers=CORES if ON_GPU else 1):
        optimizer.zero_grad()
        with autocast():
            moved = images.to(DEVICE, non_blocking=True, memory_format=torch.channels_last)
            loss = loss_of(moved, labels.to(DEVICE, non_blocking=True))
        loss.backward()
        yield optimizer.step()


def network(peer: str, path: Path) -> Callable[[Tensor], Any]:
    model = load_model(path).requires_grad_(False)
    if peer == "ONNX Runtime":
        import onnxruntime

        if not path.with_suffix(".onnx").exists():
            export_onnx(model, path.with_suffix(".onnx"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        session = onnxruntime.InferenceSession(path.with_suffix(".onnx"), options)
        return lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])
    model = model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    forward = torch.compile(model, options={"freezing": True}) if peer == "torch.compile" else model
    return autocast()(torch.no_grad()(lambda images: forward(images.contiguous(memory_format=torch.channels_last))))  # type: ignore[no-any-return]


def measure(batches: Iterable[Any], warm_up: int, seconds: float, batch: int) -> dict[str, Any]:
    def now() -> float:
        torch.get_device_module(DEVICE).synchronize()
        return time.perf_counter()

    running = iter(batches)
    for _ in range(10 if ON_GPU else warm_up):
        next(running)
    start, done = now(), 0
    while time.perf_counter() - start < seconds:
        next(running)
        done += batch
    elapsed = now() - start
    workers = sum(child.memory_full_info().uss for child in psutil.Process().children()) / 2**20
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 + workers
    return {"images_per_second": done / elapsed, "peak_megabytes": peak}


def main(job: str, peer: str, data: Path, model: Path, seconds: float, batch: int) -> dict[str, Any]:
    if job == "train":
        return measure(training(peer, data, model, batch), 1, seconds, batch)
    if job == "loader":
        loaders: dict[str, Callable[[Path, int], Batches]] = {
            "DataLoader": data_loader,
            "DataLoader, whole batches": whole_batches,
            "SPDL": spdl,
        }
        batches = loaders[peer](data, batch)
        images = torch.cat([next(batches)[0][:, :, ::4, ::4] for _ in range(8)])
        moments = [images.mean().item(), images.std().item()]
        return measure(batches, 4, seconds, batch) | {"moments": moments}
    faces = Shards(data / "test", load_model(model).prepare)
    images, forward = default_collate([faces[row] for row in range(batch)])[0].to(DEVICE), network(peer, model)
    probabilities = forward(images).float().softmax(1).tolist()
    return measure(map(forward, itertools.repeat(images)), 0, seconds, batch) | {"probabilities": probabilities}


if __name__ == "__main__":
    job, peer, data, model, seconds, batch = sys.argv[1:]
    torch.backends.cudnn.benchmark = True
    print(json.dumps({job: main(job, peer, Path(data), Path(model), float(seconds), int(batch))}))
