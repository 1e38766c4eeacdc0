"""Small inputs for the Python package, and Python processes that import it."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import swaflow
from program import BUILD

ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILD / "python")}
PLUGIN = BUILD / "lib/libtest_nodes.so"
# Public-domain photos from scikit-image, which the build copies for the demo.
PHOTOS = BUILD / "share/swaflow/photos"
PREAMBLE = f"""\
import itertools, os, sys, threading, time
import numpy as np
import swaflow
from swaflow import nodes as n
PHOTO = {str(PHOTOS / "astronaut.png")!r}
IMAGE = np.zeros((8, 8, 3), np.uint8)
"""


def numbered(count, **options):
    """A source whose images have their numbers as labels."""
    return swaflow.source([(np.full((4, 4), number % 256, np.uint8), number) for number in range(count)], **options)


def contents(batches):
    return [(batch.images.tobytes(), batch.labels.tolist(), batch.names) for batch in batches]


def start(code, **options):
    line = [sys.executable, "-u", "-c", PREAMBLE + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, text=True, env=ENVIRONMENT, **pipes, **options)


def finish(process):
    """What it has still to print, and its errors."""
    try:
        return process.communicate(timeout=900)
    finally:
        process.kill()


def python(code, **options):
    """What the code prints. It must succeed, with nothing on standard error."""
    process = start(code, **options)
    printed, errors = finish(process)
    assert (process.returncode, errors) == (0, ""), f"status {process.returncode}: {errors}"
    return printed
