"""One part on one core against two parts on two cores, in turn, on the same photos. It needs two idle cores."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PROGRAM = Path(os.environ.get("SWAFLOW_BUILD", Path(__file__).resolve().parents[1] / "build"), "bin/swaflow")


def link_photos(photos: list[Path], folder: Path, count: int) -> None:
    folder.mkdir()
    for number in range(count):
        photo = photos[number % len(photos)]
        (folder / f"{number:05}{photo.suffix}").symlink_to(photo)


def label_in_parts(work: Path, folder: str, cores: list[int]) -> float:
    """Seconds from starting a part on each core until they are merged into all.csv."""
    began = time.perf_counter()
    outputs = [f"part-{index}.csv" for index in range(len(cores))]
    options = [
        "--detector",
        "yunet",
        "--device",
        "cpu",
        "--precision",
        "fp32",
        "--threads",
        "1",
        "--overwrite",
        "--quiet",
    ]
    parts = []
    for index, core in enumerate(cores):
        share = ["--part", f"{index}/{len(cores)}", "--out", outputs[index]]
        parts.append(
            subprocess.Popen(["taskset", "-c", str(core), PROGRAM, "label", folder, *share, *options], cwd=work)
        )
    if any([part.wait() for part in parts]):
        sys.exit("A part failed.")
    subprocess.run([PROGRAM, "merge", *outputs, "--out", "all.csv", "--overwrite", "--quiet"], cwd=work, check=True)
    return time.perf_counter() - began


def faces(work: Path) -> list[list[str]]:
    """Each row's path, box and status."""
    return [line.split(",")[:7] for line in (work / "all.csv").read_text().splitlines()]


def spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of ordinary photos")
    parser.add_argument("--seconds", type=float, default=120, help="at most how long one part should take alone")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    photos = sorted(path.resolve() for path in arguments.photos.iterdir() if path.suffix in (".jpg", ".png"))
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or not photos:
        sys.exit("This needs two cores, and a folder with JPEG or PNG files.")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        link_photos(photos, work / "trial", len(photos))
        count = len(photos) * max(1, int(arguments.seconds / label_in_parts(work, "trial", cores[:1])))
        link_photos(photos, work / "photos", count)
        one, two = [], []
        for _ in range(arguments.rounds):
            one.append(count / label_in_parts(work, "photos", cores[:1]))
            expected = faces(work)
            two.append(count / label_in_parts(work, "photos", cores))
            if faces(work) != expected:
                sys.exit("The outputs differ.")
    print(f"{count} links to {len(photos)} photos; median (least to most) of {arguments.rounds} rounds, with the merge")
    print(f"one part on one core:   {spread(one)} photos a second")
    print(f"two parts on two cores: {spread(two)} photos a second")
    print(f"ratio: {spread([second / first for first, second in zip(one, two, strict=True)])}")


if __name__ == "__main__":
    main()
