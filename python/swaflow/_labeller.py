"""Finds and labels the faces in images that are at hand, one or many."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, overload

from . import _core, _process
from ._errors import BadImage, Error
from ._images import Image, is_one_image, is_path, to_input
from ._run import is_finding, thread_count
from ._sample import Box, box_of, probabilities_of
from ._schema import to_settings, words_of

# Results do not hold on to their images, or a video's would fill the memory. The latest few can still draw themselves.
recent_images: deque[tuple[object, Image]] = deque(maxlen=16)


@dataclass(frozen=True)
class Face:
    """A face and its expression.

    Attributes:
        label: The most probable class.
        confidence: Its calibrated probability.
        box: x, y, width and height, in the upright photo.
        probabilities: By class.
        score: The detector's, from 0 to 1.
        rotation: The clockwise rotation that makes the face upright: 0, 90, 180 or 270.
        embedding: With `embeddings=True`, the features that the model classifies.
    """

    label: str
    confidence: float
    box: Box
    probabilities: dict[str, float] = field(repr=False)
    score: float = field(repr=False)
    rotation: int = field(repr=False)
    embedding: list[float] = field(repr=False)


class Faces(list[Face]):
    """The faces of one image, from left to right. In a notebook it shows the image, with their boxes and labels.

    Attributes:
        status: "ok", or why there are none: "no_face", "too_small", "truncated", "unreadable" and so on.
        error: What is wrong with a bad image, and otherwise empty.
    """

    status = "ok"
    error = ""
    _path: Image | None = None
    _key: object = None

    def to_png(self, image: Image | None = None) -> bytes:
        """The image with boxes and labels. Give it again unless it was a path, or one of the last 16 labelled."""
        image = self._image() if image is None else image
        if image is None:
            raise Error("the image is no longer kept. Give it to to_png.")
        captions = [(face.box, f"{face.label} {face.confidence:.0%}") for face in self]
        return _core.draw_boxes(to_input(image), captions)

    def _image(self) -> Image | None:
        return next((image for key, image in list(recent_images) if key is self._key), self._path)

    def _repr_png_(self) -> bytes | None:
        return None if self.error or self._image() is None else self.to_png()


def face_of(sample: _core.Sample) -> Face:
    probabilities = probabilities_of(sample)
    label = max(probabilities, key=probabilities.__getitem__)
    box = box_of(sample)
    return Face(label, probabilities[label], box, probabilities, sample.score, sample.rotation, sample.embedding)


def faces_of(image: Image, pending: _core.PendingAnswer) -> Faces:
    while not pending.wait():
        _process.require_usable()
    _process.require_usable()
    samples, failures = pending.take()
    faces = Faces(face_of(sample) for sample in samples)
    if failures and not samples:
        faces.status, faces.error = failures[0].status, "" if is_finding(failures[0]) else failures[0].message
    if is_path(image):
        faces._path = image
    else:
        faces._key = object()
        recent_images.append((faces._key, image))
    return faces


class Service:
    """Ends the library's labeller along with the interpreter."""

    def __init__(self, core: _core.Labeller) -> None:
        self.core = core

    def stop(self) -> None:
        self.core.close()

    def wait(self, deadline: float) -> bool:
        return True


class Labeller:
    """Loads a model once, and labels images with it. Any number of threads may share one.

        labeller = swaflow.Labeller()
        for face in labeller("photo.jpg"):
            print(face.label, face.confidence, face.box)

    Args:
        model: "bundled", "fast", a model file or a run's folder.
        detector: "yunet", "cascade", a file, or "none" for images that are face crops already.
        device: Where the network runs. This package has only "cpu".
        threads: By default every core, divided among the ranks of a machine.
        batch_size: The most faces that the network takes at a time.
        embeddings: Also give each face's features.
        detection: More parameters of `nodes.find_faces`, such as `min_score`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "bundled",
        *,
        detector: str | os.PathLike[str] = "auto",
        device: str = "auto",
        threads: int | None = None,
        batch_size: int = 16,
        embeddings: bool = False,
        **detection: object,
    ) -> None:
        def settings(**values: object) -> dict[str, _core.Setting]:
            return to_settings({key: words_of(value) for key, value in values.items()})

        _process.require_usable()
        self._core = _core.Labeller(
            settings(detector=detector, **detection),
            settings(model=model, device=device, embeddings=embeddings),
            settings(size=batch_size),
            thread_count(threads),
        )
        service = Service(self._core)
        _process.running.add(service)
        self._finalizer = _process.close_when_dropped(self, service)
        try:
            # The graph opens in the background. This waits for it, so that a wrong model is an error here.
            faces_of("", self._core.submit(b""))
        except BaseException:
            self.close()
            raise

    @overload
    def __call__(self, images: Image) -> Faces: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, images: Iterable[Image]) -> list[Faces]: ...

    def __call__(self, images: Any) -> Faces | list[Faces]:
        """Gives the faces of an RGB or grey array, a PIL image, a path, an open file or a file's bytes.

        Several images, in a list or any other iterable, are labelled in parallel and give a list. A bad one among them
        has an `error`, whereas alone it raises BadImage.
        """
        if not is_one_image(images):
            return self._label(images)
        (faces,) = self._label([images])
        if faces.error:
            name = to_input(images) if is_path(images) else "the image"
            raise BadImage(f"{name!s}: {faces.status}: {faces.error}")
        return faces

    def close(self) -> None:
        """Frees the model and the threads now, and not when the Labeller is dropped."""
        self._finalizer()

    def __enter__(self) -> Labeller:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _label(self, images: Iterable[Image]) -> list[Faces]:
        results: list[Faces] = []
        pending: deque[tuple[Image, _core.PendingAnswer]] = deque()
        for image in map(to_input, images):
            _process.require_usable()
            pending.append((image, self._core.submit(image)))
            if len(pending) == self._core.queue:
                results.append(faces_of(*pending.popleft()))
        return results + [faces_of(*request) for request in pending]
