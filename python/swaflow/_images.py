"""Whatever people call an image, in the forms that the library takes."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from . import _core
from ._schema import word_of

if TYPE_CHECKING:
    import numpy as np
    import PIL.Image
    from numpy.typing import NDArray

Pixels: TypeAlias = "NDArray[np.uint8]"
Image: TypeAlias = "Pixels | PIL.Image.Image | bytes | bytearray | memoryview | BinaryIO | str | os.PathLike[str]"


def is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def is_pil(image: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def is_one_image(given: Any) -> bool:
    """And not a collection of them, such as a list, a generator, a column of paths or an N x H x W x C array."""
    if is_path(given) or is_pil(given) or isinstance(given, bytes | bytearray | memoryview | io.IOBase):
        return True
    return getattr(given, "ndim", None) in (2, 3) or not hasattr(given, "__iter__")


def to_input(image: Any) -> str | bytes | Pixels:
    if is_path(image):
        return _core.without_secrets(word_of(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    return bytes(image.read()) if isinstance(image, io.IOBase) else to_pixels(image)


def to_pixels(image: Any) -> Pixels:
    """Contiguous height x width x 1 or 3 bytes. Transparency goes over white, as it does in a file."""
    import numpy as np

    pixels = from_pil(image) if is_pil(image) else np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.size == 0:
        found = f"{pixels.dtype} with the shape {pixels.shape}" if pixels.ndim else type(image).__name__
        raise TypeError(f"an image must be uint8, of height x width x 1, 3 or 4 channels, and this is {found}.")
    if pixels.shape[2] == 4:
        opacity = pixels[:, :, 3:] / np.float32(255)
        pixels = (pixels[:, :, :3] * opacity + 255 * (1 - opacity)).round().astype(np.uint8)
    return np.ascontiguousarray(pixels)


def from_pil(image: PIL.Image.Image) -> NDArray[Any]:
    """Upright, as the image's file would be."""
    import numpy as np
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return (np.asarray(image) / 257).round().astype(np.uint8)
    if "transparency" in image.info or image.mode in ("LA", "PA", "RGBA"):
        return np.asarray(image.convert("RGBA"))
    # Pillow would clip 32-bit values, so they are left for the caller to refuse.
    return np.asarray(image if image.mode in ("L", "RGB", "I", "F") else image.convert("RGB"))
