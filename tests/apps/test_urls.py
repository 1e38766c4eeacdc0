"""http(s) inputs, their secrets, and which servers are contacted."""

import base64
import collections
import io
import socket

import pandas as pd
import pytest
from buckets import FAST
from labelling import assert_same_rows, encoded
from packing import archive, picture
from packing import rows as packed_rows
from program import call, refusal, swaflow, swaflow_json
from servers import Server, environment_without_aws, serve_folder


@pytest.fixture
def options(tmp_path):
    return {"env": environment_without_aws() | {"SWAFLOW_CACHE": str(tmp_path / "cache")}}


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    for seed in range(8):
        picture(seed).save(folder / f"{seed}.png")
    return folder


@pytest.fixture
def stranger(site):
    """A server that the user has not named."""
    with Server(serve_folder(site)) as server:
        yield server
    assert server.requests == []


def label(*args, **options):
    return pd.read_csv(io.StringIO(swaflow("label", *args, *FAST, **options).stdout))


@pytest.mark.parametrize("kind", ["ranges", "whole files", "no length"])
def test_files_and_archives_are_read_from_any_web_server(site, options, kind):
    members = {f"{seed}.bmp": encoded(picture(seed, 200), "BMP") for seed in range(12)}
    (site / "more.zip").write_bytes(archive(members, "zip"))
    (site / "more.tar").write_bytes(archive(members, "tar"))
    (site / "a photo é.png").write_bytes(encoded(picture(20)))
    (site / "empty.png").touch()
    names = ["0.png", "more.zip", "more.tar", "a photo é.png", "empty.png"]
    files = serve_folder(site, ranges=kind == "ranges")

    def answer(request):
        status, headers, body = files(request)
        return status, headers | ({"Content-Length": None} if kind == "no length" else {}), body

    with Server(answer) as server:
        rows = label(*[f"{server.url}/{name}" for name in names], **options)
    assert_same_rows(rows.assign(path=rows.path.str.removeprefix(f"{server.url}/")), label(*names, cwd=site))


def test_a_list_survives_passing_faults_and_gives_rows_for_lasting_ones(site, options, stranger, tmp_path):
    files, attempts = serve_folder(site), collections.Counter()

    def answer(request):
        attempts[request.key] += 1
        status, headers, body = files(request)
        first_answers = {
            "/1.png": (503, {}, b""),
            "/2.png": (429, {"Retry-After": "1"}, b""),
            "/3.png": (status, headers | {"Content-Length": len(body)}, body[:10]),
            "/4.png": None,
        }
        answers = {
            "/forbidden.png": (403, {}, b""),
            "/moved.png": (302, {"Location": "/0.png"}, b""),
            "/elsewhere.png": (302, {"Location": f"{stranger.url}/0.png?token=SECRET"}, b""),
        }
        return (answers | (first_answers if attempts[request.key] == 1 else {})).get(
            request.key, (status, headers, body)
        )

    with Server(answer) as server, socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        names = ["0", "1", "2", "3", "4", "moved", "missing", "forbidden", "elsewhere"]
        urls = [f"{server.url}/{name}.png" for name in names]
        urls.append(f"http://127.0.0.1:{not_listening.getsockname()[1]}/0.png")
        (tmp_path / "list.txt").write_text("\r\n".join(urls))
        rows = label("--list", tmp_path / "list.txt", **options)
    assert list(rows.path) == urls
    assert list(rows.status) == ["ok"] * 6 + ["unreadable"] * 4
    assert "HTTP 403" in rows.error[7] and stranger.url in rows.error[8] and "SECRET" not in rows.error[8]


def test_no_query_or_password_is_written_anywhere(site, options, tmp_path):
    files = serve_folder(site)

    def answer(request):
        if request.key == "/photo" and request.parameters["token"] == "SECRET":
            request.key = f"/{request.parameters['id']}.png"
        elif request.headers["Authorization"] != "Basic " + base64.b64encode(b"me:SECRET").decode():
            return 401, {}, b""
        return files(request)

    out = tmp_path / "out"
    with Server(answer) as server:
        lines = [f"{server.url}/photo?id={number}&token=SECRET" for number in [1, 2, 99]]
        lines += [f' "{server.url}/photo?id=3&token=SECRET" ', f"4,{server.url}/photo?id=4&token=SECRET"]
        (tmp_path / "list.txt").write_text("\n".join(lines))
        line = ["label", f"http://me:SECRET@{server.host}/0.png", "--list", tmp_path / "list.txt", *FAST]
        line += ["--out", out / "a.csv", "--report", out / "a.html", "--crops", out, "--trace", out / "trace.json"]
        printed = swaflow(*line, **options).stderr + swaflow("graph", "show", *line, **options).stdout
        printed += refusal(1, "label", f"{server.url}/missing.png?token=SECRET", **options)
    assert list(pd.read_csv(out / "a.csv").status) == ["ok", "ok", "ok", "unreadable", "ok", "unreadable"]
    written = [str(file).encode() + file.read_bytes() for file in out.rglob("*") if file.is_file()]
    assert not any(b"SECRET" in text for text in [printed.encode(), *written])


