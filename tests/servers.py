"""S3 and web servers on 127.0.0.1."""

import contextlib
import hashlib
import hmac
import http.client
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.etree import ElementTree

KEY, SECRET, REGION = "test-access-key", "test-secret-key", "us-east-1"


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def environment_without_aws():
    """Nothing in it can lead a request away from this machine."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("AWS_") and not k.lower().endswith("_proxy")}
    files = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return kept | files | {"AWS_EC2_METADATA_DISABLED": "true"}


def encoded_query(parameters):
    return "&".join(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in sorted(parameters.items()))


def signature(method, path, parameters, headers, date):
    """AWS Signature Version 4, without the body."""
    names = sorted(headers)
    lines = "".join(f"{name}:{headers[name]}\n" for name in names)
    request = "\n".join([method, path, encoded_query(parameters), lines, ";".join(names), "UNSIGNED-PAYLOAD"])
    scope = [date[:8], REGION, "s3", "aws4_request"]
    text = "\n".join(["AWS4-HMAC-SHA256", date, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{SECRET}".encode()
    for part in [*scope, text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def credential_now():
    date = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return date, f"{KEY}/{date[:8]}/{REGION}/s3/aws4_request"


class Minio:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.host = f"127.0.0.1:{free.getsockname()[1]}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        offline = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(self.folder)}
        line = [Path(sys.executable).with_name("minio"), "server", "--quiet", "--address", self.host]
        self.process = subprocess.Popen(
            [*line, self.folder / "objects"],
            env=environment_without_aws() | offline | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self.is_ready)

    def is_ready(self):
        assert self.process.poll() is None
        with contextlib.suppress(OSError):
            return self.request("GET", "/")[0] == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    def forward(self, method, target, headers, body):
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=300)) as connection:
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            return reply.status, dict(reply.getheaders()), reply.read()

    def request(self, method, path, parameters=None, body=b"", more_headers=None):
        date, credential = credential_now()
        headers = {"host": self.host, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": date}
        signed = signature(method, quote(path), parameters or {}, headers, date)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={credential},SignedHeaders={';'.join(headers)},Signature={signed}"
        )
        target = f"{quote(path)}?{encoded_query(parameters or {})}"
        return self.forward(method, target, headers | (more_headers or {}), body)


def make_certificate(file):
    """Writes a key and a self-signed certificate for 127.0.0.1 into one file."""
    line = [Path(sys.executable).with_name("openssl"), "req", "-x509", "-newkey", "ed25519", "-noenc", "-keyout", "-"]
    line += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    file.write_bytes(subprocess.run(line, capture_output=True, check=True).stdout)
    return file


class Server:
    """`answer(request)` gives the status, headers and body. With None, the connection is closed."""

    def __init__(self, answer, certificate=None):
        self.requests = requests = []

        class Request(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def respond(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.key = unquote(urlsplit(self.path).path)
                self.parameters = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
                self.line = f"{self.command} {unquote(self.path)}"
                requests.append(self.line)
                self.close_connection = True
                with contextlib.suppress(OSError, http.client.HTTPException):
                    if reply := answer(self):
                        self.reply(*reply)

            def reply(self, status, headers, body):
                headers = {"Content-Length": len(body)} | headers
                self.send_response_only(status)
                for name, value in headers.items():
                    if value is not None and name != "Transfer-Encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)
                self.close_connection = str(headers["Content-Length"]) != str(len(body))

            do_GET = do_PUT = do_POST = do_DELETE = respond

        class Listener(ThreadingHTTPServer):
            request_queue_size = 512

            def handle_error(self, *_):
                """A client that is killed leaves its connections broken."""
                if not isinstance(sys.exception(), OSError):
                    raise

        self.listener = Listener(("127.0.0.1", 0), Request)
        self.host = f"127.0.0.1:{self.listener.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self.listener.socket = tls.wrap_socket(self.listener.socket, True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown()
        self.listener.server_close()


def reply_with_range(request, content):
    if "Range" not in request.headers:
        return 200, {}, content
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    if first >= len(content):
        return 416, {}, b""
    part = content[first : last + 1]
    return 206, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}, part


def serve_folder(folder, ranges=True):
    def answer(request):
        file = folder / request.key.lstrip("/")
        if not file.is_file():
            return 404, {}, b"Not found"
        return reply_with_range(request, file.read_bytes()) if ranges else (200, {}, file.read_bytes())

    return answer


def s3_error(status, code):
    return status, {"Content-Type": "application/xml"}, f"<Error><Code>{code}</Code></Error>".encode()


def serve_keys(objects):
    """A bucket that can only be read, for the keys that Amazon allows and MinIO does not."""

    def answer(request):
        if "list-type" not in request.parameters:
            key = request.key.split("/", 2)[2]
            return reply_with_range(request, objects[key]) if key in objects else s3_error(404, "NoSuchKey")
        prefix, after = request.parameters.get("prefix", ""), request.parameters.get("start-after", "")
        entries = {}
        for key in sorted(key for key in objects if key.startswith(prefix) and key > after):
            folder = key[: key.find("/", len(prefix)) + 1] if "delimiter" in request.parameters else ""
            listed = f"<Contents><Key>{quote(key)}</Key><Size>{len(objects[key])}</Size></Contents>"
            entries[folder or key] = (
                f"<CommonPrefixes><Prefix>{quote(folder)}</Prefix></CommonPrefixes>" if folder else listed
            )
        return 200, {}, f"<Result><EncodingType>url</EncodingType>{''.join(entries.values())}</Result>".encode()

    return answer


class Bucket(Server):
    """swaflow reaches it through a proxy. `intercept(request)` may wait, or answer in the server's place."""

    def __init__(self, minio, cache, certificate=None):
        super().__init__(self.answer, certificate)
        self.minio, self.cache, self.name = minio, cache, f"b{uuid.uuid4().hex[:12]}"
        self.intercept = lambda request: None
        self.environment = environment_without_aws() | {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": self.url,
            "SWAFLOW_CACHE": str(cache),
        }
        assert minio.request("PUT", f"/{self.name}")[0] == 200

    def answer(self, request):
        return self.intercept(request) or self.forward(request)

    def forward(self, request):
        return self.minio.forward(request.command, request.path, dict(request.headers), request.body)

    def __truediv__(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        assert self.minio.request("PUT", f"/{self.name}/{key}", body=content)[0] == 200

    def get(self, key):
        status, _, content = self.minio.request("GET", f"/{self.name}/{key}")
        return content if status == 200 else None

    def list(self, element, **parameters):
        _, _, listing = self.minio.request("GET", f"/{self.name}", parameters)
        return [key.text for key in ElementTree.fromstring(listing).findall(f"{{*}}{element}/{{*}}Key")]

    def names(self, prefix=""):
        """The first thousand."""
        return self.list("Contents", prefix=prefix)

    def unfinished_uploads(self, key):
        return self.list("Upload", uploads="", prefix=key)

    def upload(self, folder, prefix):
        def put(file):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(put, [file for file in folder.rglob("*") if file.is_file()]))
        return self / prefix

    def signed_url(self, key):
        date, credential = credential_now()
        path = quote(f"/{self.name}/{key}")
        parameters = {
            "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
            "X-Amz-Credential": credential,
            "X-Amz-Date": date,
            "X-Amz-Expires": str(3600 + len(self.requests)),
            "X-Amz-SignedHeaders": "host",
        }
        parameters["X-Amz-Signature"] = signature("GET", path, parameters, {"host": self.host}, date)
        return f"{self.url}{path}?{encoded_query(parameters)}"
