"""Videos, Parquet files and models in buckets and at URLs, odd keys, and TLS."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from buckets import FAST, hashes, local_rows, rows_in, write_photos
from labelling import assert_same_rows
from packing import as_bytes, encoded, picture, rows
from photo_formats import image_table
from program import BUILD, refusal, swaflow
from servers import Bucket, Server, environment_without_aws, make_certificate, serve_folder, serve_keys
from videos import H264, rows_of, walking, write_video


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """One video of several clips, with its index at the end."""
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "a walk.mp4", walking(12) * 4, *H264, "-preset", "ultrafast")
    return folder


@pytest.fixture(scope="module")
def video_rows(videos):
    return rows_of("a walk.mp4", "--fps", 0.5, cwd=videos)


def test_a_video_in_a_bucket_gives_the_rows_and_shards_of_its_file(bucket, videos, video_rows, tmp_path):
    source = bucket.upload(videos, "in")
    line = ["label", source, "--fps", 0.5, "--out", bucket / "faces.csv", "--report", bucket / "faces.html"]
    swaflow(*line, "--model", "fast", "--precision", "fp32", env=bucket.environment)
    assert_same_rows(rows_in(bucket.get("faces.csv"), source), video_rows)
    for root, out in [(videos, "local"), (source, "remote")]:
        swaflow("pack", root, "--fps", 0.5, "--valid", "none", "--out", tmp_path / out, env=bucket.environment)
    assert hashes(tmp_path / "remote") == hashes(tmp_path / "local")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_video_at_a_url_gives_the_rows_of_its_file_and_is_sent_about_once(videos, video_rows, ranges):
    files, sent = serve_folder(videos, ranges), []

    def answer(request):
        status, headers, body = files(request)
        # A client that wants only the start of a file hangs up after that.
        sent.append(0 if request.headers["Range"].startswith("bytes=0-") else len(body))
        return status, headers | {"ETag": '"1"'}, body

    with Server(answer) as server:
        found = rows_of(f"{server.url}/a walk.mp4?X-Amz-Signature=1", "--fps", 0.5, env=environment_without_aws())
    assert_same_rows(found.assign(path=found.path.str.removeprefix(f"{server.url}/")), video_rows)
    assert sum(sent) < 2 * (videos / "a walk.mp4").stat().st_size


def test_parquet_is_read_from_a_bucket_and_written_and_merged_there(bucket, tmp_path):
    options = {"env": bucket.environment}
    for split, seeds in [("train", range(30)), ("test", range(30, 40))]:
        images = [encoded(picture(seed, 100), "BMP") for seed in seeds]
        image_table(tmp_path / f"in/{split}-0.parquet", images, ["sad", "happy"], label=[seed % 2 for seed in seeds])
    source = bucket.upload(tmp_path / "in", "in")
    for root, out in [(tmp_path / "in", "local"), (source, "remote")]:
        swaflow("pack", root, "--out", tmp_path / out, **options)
    assert hashes(tmp_path / "remote") == hashes(tmp_path / "local")

    swaflow("label", source, "--out", bucket / "whole.parquet", *FAST, **options)
    shutil.rmtree(bucket.cache)
    assert "40 images" in swaflow("label", source, "--out", bucket / "whole.parquet", *FAST, **options).stderr
    for part in range(2):
        swaflow("label", source, "--part", f"{part}/2", "--out", bucket / f"part{part}.parquet", *FAST, **options)
    swaflow("merge", bucket / "part*", "--out", bucket / "merged.parquet", **options)
    whole, merged = (pd.read_parquet(io.BytesIO(bucket.get(name))) for name in ["whole.parquet", "merged.parquet"])
    assert_same_rows(whole, merged)
    assert_same_rows(rows_in(whole.to_csv(index=False).encode(), source), local_rows(tmp_path / "in"))


def test_a_key_is_read_as_it_is_spelt_or_not_at_all(bucket):
    keys = ["a.png", "/a.png", "b///a.png", "b/a.png", "%2F+ .png", "a.png/a.png", "e\u0301.png", "\u00e9.png", "..png"]
    dotted = ["b/../a.png", "./a.png", "../../other/in/a.png"]
    widths = {key: 30 + number for number, key in enumerate(keys + dotted)}
    objects = {f"in/{key}": encoded(picture(0, width)) for key, width in widths.items()}
    bucket.intercept = serve_keys(objects | {"in": b"", "in/": b"", "in/b/": b""})
    found = rows_in(swaflow("label", bucket / "in", *FAST, env=bucket.environment).stdout.encode(), bucket / "in")
    found = found.set_index("path")
    assert len(found) == len(widths) and list(found.width[keys]) == [widths[key] for key in keys]
    assert set(found.status[dotted]) == {"unsupported"}


def test_no_name_in_a_bucket_leads_to_a_local_file(bucket, tmp_path):
    write_photos(tmp_path, ["private.png"])
    (tmp_path / "labels.csv").write_text("path,label\n0.png,private\n1.png,secret\n")
    table = {
        f"{tmp_path}/labels.csv": "path,label\n0.png,happy\n1.png,sad\n",
        f"{tmp_path}/0.png": 0,
        f"{tmp_path}/1.png": 1,
    }
    bucket.intercept = serve_keys(as_bytes({f"in/{name}": content for name, content in table.items()}))
    swaflow("pack", bucket / "in", "--valid", "none", "--out", tmp_path / "out", env=bucket.environment)
    assert [row["label"] for row in rows(tmp_path / "out")] == ["happiness", "sadness"]


def test_a_model_is_downloaded_again_if_its_server_tells_no_version(tmp_path):
    model = tmp_path / "site/model.safetensors"
    model.parent.mkdir()
    content = (BUILD / "share/swaflow/models/fast.safetensors").read_bytes()
    options = {"env": environment_without_aws() | {"SWAFLOW_CACHE": str(tmp_path / "cache")}}
    with Server(serve_folder(model.parent)) as server:
        model.write_bytes(bytes(len(content)))
        refusal(1, "inspect", f"{server.url}/{model.name}", **options)
        model.write_bytes(content)
        swaflow("inspect", f"{server.url}/{model.name}", **options)


@pytest.fixture(params=["as installed", "as in the wheel"])
def libcurl(request, tmp_path):
    """The wheel's libcurl has lost the path of its own certificates."""
    if request.param == "as installed":
        return {}
    if not Path("/etc/ssl/certs/ca-certificates.crt").exists():
        pytest.skip("Debian's ca-certificates is not installed")
    prefix = Path((BUILD / ".environment").read_text().split()[0])
    library = (prefix / "lib/libcurl.so.4").read_bytes()
    (tmp_path / "libcurl.so.4").write_bytes(
        library.replace(bytes(prefix), b"/dev/null".ljust(len(bytes(prefix)), b"/"))
    )
    return {"LD_PRELOAD": str(tmp_path / "libcurl.so.4")}