def test_a_url_that_always_fails_gets_a_row_unless_its_whole_server_does(site, options):
    files = serve_folder(site)
    options["env"]["SWAFLOW_RETRY_SECONDS"] = "40"
    with Server(lambda request: files(request) if request.key == "/0.png" else (500, {}, b"")) as server:
        rows = label(f"{server.url}/0.png", "-", input=f"{server.url}/1.png", **options)
    assert list(rows.status) == ["ok", "unreadable"] and "HTTP 500" in rows.error[1]

    answers = [files, files]
    options["env"]["SWAFLOW_RETRY_SECONDS"] = "1"
    with Server(lambda request: answers.pop()(request) if answers else (500, {}, b"")) as server:
        line = ["label", f"{server.url}/0.png", "-", *FAST]
        assert "Once the server answers" in refusal(1, *line, input=f"{server.url}/1.png", **options)


def test_an_endless_reply_is_cut_off_at_the_limit(site, options):
    files = serve_folder(site)

    def answer(request):
        if request.key != "/camera":
            return files(request)
        request.reply(200, {"Content-Length": None}, b"")
        while True:
            request.wfile.write(bytes(1 << 16))

    with Server(answer) as server:
        urls = f"{server.url}/camera\n{server.url}/0.png"
        assert list(label("-", "--set", "walk.max_megabytes=5", input=urls, **options).status) == ["too_large", "ok"]


def test_urls_that_differ_only_in_their_queries_are_different_photos(site, options, tmp_path):
    files = serve_folder(site)

    def answer(request):
        request.key = f"/{next(iter(request.parameters.values()), '')}.png"
        return files(request)

    names = [f"photo?{name}={n}" for n, name in enumerate(["si", "si", "sig", "sig", "expires", "expires", "id", "id"])]
    with Server(answer) as server:
        rows = label(*[f"{server.url}/{name}" for name in names], **options)
        table = write_table(tmp_path / "labels.csv", [f"{name}&token=SECRET" for name in names])
        swaflow("pack", table, "--root", server.url, "--valid", "none", "--out", tmp_path / "data", **options)
    assert_same_rows(rows, label(site), ignore=["path"])
    packed = {row["name"]: row["pixels"] for row in packed_rows(tmp_path / "data")}
    assert list(packed.values()) == [picture(seed).tobytes() for seed in range(8)] and "SECRET" not in str(list(packed))


@pytest.mark.parametrize("query", ["Expires=1&Signature=a&Key-Pair-Id=k", "sv=1&se=2&sr=b&sp=r&sig=a"])
def test_a_signature_leaves_no_mark_in_a_name(site, options, query):
    with Server(serve_folder(site)) as server:
        assert list(label(f"{server.url}/0.png?{query}", **options).path) == [f"{server.url}/0.png"]


def test_each_url_has_its_own_password_whatever_that_holds(site, options):
    files, users = serve_folder(site), ["a:SECRET", "b:S/SECRET", "c:S?SECRET", "d@lab:S@SECRET", "e:S#SECRET"]

    def answer(request):
        is_own = base64.b64decode(request.headers["Authorization"].split()[1]).decode() == users[int(request.key[1])]
        return files(request) if is_own else (401, {}, b"")

    with Server(answer) as server:
        rows = label(*[f"http://{user}@{server.host}/{n}.png" for n, user in enumerate(users)], **options)
    assert list(rows.path) == [f"{server.url}/{n}.png" for n in range(5)] and set(rows.status) == {"ok"}


def test_no_mistake_prints_a_secret(site, options, tmp_path):
    with Server(serve_folder(site)) as server:
        url = f"http://me:SECRET@{server.host}/0.png?sig=SECRET"
        (tmp_path / "headless.csv").write_text(f"{url},happy\n")
        write_table(tmp_path / "missing.csv", ["missing.png?sig=SECRET"])
        (site / "list.txt").write_text("/0.png?sig=SECRET")
        lines = [[url], ["label", f" {url}"], ["label", "--list", f"{server.url}/list.txt", *FAST]]
        lines += [["pack", name, "--root", server.url, "--out", "data"] for name in ["headless.csv", "missing.csv"]]
        lines.append(["graph", "show", "label", site, "--set", f"walk.list={url}"])
        for line in lines:
            done = call(*line, cwd=tmp_path, **options)
            assert ".png" in done.stdout + done.stderr and "SECRET" not in done.stdout + done.stderr


