"""s3:// as input and output, against a real server."""

import io
import itertools
import json
import shutil
import signal
import threading

import pandas as pd
import pytest
from buckets import (
    FAST,
    ODD_NAMES,
    Gate,
    finishes_upload,
    hashes,
    local_rows,
    rows_in,
    run_through_restart,
    sends_part,
    start,
    write_photos,
)
from labelling import assert_same_rows, encoded
from packing import archive, picture, rows, write
from program import ROOT, call, pattern, refusal, swaflow, swaflow_json
from reviewing import Server as Review
from servers import KEY, SECRET, s3_error, wait_until

TRAIN = ["--recipe", "fast", "--epochs", 2, "--batch-size", 8, "--threads", 1, "--precision", "fp32"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), [f"{number:02}.png" for number in range(60)])


@pytest.fixture(scope="module")
def expected(photos):
    return local_rows(photos)


def test_a_large_bucket_is_labelled_as_its_folder_though_the_server_restarts(bucket, tmp_path):
    folder = write_photos(tmp_path / "in", [f"many/{n:04}.png" for n in range(1010)] + ODD_NAMES)
    write_photos(folder, [f"people/{n}/face.png" for n in range(40)])
    (folder / "empty.png").touch()
    (folder / "notes.txt").write_text("no image")
    for kind in ["tar", "zip"]:
        (folder / f"more.{kind}").write_bytes(archive([f"{n}.png" for n in range(30)], kind))
    source = bucket.upload(folder, "in")
    bucket.put("in/marked/", b"")
    bucket.put("input.png", b"not below in/")

    line = ["label", source, "--out", bucket / "faces.csv", "--report", bucket / "faces.html", *FAST]
    run_through_restart(bucket, lambda request: request.key.endswith("0500.png"), *line)

    assert_same_rows(rows_in(bucket.get("faces.csv"), source), local_rows(folder))
    assert sum("a b+c.png" in request for request in bucket.requests) == 1
    assert sum("prefix=in/" in request for request in bucket.requests) < 40
    for key in bucket.names("faces"):
        assert not any(text.encode() in bucket.get(key) for text in [KEY, SECRET, str(bucket.cache)])
    assert not list(bucket.cache.rglob("faces.*"))


def test_a_second_run_labels_only_what_has_changed(bucket, photos):
    line = ["label", bucket.upload(photos, "in"), "--out", bucket / "in/out/faces.csv", *FAST]
    line += ["--crops", bucket / "in/crops"]
    swaflow(*line, env=bucket.environment)
    bucket.put("in/07.png", encoded(pattern(2, 777)))
    done = swaflow(*line, env=bucket.environment | {"SWAFLOW_CACHE": str(bucket.cache / "other machine")})
    assert f"Resuming {bucket / 'in/out/faces.csv'}, which has 60 images" in done.stderr
    assert "07.png" in done.stderr and bucket / "in/out/faces.kept-1.csv" in done.stderr
    rows = pd.read_csv(io.BytesIO(bucket.get("in/out/faces.csv")))
    assert len(rows) == 60 and bucket.get("in/out/faces.kept-1.csv")
    assert all(bucket.get(crop.removeprefix(bucket / "")) for crop in rows.crop)


@pytest.mark.parametrize("loses_machine", [False, True])
@pytest.mark.parametrize("moment", ["part", "first file", "second file", "record"])
def test_a_kill_during_an_upload_loses_nothing(bucket, photos, expected, moment, loses_machine):
    source = bucket / "in"
    line = ["label", source, "--out", bucket / "faces.csv", *FAST]
    for photo in sorted(photos.iterdir())[:20]:
        bucket.put(f"in/{photo.name}", photo.read_bytes())
    swaflow(*line, env=bucket.environment)
    bucket.upload(photos, "in")
    bucket.put("in/03.png", encoded(pattern(0, 3)) + b"rewrites the label file")

    removals = itertools.count()
    moments = {
        "part": lambda request: sends_part(request) and request.key.endswith(".csv"),
        "first file": lambda request: finishes_upload(request) and request.key.endswith(".journal"),
        "second file": lambda request: finishes_upload(request) and request.key.endswith("faces.csv"),
        "record": lambda request: request.command == "DELETE" and next(removals) > 0,
    }
    gate = Gate(bucket, moments[moment])
    process = start(bucket, *line)
    gate.wait()
    process.kill()
    process.communicate()
    assert moment != "part" or bucket.unfinished_uploads("faces.csv")
    gate.open(s3_error(500, "InternalError"))
    if loses_machine:
        shutil.rmtree(bucket.cache)

    swaflow(*line, env=bucket.environment)
    rows = rows_in(bucket.get("faces.csv"), source)
    assert_same_rows(rows.sort_values("path"), expected)
    assert not [key for key in bucket.names() if key.endswith(".partial")]
    assert loses_machine or not bucket.unfinished_uploads("faces.csv")


