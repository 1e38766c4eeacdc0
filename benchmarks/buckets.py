"""Labelling and the second epoch of training, from a folder and from MinIO with a delay on each request, in turn.

swaflow has one core, and the server another. Both must be idle.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("SWAFLOW_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin/swaflow"
sys.path.insert(0, str(ROOT / "tests"))
from servers import Bucket, Minio  # noqa: E402

PHOTOS_A_FOLDER = 10


def make_photos(folder: Path, count: int) -> None:
    photo = io.BytesIO()
    Image.open(BUILD / "share/swaflow/photos/astronaut.png").convert("RGB").save(photo, "JPEG", quality=90)
    for number in range(count):
        file = folder / f"{number // PHOTOS_A_FOLDER:04}/{number:05}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(photo.getvalue())


def make_shards(work: Path, count: int) -> None:
    """Noise in FER2013's table, as shards of a megabyte."""
    pixels = np.random.default_rng(0).integers(0, 256, (count, 48 * 48))
    rows = [f"{number % 7},{' '.join(map(str, row))},Training" for number, row in enumerate(pixels.tolist())]
    (work / "fer2013.csv").write_text("\n".join(["emotion,pixels,Usage", *rows]))
    options = ["--valid", "none", "--set", "write_shards.shard_megabytes=1", "--quiet"]
    subprocess.run([PROGRAM, "pack", work / "fer2013.csv", "--out", work / "data", *options], check=True)


def label(run: list[str], root: str, environment: dict[str, str]) -> float:
    """Seconds for the whole command, with its start and its last upload."""
    began = time.perf_counter()
    line = [*run, "label", f"{root}/photos", "--out", f"{root}/faces.csv", "--overwrite", "--quiet"]
    subprocess.run(line, env=environment, check=True)
    return time.perf_counter() - began


def second_epoch(run: list[str], root: str, environment: dict[str, str]) -> float:
    """Seconds between the lines that end the first two epochs. The cache is empty at the start."""
    line = [*run, "train", f"{root}/data", "--out", f"{root}/run", "--recipe", "fast", "--epochs", "2", "--overwrite"]
    with tempfile.TemporaryDirectory() as cache:
        environment = environment | {"SWAFLOW_CACHE": cache}
        with subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            ends = [time.perf_counter() for printed in process.stderr if printed.startswith("Epoch")]
    if process.returncode != 0 or len(ends) != 2:
        sys.exit("Training failed.")
    return ends[1] - ends[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=800)
    parser.add_argument("--samples", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--delay", type=float, default=0.02, help="seconds added to each request")
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[-1]})
    run = ["taskset", "-c", str(cores[0]), str(PROGRAM)]

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        make_photos(work / "photos", arguments.photos)
        make_shards(work, arguments.samples)
        with Minio(work) as minio, Bucket(minio, work / "cache") as bucket:
            for name in ["photos", "data"]:
                bucket.upload(work / name, f"work/{name}")
            bucket.intercept = lambda request: time.sleep(arguments.delay)
            jobs: list[tuple[Callable[[list[str], str, dict[str, str]], float], int]]
            jobs = [(label, arguments.photos), (second_epoch, arguments.samples)]
            for job, count in jobs:
                rounds = [
                    [job(run, root, bucket.environment) for root in [scratch, bucket / "work"]]
                    for _ in range(arguments.rounds)
                ]
                local, remote = (count / median(seconds) for seconds in zip(*rounds, strict=True))
                print(
                    f"{job.__name__}: {local:.0f}/s from a folder, {remote:.0f}/s from a bucket: {remote / local:.2f}"
                )


if __name__ == "__main__":
    main()
