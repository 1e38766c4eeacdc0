"""Downloads, from servers that the tests run on the loopback address."""

import hashlib
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from model_probe import output, refusal

CONTENT = b"weights" * 10000


class Handler(BaseHTTPRequestHandler):
    """What it does depends on the file's name."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        name = self.path.rsplit("/", 1)[1]
        if name == "stalled":
            self.server.done.wait(30)
            return
        self.send_response({"absent": 404, "moved": 302}.get(name, 200))
        self.send_header("Location", self.server.elsewhere)
        self.send_header("Content-Length", len(CONTENT) + (name == "cut"))
        self.end_headers()
        self.wfile.write(CONTENT)

    def log_message(self, *args):
        pass


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.elsewhere = f"http://127.0.0.1:{server.server_port}", ""
    server.requests, server.done = [], threading.Event()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.done.set()
    server.shutdown()
    server.server_close()


hub = pytest.fixture(serve, name="hub")
storage = pytest.fixture(serve, name="storage")


@pytest.fixture
def env(hub, tmp_path):
    return {"HF_ENDPOINT": hub.url + "/", "HF_HOME": str(tmp_path), "no_proxy": "*"}


def test_a_file_is_downloaded_once(hub, env, tmp_path):
    path = Path(output("hub", "me/net", "a.bin", hashlib.sha256(CONTENT).hexdigest(), **env))
    assert path.read_bytes() == CONTENT and path.is_relative_to(tmp_path / "hub")
    assert output("hub", "me/net", "a.bin", **env) == str(path)
    assert output("hub", "me/net", "a.bin", **env, HF_HUB_OFFLINE="1") == str(path)
    assert "HF_HUB_OFFLINE" in refusal("hub", "me/net", "b.bin", **env, HF_HUB_OFFLINE="true")
    assert hub.requests == [("/me/net/resolve/main/a.bin", None)]


def test_what_huggingface_hub_cached_is_used(hub, env, tmp_path):
    repo = tmp_path / "other/models--me--net"
    for name, text in {"refs/main": "abc123", "snapshots/abc123/a.bin": "theirs"}.items():
        (repo / name).parent.mkdir(parents=True)
        (repo / name).write_text(text)
    assert Path(output("hub", "me/net", "a.bin", **env, HF_HUB_CACHE=str(repo.parent))).read_text() == "theirs"
    assert hub.requests == []


def test_the_token_goes_to_the_hub_alone(hub, storage, env):
    hub.elsewhere = storage.url + "/blob"
    assert Path(output("hub", "me/net", "moved", **env, HF_TOKEN="made-up")).read_bytes() == CONTENT
    assert hub.requests == [("/me/net/resolve/main/moved", "Bearer made-up")]
    assert storage.requests == [("/blob", None)]


def test_a_certificate_is_trusted_only_once_it_is_named(hub, env, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([Path(sys.prefix, "bin/openssl"), *request, "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub.get_request = lambda: (context.wrap_socket(hub.socket.accept()[0], server_side=True), None)
    env |= {"HF_ENDPOINT": hub.url.replace("http", "https"), "SSL_CERT_FILE": "", "CURL_CA_BUNDLE": ""}
    assert "certificate" in refusal("hub", "me/net", "a.bin", **env)
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        assert Path(output("hub", "me/net", name, **env | {name: str(certificate)})).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["absent"], "404"),
        (["cut"], "cannot download"),
        (["stalled"], "too slow"),
        (["a.bin", "0" * 64], "SHA-256"),
        (["../a.bin"], "not a file on the Hugging Face hub"),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(env, tmp_path, args, cause):
    assert cause in refusal("hub", "me/net", *args, **env, HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
