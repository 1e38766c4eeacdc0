"""video_script.py MODEL YUNET VIDEO: labels two frames a second as a careful Python user would.

It has swaflow's detector and model. One thread drives FFmpeg's threaded decoder and converts only the frames that it
needs, a pool detects at 800 pixels, and the network takes batches. It does not track. The last line on standard error
is its time in seconds, without the imports and the loading of the model.
"""

import collections
import itertools
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cv2
import torch
from script_faces import upright_faces
from swaflow_torch import load_model
from torch import Tensor

FPS, SIDE = 2, 800
CORES = len(os.sched_getaffinity(0))
Faces = list[tuple[str, Tensor]]

model = load_model(sys.argv[1]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def frames() -> Iterator[tuple[float, Any]]:
    video = cv2.VideoCapture(sys.argv[3], cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, CORES])
    step = round(video.get(cv2.CAP_PROP_FPS) / FPS)
    for number in itertools.takewhile(lambda _: video.grab(), itertools.count()):
        if number % step == 0:
            yield number / step / FPS, video.retrieve()[1]


def faces_in(seconds: float, frame: Any) -> Faces:
    faces = upright_faces(frame, sys.argv[2], SIDE, cv2.INTER_LINEAR)
    return [(f"{seconds},{box}", model.prepare(crop)) for box, crop in faces]


def every_face(pool: ThreadPoolExecutor) -> Iterator[tuple[str, Tensor]]:
    waiting: collections.deque[Future[Faces]] = collections.deque()
    for seconds, frame in frames():
        waiting.append(pool.submit(faces_in, seconds, frame))
        if len(waiting) > 4 * CORES:
            yield from waiting.popleft().result()
    for future in waiting:
        yield from future.result()


cv2.setNumThreads(1)
# The decoder and the detector keep the other cores busy, and OpenMP's idle threads would spin against them.
torch.set_num_threads(1)
began = time.perf_counter()
print("time,x,y,width,height,label")
with ThreadPoolExecutor(CORES) as pool, torch.inference_mode():
    for batch in itertools.batched(every_face(pool), 16):
        images = torch.stack([image for _, image in batch]).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            labels = model(images).argmax(1).tolist()
        for (place, _), label in zip(batch, labels, strict=True):
            print(f"{place},{model.classes[label]}")
print(time.perf_counter() - began, file=sys.stderr)
