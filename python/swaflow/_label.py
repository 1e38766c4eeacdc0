"""`swaflow label`, as a function."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core, nodes
from ._errors import Error, UsageError
from ._flow import Flow, Node, Step, node_of
from ._functions import Source
from ._images import Image, is_one_image, is_path
from ._run import run_to_end
from ._schema import word_of, words_of

if TYPE_CHECKING:
    import pandas as pd


def read_rows(path: str) -> pd.DataFrame:
    import pandas as pd

    # A file or a class may be called "NA" or "007".
    text = {"path": str, "label": str}
    if path.lower().endswith(".jsonl"):
        return pd.read_json(path, lines=True, dtype=False, convert_dates=False, precise_float=True)
    if path.lower().endswith(".parquet"):
        # The CSV file that it was made from has the same rows, and needs no pyarrow.
        path += ".csv"
    rows = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], low_memory=False)
    if "embedding" in rows:
        rows["embedding"] = rows["embedding"].map(lambda cell: [float(word) for word in cell.split()], "ignore")
    return rows


def from_paths(numbered: Iterator[tuple[int, Any]], exclude: str | Sequence[str], fps: float, videos: bool) -> Flow:
    flow: Flow = nodes.walk([path for _, path in numbered], exclude=exclude, fps=fps, videos=videos)
    return flow


def from_memory(numbered: Iterator[tuple[int, Image]]) -> Flow:
    """Each image is named by its place among the inputs."""
    first, image = next(numbered)
    images = itertools.chain([image], (image for _, image in numbered))
    return Flow((Node("source", function=Source(images, [], False, lambda index: f"<image {first + index}>")),))


def label(
    inputs: Image | Iterable[Image],
    *,
    out: str | os.PathLike[str] | None = None,
    model: str | os.PathLike[str] = "bundled",
    detector: str | os.PathLike[str] = "auto",
    exclude: str | Sequence[str] = (),
    fps: float = 2,
    videos: bool = True,
    report: str | os.PathLike[str] | None = None,
    crops: str | os.PathLike[str] | None = None,
    embeddings: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    threads: int | None = None,
    batch_size: int = 16,
    **detection: object,
) -> pd.DataFrame:
    """A table with a row for each face, and for each image without one. Its columns are those of `swaflow label`.

    Args:
        inputs: One or many of: paths of images, videos, folders, archives and shards; arrays; PIL images; an image
            file's bytes.
        out: A .csv, .jsonl or .parquet file for the rows. The same call then resumes it, and so does the command.
        model: "bundled", "fast", a model file or a run's folder.
        detector: "yunet", "cascade", a file, or "none" for images that are face crops already.
        exclude: Shell patterns for files and folders to leave out.
        fps: The frames to label in each second of a video. 0 labels every frame.
        videos: False skips videos.
        report: An HTML file with counts, galleries and failures.
        crops: A folder in which to save each face.
        embeddings: Add a column with each face's features.
        overwrite: Start `out` again.
        device: Where the network runs. This package has only "cpu".
        threads: By default every core, divided among the ranks of a machine.
        batch_size: The most faces that the network takes at a time.
        detection: More parameters of `nodes.find_faces`, such as `min_score`.
    """
    import pandas as pd

    settings: dict[str, dict[str, object]] = {
        "find_faces": {"detector": detector, **detection},
        "batch": {"size": batch_size},
        "infer": {"model": model, "device": device},
        "save_crops": {"out": crops},
        "write_labels": {"report": report or "", "overwrite": overwrite},
    }

    unreadable: list[Error] = []

    def rows_of(source: Flow, file: str) -> pd.DataFrame:
        settings["write_labels"]["out"] = file
        steps = []
        for spec in _core.label_graph(crops is not None, embeddings).nodes[1:]:
            node, given = node_of(spec), settings.get(spec.name, {})
            steps.append(replace(node, settings=node.settings | {key: words_of(given[key]) for key in given}))
        try:
            run_to_end(source | Step(tuple(steps)), threads)
        except Error as error:
            # The rows are whole then, and other inputs may yet be good.
            if not str(error).startswith("no image could be read"):
                raise
            unreadable.append(error)
        copy = _core.local_copy(file)
        rows = read_rows(copy)
        _core.remove_local_copy(copy)
        return rows

    given: Any = [inputs] if is_one_image(inputs) else inputs
    if out is not None or report is not None:
        given = list(given)
        if not all(is_path(one) for one in given):
            raise UsageError("'out' and 'report' need inputs that are paths. For others, save the table with to_csv.")
    tables: list[pd.DataFrame] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for are_paths, group in itertools.groupby(enumerate(given), lambda numbered: is_path(numbered[1])):
            source = from_paths(group, exclude, fps, videos) if are_paths else from_memory(group)  # noqa: B031
            tables.append(rows_of(source, word_of(out or Path(scratch, f"{len(tables)}.csv"))))
    if not tables:
        raise UsageError("there are no inputs to label.")
    if len(unreadable) == len(tables):
        raise unreadable[0]
    return pd.concat(tables, ignore_index=True)
