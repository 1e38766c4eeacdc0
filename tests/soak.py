"""Trains on two ranks and labels, all at once, and fails unless memory and file handles stay flat.

./run python tests/soak.py --minutes 30
"""

import argparse
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from statistics import median

from PIL import Image
from program import BUILD, PROGRAM, TINY, class_folders, swaflow

SAMPLES = 360
# A process may grow by this share between the second and the last quarter of the run. The first is its warm-up.
MOST_GROWTH = 0.02


def sample(pid):
    """Resident memory in MB, and open file descriptors.

    Pages of files are left out: the kernel drops those of the libraries as it likes, which would hide a leak.
    """
    resident, of_files = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
    return (resident - of_files) * os.sysconf("SC_PAGE_SIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def quarters(samples):
    """For each: the median memory, and the fewest descriptors, since files that are being read come and go."""
    size = len(samples) // 4
    parts = [samples[i * size : (i + 1) * size] for i in range(4)]
    return [(median(memory for memory, _ in part), min(files for _, files in part)) for part in parts]


def growth(samples):
    """What was not flat."""
    _, (memory, files), _, (last_memory, last_files) = quarters(samples)
    return ["memory"] * (last_memory > memory * (1 + MOST_GROWTH)) + ["file handles"] * (last_files > files)


def make_photos(folder):
    """From 0.01 to 12 megapixels, in five formats, with and without faces, in archives, and broken."""
    folder.mkdir()
    kinds = itertools.cycle(["jpg", "png", "jpg", "webp", "jpg", "tif", "gif"])
    for source in sorted((BUILD / "share/swaflow/photos").iterdir()):
        for side in [100, 500, 1200]:
            Image.open(source).resize((side, side * 3 // 4)).save(folder / f"{source.stem}-{side}.{next(kinds)}")
    face = Image.open(BUILD / "share/swaflow/photos/astronaut.png")
    face.resize((4000, 3000)).save(folder / "large.jpg")
    face.rotate(90).save(folder / "pages.tif", save_all=True, append_images=[face.reduce(2)])
    members = sorted(folder.glob("*-500.*"))
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        for member in members:
            zipped.write(member, member.name)
    with tarfile.open(folder / "b.tar.gz", "w:gz") as tar:
        for member in [*members, folder / "a.zip"]:
            tar.add(member, member.name)
    for name in ["large.jpg", "a.zip", "b.tar.gz", members[0].name]:
        whole = (folder / name).read_bytes()
        (folder / f"cut-{name}").write_bytes(whole[: len(whole) // 2])
    (folder / "text.jpg").write_text("no picture")
    (folder / "empty.png").touch()
    (folder / "dangling.jpg").symlink_to("nowhere")


def feed(pipe):
    """The same folder again and again, each time under a new name."""
    with contextlib.suppress(BrokenPipeError), pipe:
        for number in itertools.count():
            Path(f"rounds/{number}").symlink_to("../photos")
            pipe.write(f"rounds/{number}\n".encode())


def ranks_of(torchrun):
    for _ in range(600):
        lists = Path(f"/proc/{torchrun.pid}/task").glob("*/children")
        children = [int(pid) for listed in lists for pid in listed.read_text().split()]
        ranks = [pid for pid in children if Path(f"/proc/{pid}/exe").resolve() == PROGRAM.resolve()]
        if len(ranks) == 2:
            return ranks
        time.sleep(0.2)
    sys.exit(f"torchrun started no ranks:\n{Path('train.log').read_text()}")


@contextlib.contextmanager
def started(name, *command, **options):
    with open(f"{name}.log", "w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def work_done():
    """Rows written, and epochs finished."""
    return [
        path.read_bytes().count(b"\n") if path.exists() else 0 for path in map(Path, ["f.csv", "run/metrics.jsonl"])
    ]


def soak(minutes):
    make_photos(Path("photos"))
    Path("rounds").mkdir()
    swaflow("pack", class_folders(Path("faces"), 100), "--out", "data")
    swaflow("train", "data", "--out", "model", "--max-steps", 40, *TINY)
    label = ["label", "-", "--out", "f.csv", "--report", "f.html", "--model", "model", "--detector", "yunet"]
    train = ["train", "data", "--out", "run", "--epochs", 10000, "--checkpoint-every", 10, *TINY]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    with (
        started("label", PROGRAM, *label, "--threads", 1, stdin=subprocess.PIPE, bufsize=0) as labeller,
        started("train", *torchrun, "--nproc-per-node", 2, "--no-python", PROGRAM, *train) as trainer,
    ):
        threading.Thread(target=feed, args=[labeller.stdin], daemon=True).start()
        pids = dict(zip(["label", "train, rank 0", "train, rank 1"], [labeller.pid, *ranks_of(trainer)], strict=True))
        samples, done = {name: [] for name in pids}, []
        for number in range(1, SAMPLES + 1):
            time.sleep(minutes * 60 / SAMPLES)
            for name, process in [("label", labeller), ("train", trainer)]:
                if process.poll() is not None:
                    sys.exit(f"{name} ended early:\n{Path(f'{name}.log').read_text()[-2000:]}")
            for name, pid in pids.items():
                samples[name].append(sample(pid))
            if number % (SAMPLES // 12) == 0:
                done.append(work_done())
                now = "; ".join("{}: {:.0f} MB, {} files".format(name, *each[-1]) for name, each in samples.items())
                print(
                    f"{minutes * number / SAMPLES:5.1f} min: {done[-1][0]} rows, {done[-1][1]} epochs; {now}",
                    flush=True,
                )
    return samples, done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        samples, done = soak(minutes)
    print("\n| process | median MB, by quarter of the run | fewest open files |\n|---|---|---|")
    for name, each in samples.items():
        memory, files = zip(*quarters(each), strict=True)
        print(f"| {name} | {', '.join(f'{mb:.1f}' for mb in memory)} | {', '.join(map(str, files))} |")
    faults = [f"{name}: {what} grew" for name, each in samples.items() for what in growth(each)]
    if any(last <= before for before, last in zip(done[8], done[-1], strict=True)):
        faults.append("a job made no progress in the last quarter")
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