def test_a_stored_commit_record_is_completed(bucket, photos):
    bucket.put("faces.csv.commit.partial", (ROOT / "tests/fixtures/commit-record-1.json").read_bytes())
    bucket.put("faces.csv.json", b"the record removes this")
    swaflow("label", photos / "00.png", "--out", bucket / "faces.csv", *FAST, env=bucket.environment)
    assert bucket.names() == ["faces.csv", "faces.csv.journal", "faces.csv.json"]


def test_rows_reach_the_bucket_during_the_run_and_another_writer_stops_it(bucket, photos):
    gate = Gate(bucket, lambda request: request.key.endswith("59.png"))
    process = start(bucket, "label", bucket.upload(photos, "in"), "--out", bucket / "faces.csv", *FAST)
    wait_until(lambda: b"00.png" in (bucket.get("faces.csv") or b""))
    # The file is replaced between two commits.
    uploads = Gate(bucket, lambda request: "uploads" in request.parameters)
    gate.open()
    uploads.wait()
    bucket.put("faces.csv", b"someone's work")
    uploads.open()
    errors = process.communicate(timeout=900)[1]
    assert process.returncode == 1 and "someone else" in errors
    assert bucket.get("faces.csv") == b"someone's work"


def test_ctrl_c_ends_the_retries_and_the_same_command_resumes(bucket, photos, expected):
    line = ["label", bucket.upload(photos, "in"), "--out", bucket / "faces.csv", *FAST]
    bucket.environment["SWAFLOW_RETRY_SECONDS"] = "100000"
    bucket.intercept = lambda request: s3_error(503, "SlowDown") if request.key.endswith("40.png") else None
    process = start(bucket, *line)
    wait_until(lambda: sum("40.png" in request for request in bucket.requests) > 3)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 130, errors

    assert "SlowDown" in refusal(1, *line, env=bucket.environment | {"SWAFLOW_RETRY_SECONDS": "0.2"})
    bucket.intercept = lambda request: None
    swaflow(*line, env=bucket.environment)
    assert_same_rows(rows_in(bucket.get("faces.csv"), bucket / "in"), expected)


