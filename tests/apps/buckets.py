"""What the tests of buckets and URLs share."""

import io
import subprocess
import threading

import pandas as pd
from labelling import encoded
from program import PROGRAM, pattern, swaflow, swaflow_json
from servers import wait_until

FAST = ["--model", "fast", "--detector", "none", "--threads", 1]
ODD_NAMES = ["a b+c.png", "100%25 ?#&=.png", "é/日本語.png", 'it\'s "x",y.png', "line\nbreak.png", "back\\slash.png"]
# A bucket sorts these folders otherwise than a walk does.
ODD_NAMES += ["a/1.png", "a.b/1.png", "a-c/d/1.png", "no extension", "UPPER.PNG"]


def write_photos(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(pattern(seed % 3, seed)))
    return folder


def rows_in(content, root):
    rows = pd.read_csv(io.BytesIO(content))
    assert rows.path.str.startswith(f"{root}/").all()
    return rows.assign(path=rows.path.str.removeprefix(f"{root}/"))


def local_rows(folder):
    return rows_in(swaflow("label", folder, *FAST).stdout.encode(), folder)


def start(bucket, *args):
    return subprocess.Popen([PROGRAM, *map(str, args)], env=bucket.environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    errors = process.communicate(timeout=900)[1]
    assert process.returncode == 0, errors
    return errors


def hashes(data, **options):
    return {split: about["hash"] for split, about in swaflow_json("inspect", data, **options).items()}


def begins_upload(request):
    return request.command == "POST" and "uploads" in request.parameters


def sends_part(request):
    return "partNumber" in request.parameters


def finishes_upload(request):
    return request.command == "POST" and "uploadId" in request.parameters


class Gate:
    """Holds the requests that `matches` chooses, until it is opened."""

    def __init__(self, bucket, matches):
        self.matches, self.reached, self.opened = matches, threading.Event(), threading.Event()
        self.answer, self.held = None, []
        bucket.intercept = self

    def __call__(self, request):
        if self.opened.is_set() or not self.matches(request):
            return None
        self.held.append(request.line)
        self.reached.set()
        self.opened.wait(900)
        return self.answer

    def wait(self):
        assert self.reached.wait(300)

    def open(self, answer=None):
        self.answer = answer
        self.opened.set()


def run_through_restart(bucket, matches, *args):
    """Kills the server under the first request that `matches` chooses, and starts it once that has been repeated."""
    gate = Gate(bucket, matches)
    process = start(bucket, *args)
    wait_until(lambda: gate.held or process.poll() is not None)
    assert gate.held, process.communicate()[1]
    bucket.minio.kill()
    try:
        attempts = bucket.requests.count(gate.held[0])
        gate.open()
        wait_until(lambda: bucket.requests.count(gate.held[0]) > attempts)
    finally:
        bucket.minio.start()
    return finish(process)
