"""Makes what the benchmarks read, once, from FERPlus and a folder of ordinary photos."""

import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

BUILD = Path(__file__).resolve().parents[1] / "build"
PROGRAM = BUILD / "bin/swaflow"


def make_inputs(ferplus: Path, photos: Path, work: Path) -> None:
    if (work / "done").exists():
        return
    subprocess.run([PROGRAM, "pack", ferplus, "--out", work / "data", "--quiet"], check=True)
    short = ["--recipe", "paper", "--max-steps", "4", "--batch-size", "8", "--device", "cpu", "--quiet"]
    subprocess.run([PROGRAM, "train", work / "data", "--out", work / "run", *short], check=True)
    for name in ["large", "one", "small/a", "small/b"]:
        (work / name).mkdir(parents=True, exist_ok=True)
    sources = sorted(path for path in photos.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    for number, path in enumerate(sources):
        photo = Image.open(path).convert("RGB")
        size = (4000, 3000) if photo.width >= photo.height else (3000, 4000)
        # A camera's noise makes its files several times slower to decode than a smooth enlargement.
        noise = np.random.default_rng(number).integers(-5, 6, (*size[::-1], 1), np.int16)
        large = (np.asarray(ImageOps.fit(photo, size)) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(large).save(work / f"large/{number:03}.jpg", quality=92)
        ImageOps.fit(photo, (500, 500)).save(work / f"{number}.jpg", quality=90)
    for number in range(10_000):
        link = work / "small" / "ab"[number < 500] / f"{number:05}.jpg"
        link.unlink(missing_ok=True)
        link.hardlink_to(work / f"{number % len(sources)}.jpg")
    face = Image.open(min(ferplus.glob("FER2013Valid/*.png")))
    ImageOps.expand(face.resize((240, 240)), (280, 180), 128).save(work / "one/face.jpg")
    (work / "done").touch()