def test_expired_credentials_are_read_again(bucket, photos, expected, tmp_path):
    credentials = tmp_path / "credentials"
    credentials.write_text("[default]\naws_access_key_id = old\naws_secret_access_key = old\n")
    del bucket.environment["AWS_ACCESS_KEY_ID"], bucket.environment["AWS_SECRET_ACCESS_KEY"]
    served, renewal = itertools.count(), threading.Lock()

    def expire(request):
        if "Credential=old/" not in request.headers.get("Authorization", ""):
            return None
        if next(served) < 20:
            ranged = {"Range": request.headers["Range"]} if "Range" in request.headers else {}
            return bucket.minio.request("GET", request.key, request.parameters, more_headers=ranged)
        with renewal:
            (tmp_path / "new").write_text(f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
            (tmp_path / "new").replace(credentials)
        return s3_error(400, "ExpiredToken")

    source = bucket.upload(photos, "in")
    bucket.intercept = expire
    done = swaflow("label", source, *FAST, env=bucket.environment | {"AWS_SHARED_CREDENTIALS_FILE": str(credentials)})
    assert next(served) > 20
    assert_same_rows(rows_in(done.stdout.encode(), source), expected)


def test_label_parts_merge_in_the_bucket_though_the_server_restarts(bucket, photos, expected):
    source = bucket.upload(photos, "in")
    for rank in range(2):
        launcher = {"RANK": str(rank), "WORLD_SIZE": "2"}
        swaflow("label", source, "--part", "auto", "--out", bucket / "f.csv", *FAST, env=bucket.environment | launcher)
    line = ["merge", bucket / "f.part-*", "--out", bucket / "f.csv"]
    said = run_through_restart(bucket, sends_part, *line)
    assert f"Rows in {bucket / 'f.csv'}." in said
    assert_same_rows(rows_in(bucket.get("f.csv"), source), expected)
    assert not list(bucket.cache.rglob("f.*"))


def test_review_fetches_photos_only_from_a_bucket_that_is_named(bucket, photos, tmp_path):
    options = {"env": bucket.environment, "cwd": tmp_path}
    swaflow("label", bucket.upload(photos, "in"), "--out", bucket / "faces.csv", *FAST, **options)
    (tmp_path / "faces.csv").write_bytes(bucket.get("faces.csv"))

    def fetches_photos(*args):
        bucket.requests.clear()
        with Review(*args, "--out", "corrected.csv", **options) as review:
            assert len(review.faces()) == 60
        return any(".png" in request for request in bucket.requests)

    assert not fetches_photos("faces.csv")
    assert fetches_photos("faces.csv", "--root", bucket / "")
    assert fetches_photos(bucket / "faces.csv")


def test_pack_and_merge_give_the_shards_of_a_folder(bucket, images, data):
    options = {"env": bucket.environment}
    source = bucket.upload(images, "images")
    swaflow("pack", source, "--out", bucket / "data", **options)
    assert hashes(bucket / "data", **options) == hashes(data)
    for part in range(2):
        swaflow("pack", source, "--part", f"{part}/2", "--out", bucket / f"data.{part}", **options)
    swaflow("merge", bucket / "data.[01]", "--out", bucket / "merged", **options)
    assert hashes(bucket / "merged", **options) == hashes(data)

    assert "--overwrite" in refusal(1, "pack", source + "/train", "--out", bucket / "data", **options)
    swaflow("pack", source + "/train", "--valid", "none", "--out", bucket / "data", "--overwrite", **options)
    assert bucket.names("data/") == ["data/train/shard-000000.h5"]


def test_a_large_bucket_is_packed_and_merged_as_its_folder_though_the_server_restarts(bucket, tmp_path):
    names = [f"happy/{n:04}.png" for n in range(1010)] + [f"sad/{name}" for name in ODD_NAMES]
    source = bucket.upload(write(names, tmp_path / "in"), "in")
    swaflow("pack", tmp_path / "in", "--out", tmp_path / "local")
    wanted = hashes(tmp_path / "local")
    assert len(rows(tmp_path / "local")) == len(names)

    moments = [lambda request: "continuation-token" in request.parameters, lambda request: "0500.png" in request.key]
    for part, moment in enumerate(moments):
        run_through_restart(bucket, moment, "pack", source, "--part", f"{part}/2", "--out", bucket / f"data.{part}")
    for out, moment in [("first", lambda request: "data.1/train/" in request.key), ("second", finishes_upload)]:
        run_through_restart(bucket, moment, "merge", bucket / "data.?", "--out", bucket / out)
        assert hashes(bucket / out, env=bucket.environment) == wanted
        assert swaflow_json("inspect", bucket / f"{out}/train", "--verify", env=bucket.environment)["verified"]


@pytest.mark.parametrize("source", ["labels.csv", "", "classes.zip", "labels.csv --root images"])
def test_pack_draws_the_same_splits_from_each_layout(bucket, tmp_path, source):
    folder = tmp_path / "set"
    (folder / "images").mkdir(parents=True)
    names = {f"{n} é.png": ["happy", "sad"][n % 2] for n in range(40)}
    for seed, name in enumerate(names):
        picture(seed // 2 * 2 if seed < 8 else seed).save(folder / "images" / name)
    (folder / "labels.csv").write_text("path,label\n" + "".join(f"{name},{label}\n" for name, label in names.items()))
    if source == "classes.zip":
        (folder / source).write_bytes(archive([f"{label}/{name}" for name, label in names.items()], "zip"))
    for root, out in [(folder, "local"), (bucket.upload(folder, "set"), "remote")]:
        words = [word if word == "--root" else f"{root}/{word}" for word in source.split(" ")]
        swaflow("pack", *words, "--valid", 0.25, "--out", tmp_path / out, env=bucket.environment)
    assert hashes(tmp_path / "remote") == hashes(tmp_path / "local")


def test_training_in_a_bucket_gives_the_local_model(bucket, data, tmp_path):
    options = {"env": bucket.environment}
    swaflow("train", data, "--out", tmp_path / "run", *TRAIN)
    line = ["train", bucket.upload(data, "data"), "--out", bucket / "run", *TRAIN]
    swaflow(*line, "--max-steps", 8, **options)
    shutil.rmtree(bucket.cache)
    run_through_restart(bucket, lambda request: "/train/shard" in request.key, *line)
    for name in ["model.safetensors", "metrics.jsonl", "settings.json"]:
        assert bucket.get(f"run/{name}") == (tmp_path / "run" / name).read_bytes()

    local = swaflow_json("eval", data / "test", "--model", tmp_path / "run")
    remote = swaflow_json("eval", bucket / "data/test", "--model", bucket / "run", **options)
    assert json.dumps(remote).replace(bucket / "run", str(tmp_path / "run")) == json.dumps(local)
    assert swaflow_json("inspect", bucket / "run", **options) == swaflow_json("inspect", tmp_path / "run")
    swaflow("export", bucket / "run", "--out", bucket / "model.onnx", **options)
    assert bucket.get("model.onnx")


@pytest.fixture(scope="module")
def large_split(tmp_path_factory):
    """Five shards of about a megabyte."""
    root = tmp_path_factory.mktemp("large")
    (root / "images").mkdir()
    for seed in range(75):
        picture(seed, 256).save(root / f"images/{seed}.bmp")
    swaflow("pack", root / "images", "--out", root, "--valid", "none", "--set", "write_shards.shard_megabytes=1")
    return root / "train"


def test_the_shard_cache_is_bounded_and_checked(bucket, large_split, data):
    def copies():
        return sorted((bucket.cache / "shards").glob("*.h5"))

    def read(split, until):
        """Single images are held back, so that the downloads end first."""

        def is_image(request):
            first, last = map(int, request.headers.get("Range", "=0-0").split("=")[1].split("-"))
            return last - first + 1 in (256 * 256, 32 * 32)

        bucket.intercept = lambda request: wait_until(until) if is_image(request) else None
        assert swaflow_json("inspect", split, "--verify", env=bucket.environment)["verified"]

    split = bucket.upload(large_split, "large")
    bucket.environment["SWAFLOW_CACHE_GB"] = "0.0015"
    read(split, until=copies)
    (copy,) = copies()
    whole = copy.read_bytes()
    (name,) = [shard.name for shard in large_split.glob("*.h5") if shard.read_bytes() == whole]

    damaged = bytearray(whole)
    damaged[len(whole) // 2] ^= 1
    copy.write_bytes(damaged)
    read(bucket / f"large/{name}", until=copy.exists)
    assert copy.read_bytes() == whole

    bucket.environment["SWAFLOW_CACHE_GB"] = str((len(whole) + 1000) / 1e9)
    read(bucket.upload(data / "train", "small"), until=lambda: copies() not in ([], [copy]))
    assert not copy.exists()

    bucket.intercept = lambda request: None
    bucket.put(f"large/{name}", bytes(damaged))
    assert bucket / f"large/{name}" in refusal(1, "inspect", split, "--verify", env=bucket.environment)


def test_mistakes_get_clear_errors_and_nothing_is_lost(bucket, photos, tmp_path):
    def error(status, *args, **changes):
        message = refusal(status, "label", *args, *FAST, env=bucket.environment | changes, cwd=tmp_path)
        assert SECRET not in message and str(bucket.cache) not in message
        return message

    photo = photos / "00.png"
    bucket.put("mine.csv", b"someone's work")
    assert f"{bucket / 'mine.csv'} exists" in error(1, photo, "--out", bucket / "mine.csv")
    assert "No such file" in error(1, bucket / "nothing")
    assert "no such bucket" in error(1, "s3://absent/photos")
    assert "credentials" in error(1, bucket / "mine.csv", AWS_SECRET_ACCESS_KEY="wrong")
    assert "AWS_ACCESS_KEY_ID" in error(2, f"s3://{KEY}:{SECRET}@{bucket.name}/photos")
    assert "whole bucket" in error(2, photo, "--crops", bucket / "")
    assert "hold the input" in error(2, bucket / "a/photos", "--crops", bucket / "a")
    assert "cannot be written" in error(2, photo, "--out", f"{bucket.url}/faces.csv")
    bucket.intercept = lambda request: s3_error(403, "AccessDenied") if request.command == "PUT" else None
    assert "cannot write" in error(1, photo, "--out", bucket / "faces.csv")
    assert call("demo", "--out", bucket / "demo", env=bucket.environment, cwd=tmp_path).returncode == 1
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]

    bucket.intercept = lambda request: None
    swaflow("label", photo, "--out", bucket / "mine.csv", "--overwrite", *FAST, env=bucket.environment)
    assert bucket.get("mine.kept-1.csv") == b"someone's work"