@pytest.mark.parametrize("scheme", ["https", "s3"])
def test_a_server_is_used_over_tls_only_if_its_certificate_is_trusted(minio, tmp_path, libcurl, scheme):
    certificate = make_certificate(tmp_path / "server.pem")
    with Bucket(minio, tmp_path / "cache", certificate) as bucket:
        bucket.put("0.png", encoded(picture(0)))
        line = ["label", bucket / "0.png" if scheme == "s3" else bucket.signed_url("0.png"), *FAST]
        environment = bucket.environment | libcurl | {"SSL_CERT_FILE": ""}
        message = refusal(1, *line, env=environment)
        assert "certificate is not trusted" in message and "SSL_CERT_FILE" in message and "X-Amz" not in message
        other = make_certificate(tmp_path / "other.pem")
        assert "not trusted" in refusal(1, *line, env=environment | {"SSL_CERT_FILE": str(other)})
        assert "absent.pem" in refusal(1, *line, env=environment | {"SSL_CERT_FILE": "absent.pem"})
        assert not bucket.requests

        trust = {"AWS_CA_BUNDLE": str(certificate)} | ({"SSL_CERT_FILE": str(certificate)} if scheme == "https" else {})
        swaflow(*line, "--out", bucket / "faces.csv", env=environment | trust)
        assert list(pd.read_csv(io.BytesIO(bucket.get("faces.csv"))).status) == ["ok"]
