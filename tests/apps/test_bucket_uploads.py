"""Large uploads, uploads that are cut off, and two runs with one output."""

import io
import threading

import numpy as np
import pandas as pd
import pytest
from buckets import FAST, Gate, begins_upload, finish, finishes_upload, sends_part, start, write_photos
from PIL import Image
from program import swaflow
from servers import s3_error, wait_until


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), [f"{number:02}.png" for number in range(20)])


def test_a_large_file_is_sent_in_parts_and_one_that_fails_is_sent_again(bucket, tmp_path):
    (tmp_path / "in").mkdir()
    for seed in range(90):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (256, 256, 3), np.uint8)).save(
            tmp_path / f"in/{seed}.bmp"
        )
    answers = {"2": s3_error(500, "InternalError")}
    bucket.intercept = lambda request: answers.pop(request.parameters.get("partNumber"), None)
    for out in [tmp_path / "data", bucket / "data"]:
        swaflow("pack", tmp_path / "in", "--valid", "none", "--out", out, env=bucket.environment)
    assert not answers and any("partNumber=3" in request for request in bucket.requests)
    assert bucket.get("data/train/shard-000000.h5") == (tmp_path / "data/train/shard-000000.h5").read_bytes()


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_upload_whose_id_never_arrived_is_not_left_unfinished(bucket, photos, is_killed):
    line = ["label", photos, "--out", bucket / "faces.csv", *FAST]

    def begins(request):
        return begins_upload(request) and request.key.endswith("faces.csv") and bucket.forward(request)

    gate = Gate(bucket, begins)
    process = start(bucket, *line)
    gate.wait()
    assert bucket.unfinished_uploads("faces.csv")
    if is_killed:
        process.kill()
        process.communicate()
        process = start(bucket, *line)
    gate.open(s3_error(504, "GatewayTimeout"))
    finish(process)
    assert len(pd.read_csv(io.BytesIO(bucket.get("faces.csv")))) == 20
    assert not bucket.unfinished_uploads("faces.csv")


@pytest.mark.parametrize("is_late", [False, True])
def test_of_two_machines_that_commit_together_one_stops(bucket, photos, is_late):
    """Both have found the output unchanged. The second records its commit during the first one's, or after it."""
    arrived, turns = set(), {"0": threading.Event(), "1": threading.Event()}

    def hold_records(request):
        if request.command == "PUT" and b"faces.csv" in request.body and request.key.endswith(".commit.partial"):
            machine = request.headers["User-Agent"].split("app/")[1][0]
            arrived.add(machine)
            turns[machine].wait(900)
        if finishes_upload(request) and not is_late and not turns["1"].is_set():
            turns["1"].set()
            processes[1].wait(300)

    bucket.intercept = hold_records
    processes = []
    for machine in "01":
        bucket.environment |= {"SWAFLOW_CACHE": str(bucket.cache / machine), "AWS_SDK_UA_APP_ID": machine}
        processes.append(start(bucket, "label", photos / f"0{machine}.png", "--out", bucket / "faces.csv", *FAST))
        wait_until(lambda machine=machine: machine in arrived)
    turns["0"].set()
    finish(processes[0])
    turns["1"].set()
    errors = processes[1].communicate(timeout=900)[1]
    assert processes[1].returncode == 1 and "someone else" in errors
    assert list(pd.read_csv(io.BytesIO(bucket.get("faces.csv"))).path) == [str(photos / "00.png")]
    assert bucket.names() == ["faces.csv", "faces.csv.journal", "faces.csv.json"]
    assert not bucket.unfinished_uploads("faces.csv")


def test_a_commit_whose_record_was_stored_unanswered_goes_on(bucket, photos):
    lost = set()

    def lose_answer(request):
        if request.command == "PUT" and not sends_part(request) and request.body not in lost:
            lost.add(request.body)
            bucket.forward(request)
            return s3_error(504, "GatewayTimeout")

    bucket.intercept = lose_answer
    swaflow("label", photos, "--out", bucket / "faces.csv", *FAST, env=bucket.environment)
    assert len(lost) > 1 and bucket.names() == ["faces.csv", "faces.csv.journal", "faces.csv.json"]


@pytest.mark.parametrize("case", ["local rows", "a crop is added"])
def test_every_rows_crop_survives_a_kill_during_a_commit(bucket, photos, tmp_path, case):
    out = tmp_path / "faces.csv" if case == "local rows" else bucket / "faces.csv"
    line = ["label", bucket.upload(photos, "in"), "--out", out, "--crops", bucket / "crops", *FAST, "--batch-size", 1]
    commit = Gate(bucket, lambda request: finishes_upload(request) and "/crops/" in request.key)
    photo = Gate(bucket, lambda request: request.key.endswith("in/10.png"))
    bucket.intercept = lambda request: commit(request) or photo(request)
    process = start(bucket, *line)
    commit.wait()
    photo.open()
    wait_until(lambda: any(b"19.png" in rows.read_bytes() for rows in tmp_path.rglob("faces.csv")))
    wait_until(lambda: any(b'"finished": true' in about.read_bytes() for about in tmp_path.rglob("faces.csv.json")))
    process.kill()
    process.communicate()
    commit.open(s3_error(500, "InternalError"))
    if case == "a crop is added":
        bucket.put("crops/mine.png", b"someone's work")

    swaflow(*line, env=bucket.environment)
    rows = pd.read_csv(out if case == "local rows" else io.BytesIO(bucket.get("faces.csv")))
    assert len(rows) == 20 and all(bucket.get(crop.removeprefix(bucket / "")) for crop in rows.crop)


def test_rows_among_their_crops_are_no_part_of_that_output(bucket, photos):
    """Otherwise each upload of the rows would look like someone's change to the crops."""
    line = ["label", photos, "--out", bucket / "out/faces.csv", "--crops", bucket / "out", *FAST]
    swaflow(*line, env=bucket.environment)
    bucket.requests.clear()
    assert "which has 20 images" in swaflow(*line, env=bucket.environment).stderr
    assert sum(request.startswith("GET") and request.endswith("out/faces.csv") for request in bucket.requests) == 1