def test_signed_urls_resume_under_new_signatures(bucket, site, tmp_path):
    bucket.upload(site, "in")
    for count in [3, 5]:
        urls = "\n".join(bucket.signed_url(f"in/{number}.png") for number in range(count))
        swaflow("label", "-", "--out", tmp_path / "a.csv", *FAST, input=urls, env=bucket.environment)
    rows = pd.read_csv(tmp_path / "a.csv")
    assert list(rows.path) == [f"{bucket.url}/{bucket.name}/in/{number}.png" for number in range(5)]
    assert set(rows.status) == {"ok"}


@pytest.mark.parametrize("line_end", ["\r", " \r\n\t \r\n"])
def test_a_list_is_read_as_people_save_it(bucket, site, tmp_path, line_end):
    urls = [bucket.upload(site, "in") + "/0.png", bucket.signed_url("in/1.png"), bucket / "in/2.png"]
    (tmp_path / "list.txt").write_text(line_end.join([*urls, ""]))
    rows = label("--list", tmp_path / "list.txt", env=bucket.environment)
    assert list(rows.path) == [url.split("?")[0] for url in urls] and set(rows.status) == {"ok"}


def test_a_remote_list_leads_only_to_its_own_server(site, options, stranger):
    with Server(serve_folder(site)) as server:
        (site / "list.txt").write_text(f"0.png\n{server.url}/1.png\n")
        assert list(label("--list", f"{server.url}/list.txt", **options).status) == ["ok", "ok"]
        for line in [f"{stranger.url}/0.png", site / "0.png"]:
            (site / "list.txt").write_text(str(line))
            assert "not on its own server" in refusal(1, "label", "--list", f"{server.url}/list.txt", *FAST, **options)


def write_table(file, paths):
    file.write_text("path,label\n" + "".join(f"{path},{['happy', 'sad'][n % 2]}\n" for n, path in enumerate(paths)))
    return file


def test_a_tables_urls_are_fetched_only_from_the_server_that_is_named(site, options, stranger, tmp_path):
    def pack(*args):
        return ["pack", *args, "--out", tmp_path / "data", "--valid", "none", "--overwrite"]

    def packed():
        return swaflow_json("inspect", tmp_path / "data/train")

    table = write_table(tmp_path / "labels.csv", [f"{stranger.url}/{n}.png?sig=SECRET" for n in range(4)])
    message = refusal(1, *pack(table), **options)
    assert f"--root {stranger.url}/" in message and "SECRET" not in message
    with Server(serve_folder(site)) as server:
        assert "--root" in refusal(1, *pack(table, "--root", server.url), **options)
        write_table(table, [f"{server.url}/{n}.png?sig=SECRET" for n in [0, 1, 2, 3, 99]])
        swaflow(*pack(table, "--root", server.url), **options)
        assert packed()["statuses"] == {"ok": 4, "unreadable": 1}
        assert b"SECRET" not in (tmp_path / "data/train/shard-000000.h5").read_bytes()

        swaflow(*pack(write_table(site / "labels.csv", [f"{n}.png" for n in range(8)])))
        local = packed()["hash"]
        swaflow(*pack(f"{server.url}/labels.csv"), **options)
        assert packed()["hash"] == local
        write_table(site / "labels.csv", [site / f"{n}.png" for n in range(8)])
        assert "there is no file" in refusal(1, *pack(f"{server.url}/labels.csv"), **options)


def test_an_s3_servers_redirect_is_not_followed(bucket, stranger):
    bucket.intercept = lambda request: (307, {"Location": f"{stranger.url}/0.png"}, b"")
    assert "Redirects are not followed" in refusal(1, "label", bucket / "0.png", *FAST, env=bucket.environment)


def test_a_bucket_in_another_region_is_found(bucket, site):
    def require_region(request):
        if "/us-east-1/" not in request.headers["Authorization"]:
            return 301, {"x-amz-bucket-region": "us-east-1"}, b""

    bucket.intercept = require_region
    rows = label(bucket.upload(site, "in"), env=bucket.environment | {"AWS_REGION": "eu-west-1"})
    assert list(rows.status) == ["ok"] * 8
