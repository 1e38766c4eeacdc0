"""Runs the program built from probe.cpp."""

import csv
import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

BUILD = Path(os.environ.get("SWAFLOW_BUILD", Path(__file__).parents[2] / "build"))
DATA = Path(os.environ.get("SWAFLOW_DATA", ""))
needs_data = pytest.mark.skipif("SWAFLOW_DATA" not in os.environ, reason="SWAFLOW_DATA is not set")


def probe(*args, cwd=None, **env):
    command = [BUILD / "bin/datasets_probe", *args]
    return subprocess.run(command, capture_output=True, cwd=cwd, env=os.environ | env, timeout=300)


def output(*args, **options):
    done = probe(*args, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def rows(*args, **options):
    return list(csv.reader(io.StringIO(output(*args, **options).decode(), newline="")))


def decode(*paths):
    """For each file, its pages: an array each, or a status and a message."""
    stream = io.BytesIO(output("decode", *paths))
    files = [[] for _ in paths]
    for pages in files:
        while line := stream.readline().decode().strip():
            if line.startswith("ok "):
                shape = [int(word) for word in line.split()[1:]]
                pages.append(np.frombuffer(stream.read(np.prod(shape)), np.uint8).reshape(shape))
            else:
                pages.append(line)
    return files


def picture(width=48, height=32):
    """Smooth, and unlike any of its turns or mirror images."""
    corners = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8)
    return Image.merge("RGBA", [band.resize((width, height)) for band in Image.fromarray(corners).split()])


def encoded(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()
