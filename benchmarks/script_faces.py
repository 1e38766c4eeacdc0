"""How the peers' scripts find and crop faces, with OpenCV."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import cv2
import torch
from torch import Tensor

own = threading.local()


def upright_faces(photo: Any, yunet: str, side: int, interpolation: int) -> Iterator[tuple[str, Tensor]]:
    """Detects in the BGR photo, shrunk to `side` pixels. Gives each face's box as CSV, and its RGB crop."""
    scale = side / max(photo.shape)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=interpolation)
    if not hasattr(own, "detector"):
        own.detector = cv2.FaceDetectorYN.create(yunet, "", small.shape[1::-1], 0.8)
    own.detector.setInputSize(small.shape[1::-1])
    found = own.detector.detect(small)[1]
    for x, y, width, height, *eyes in [] if found is None else (found[:, :8] / scale).tolist():
        size = round(1.02 * height)
        centre = (x + width / 2, y + height / 2 - 0.03 * size)
        level = cv2.getRotationMatrix2D(centre, math.degrees(math.atan2(eyes[3] - eyes[1], eyes[2] - eyes[0])), 1)
        level[:, 2] += (size / 2 - centre[0], size / 2 - centre[1])
        crop = cv2.warpAffine(photo, level, (size, size), borderMode=cv2.BORDER_REPLICATE)
        yield f"{x},{y},{width},{height}", torch.from_numpy(cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)
