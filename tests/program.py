"""Runs the swaflow program, and makes small data for it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("SWAFLOW_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin/swaflow"
DATA = Path(os.environ.get("SWAFLOW_DATA", ""))
needs_data = pytest.mark.skipif("SWAFLOW_DATA" not in os.environ, reason="SWAFLOW_DATA is not set")

CLASSES = ["neutral", "happiness", "surprise"]
# Options of `train` for a network that takes a step in a few hundredths of a second.
TINY = ["--backbone", "none", "--set", "input.size=64", "--set", "channels=16", "--batch-size", "8", "--threads", "1"]
# So that every machine trains nearly the same model.
TINY += ["--precision", "fp32"]


def call(*args, **options):
    """The finished process, whatever its status."""
    options = {"errors": "replace"} | options
    return subprocess.run([PROGRAM, *map(str, args)], capture_output=True, text=True, timeout=900, **options)


def swaflow(*args, **options):
    """The finished process, which must have succeeded."""
    done = call(*args, **options)
    assert done.returncode == 0, done.stderr
    return done


def swaflow_json(*args, **options):
    return json.loads(swaflow(*args, "--json", **options).stdout)


def refusal(status, *args, **options):
    """The error, which must be short and come with this exit status."""
    done = call(*args, **options)
    assert done.returncode == status, done.stderr
    message = done.stderr[done.stderr.index("swaflow: ") :]
    assert len(message.splitlines()) <= 2, message
    return message


def pattern(label, seed, side=32):
    """Noisy grey pixels, with a bright band whose height tells the class."""
    pixels = np.random.default_rng([label, seed]).integers(0, 100, (side, side), np.uint8)
    pixels[label * side // 4 : (label + 1) * side // 4] += 150
    return Image.fromarray(pixels)


def class_folders(root, count, classes=CLASSES, first_seed=0):
    for name in classes:
        (root / name).mkdir(parents=True)
        for seed in range(first_seed, first_seed + count):
            pattern(CLASSES.index(name), seed).save(root / name / f"{seed}.png")
    return root
