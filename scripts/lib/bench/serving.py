"""`serve` on loopback, and a client of it."""

import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Any

from measure import BINARY


class Client:
    def __init__(self, port: int, server_pid: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.server_pid = server_pid

    def another(self) -> "Client":
        return Client(self.connection.port, self.server_pid)

    def open(self, method: str, path: str, body: bytes | Iterable[bytes] | None = None) -> http.client.HTTPResponse:
        self.connection.request(method, path, body)
        response = self.connection.getresponse()
        assert response.status < 300, response.read()
        return response

    def post(self, path: str, **fields: object) -> dict[str, Any]:
        return json.load(self.open("POST", path, json.dumps(fields).encode()))

    def create(self, **terms: object) -> dict[str, Any]:
        return self.post("/sessions", labels={"for": "bench"}, **terms)

    def echo(self, session: str, words: str = "hi") -> None:
        result = self.post(f"/sessions/{session}/exec", command=["echo", words])
        assert (result["stdout"], result["outcome"]) == (words + "\n", "exited"), result

    def first_output(self, **terms: object) -> str:
        session = self.create(**terms)["id"]
        self.echo(session)
        return session

    def await_pool(self, size: int = 2) -> None:
        while f"mcpsidecar_pool_ready {size}".encode() not in self.open("GET", "/metrics").read():
            time.sleep(0.2)
        time.sleep(1)

    def settle(self, pool_size: int = 2) -> None:
        """Ends every session, and waits for the pool."""
        # The server closes a connection that has been idle for two minutes.
        self.connection.close()
        self.open("DELETE", "/sessions?label=for=bench").read()
        self.await_pool(pool_size)


@contextmanager
def serving(**settings: str) -> Generator[Client]:
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "serve", "--port=0", "--env-file=/dev/null", f"--audit-log={folder}/audit.jsonl"]
        environment = os.environ | {"XDG_STATE_HOME": folder} | settings
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
            try:
                assert server.stderr
                port = next(int(line.rsplit(":")[-1]) for line in server.stderr if "serving at" in line)
                yield Client(port, server.pid)
            finally:
                server.terminate()
                server.communicate()
