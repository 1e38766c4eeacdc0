"""label_script.py MODEL YUNET SIDE FOLDER: labels photos as a careful Python user would, with our detector and model.

It decodes on every core, detects at SIDE pixels, and classifies in batches. It looks at each photo once, so unlike
swaflow it tries no other turn, and takes no closer look at small or doubtful faces.
"""

import itertools
import math
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import torch
from swaflow_torch import load_model
from torch import Tensor

model = load_model(sys.argv[1]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
own = threading.local()


def faces_in(path: Path) -> list[tuple[str, Tensor]]:
    photo = cv2.imread(str(path))
    scale = int(sys.argv[3]) / max(photo.shape)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if not hasattr(own, "detector"):
        own.detector = cv2.FaceDetectorYN.create(sys.argv[2], "", small.shape[1::-1], 0.8)
    own.detector.setInputSize(small.shape[1::-1])
    found = own.detector.detect(small)[1]
    faces = []
    for x, y, width, height, *eyes in [] if found is None else (found[:, :8] / scale).tolist():
        side = round(1.02 * height)
        centre = (x + width / 2, y + height / 2 - 0.03 * side)
        level = cv2.getRotationMatrix2D(centre, math.degrees(math.atan2(eyes[3] - eyes[1], eyes[2] - eyes[0])), 1)
        level[:, 2] += (side / 2 - centre[0], side / 2 - centre[1])
        crop = cv2.cvtColor(
            cv2.warpAffine(photo, level, (side, side), borderMode=cv2.BORDER_REPLICATE), cv2.COLOR_BGR2RGB
        )
        faces.append((f"{path},{x},{y},{width},{height}", model.prepare(torch.from_numpy(crop).permute(2, 0, 1))))
    return faces


cv2.setNumThreads(1)
print("path,x,y,width,height,label")
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool, torch.inference_mode():
    every_face = itertools.chain.from_iterable(pool.map(faces_in, sorted(Path(sys.argv[4]).iterdir())))
    for batch in itertools.batched(every_face, 16):
        images = torch.stack([image for _, image in batch]).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            labels = model(images).argmax(1).tolist()
        for (place, _), label in zip(batch, labels, strict=True):
            print(f"{place},{model.classes[label]}", flush=True)
