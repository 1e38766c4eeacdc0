"""Runs `swaflow review`, and asks it what its page would."""

import http.client
import json
import subprocess
from urllib.parse import urlencode, urlsplit

from program import PROGRAM


class Server:
    """A running `swaflow review`. Leaving the `with` block kills it."""

    def __init__(self, *args, program=PROGRAM, **options):
        command = [program, "review", *map(str, args)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.communicate()[1]
        parts = urlsplit(self.address)
        self.port, self.home = parts.port, parts.path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def request(self, path, body=None, headers=None):
        """The status and the content. `path` is sent as it is."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        headers = {"Content-Type": "application/json"} | (headers or {})
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.status, content

    def content(self, path, body=None):
        status, content = self.request(self.home + path, body)
        assert status == 200, content
        return content

    def get(self, route, **query):
        return json.loads(self.content(f"{route}?{urlencode(query)}"))

    def post(self, route, **body):
        return json.loads(self.content(route, body))

    def faces(self, **query):
        return self.get("faces", **{"count": 500} | query)["faces"]
