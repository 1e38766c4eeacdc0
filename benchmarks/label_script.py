"""label_script.py MODEL YUNET SIDE FOLDER: labels photos as a careful Python user would, with our detector and model.

It decodes on every core, detects at SIDE pixels, and classifies in batches. It looks at each photo once, so unlike
swaflow it tries no other turn, and takes no closer look at small or doubtful faces.
"""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import torch
from script_faces import upright_faces
from swaflow_torch import load_model
from torch import Tensor

model = load_model(sys.argv[1]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def faces_in(path: Path) -> list[tuple[str, Tensor]]:
    faces = upright_faces(cv2.imread(str(path)), sys.argv[2], int(sys.argv[3]), cv2.INTER_AREA)
    return [(f"{path},{box}", model.prepare(crop)) for box, crop in faces]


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
