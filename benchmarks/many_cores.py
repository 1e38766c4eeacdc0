"""Parts over 100 compressed tars, the loader on slow storage, and the serial ceilings. It takes about a minute.

First run `./run build swaflow slow_read`. Only the loader's rates need an idle machine; the rest is processor time.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("SWAFLOW_BUILD", Path(__file__).resolve().parents[1] / "build"))
PROGRAM = BUILD / "bin/swaflow"
TARS = 100
PARTS = 8
# At 256 pixels these come to more than the 256 MB that a split may have to be held in memory.
PHOTOS_IN_LARGE_SPLIT = 2400


def cpu_seconds(*args: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([PROGRAM, *map(str, args), "--quiet"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bench(data: Path, job: str, seconds: int, slow: bool = False) -> dict[str, Any]:
    preload = {"LD_PRELOAD": str(BUILD / "lib/libslow_read.so")} if slow else {}
    line = [str(PROGRAM), "bench", str(data), "--job", job, "--seconds", str(seconds), "--device", "cpu", "--json"]
    done = subprocess.run(line, env=os.environ | preload, capture_output=True, text=True)
    if done.returncode != 0 or "LD_PRELOAD" in done.stderr:
        sys.exit(done.stderr)
    figures: dict[str, Any] = json.loads(done.stdout)[job]
    return figures


def make_inputs(photos: list[Path], work: Path, photos_a_tar: int) -> None:
    for folder in ["tars", "folders/neutral", "folders/happiness"]:
        (work / folder).mkdir(parents=True)
    with tarfile.open(work / "one.tar.gz", "w:gz", compresslevel=1) as tar:
        for number in range(photos_a_tar):
            tar.add(photos[number % len(photos)], f"{number:05}.jpg")
    for number in range(TARS):
        (work / f"tars/shard-{number:06}.tar.gz").hardlink_to(work / "one.tar.gz")
    for number in range(PHOTOS_IN_LARGE_SPLIT):
        folder = "neutral" if number % 2 else "happiness"
        (work / f"folders/{folder}/{number:05}.jpg").symlink_to(photos[number % len(photos)])


def compare_parts(work: Path) -> None:
    """Without a detector and with the fast model, decompression is as large a part of the work as it can be."""
    label = ["label", work / "tars", "--model", "fast", "--detector", "none", "--device", "cpu", "--out"]
    whole = cpu_seconds(*label, work / "whole.csv")
    outputs = [work / f"part-{index}.csv" for index in range(PARTS)]
    parts = [cpu_seconds(*label, out, "--part", f"{index}/{PARTS}") for index, out in enumerate(outputs)]
    by_image = cpu_seconds(*label, work / "by-image.csv", "--part", f"0/{PARTS}", "--set", "walk.divide=images")
    cpu_seconds("merge", *outputs, "--out", work / "merged.csv")
    if paths_in(work / "merged.csv") != paths_in(work / "whole.csv"):
        sys.exit("The merged parts differ from the whole.")
    print(f"{TARS} compressed tars: {whole:.1f} CPU-seconds")
    print(f"  the costliest of {PARTS} parts: {max(parts) / whole:.3f} of that")
    print(f"  a part that divides by image: {by_image / whole:.3f}")


def paths_in(rows: Path) -> list[str]:
    return [line.split(",")[0] for line in rows.read_text().splitlines()]


def print_ceiling(name: str, figures: dict[str, Any]) -> None:
    ceiling, stage, cores = (figures[key] for key in ["serial_ceiling", "serial_stage", "usable_cores"])
    print(f"{name}: a serial ceiling of {ceiling:,.0f} a second in {stage}, which takes {cores:,.0f} cores")


def compare_loaders(name: str, data: Path, seconds: int) -> None:
    local, slow = bench(data, "loader", seconds), bench(data, "loader", seconds, slow=True)
    print_ceiling(f"the loader, {name}", local)
    for storage, figures in [("local", local), ("2 ms a read", slow)]:
        rate, microseconds = figures["images_per_second"], 1e6 * figures["cpu_seconds_per_image"]
        print(f"  {storage}: {rate:,.0f} a second, {microseconds:.1f} CPU-microseconds each")
    print(f"  ratio: {slow['images_per_second'] / local['images_per_second']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="FERPlus, packed")
    parser.add_argument("photos", type=Path, help="a folder of ordinary JPEG photos")
    parser.add_argument("--seconds", type=int, default=4, help="how long to run each bench")
    parser.add_argument("--photos-a-tar", type=int, default=80)
    arguments = parser.parse_args()
    photos = sorted(path.resolve() for path in arguments.photos.glob("*.jpg"))
    if not photos:
        sys.exit(f"{arguments.photos} has no .jpg files.")
    print(f"Cores: {len(os.sched_getaffinity(0))}")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        make_inputs(photos, work, arguments.photos_a_tar)
        compare_parts(work)
        for inputs in ["folders", "tars"]:
            print_ceiling(f"label, from {inputs}", bench(work / inputs, "label", 2 * arguments.seconds))
        compare_loaders("FERPlus", arguments.data, arguments.seconds)
        cpu_seconds("pack", work / "folders", "--out", work / "large", "--valid", 0)
        compare_loaders("256-pixel photos", work / "large", arguments.seconds)


if __name__ == "__main__":
    main()
