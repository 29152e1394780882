"""`mcpsidecar serve` on loopback, and a small client of it."""

import http.client
import json
import re
from dataclasses import dataclass
from pathlib import Path

import cluster
from harness import docker, json_lines

TOKEN = "token-of-the-tests"
# Older E2B SDKs take only keys of this form.
ALICE, BOB = "e2b_" + "a1" * 20, "e2b_" + "b2" * 20
TENANTS = [{"name": "alice", "token": ALICE}, {"name": "bob", "token": BOB}]


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        assert self.status < 300, self.body
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, json.loads(self.body)["error"]["code"]


@dataclass
class Server:
    process: object
    port: int
    audit_log: Path
    token: str = TOKEN
    said_at_start: str = ""

    @classmethod
    def start(cls, project, *flags, audit_log=None, port=0, **settings):
        audit_log = audit_log or project.path / f"audit-{len(project.started)}.jsonl"
        environment = (
            {"MCP_AUTH_TOKEN": TOKEN, "POOL_SIZE": "0"} | (cluster.server_settings() if cluster.HOME else {}) | settings
        )
        process = project.start("serve", "--port", port, "--audit-log", audit_log, *flags, env=environment)
        lines = ""
        while not (port := re.search(r"serving at https?://.*:(\d+)", lines)):
            line = process.stderr.readline()
            assert line, lines
            lines += line
        return cls(process, int(port[1]), audit_log, said_at_start=lines)

    @classmethod
    def with_config(cls, project, config, *flags, **settings):
        """On a cluster, the template `data` is the operator's."""
        if cluster.HOME:
            config.setdefault("sandbox", {}).setdefault("templates", {})["data"] = {
                "base": "data:test",
                "writable": ["/workspace"],
            }
        project.write("serve.json", json.dumps(config))
        return cls.start(project, "--config", "serve.json", *flags, **settings)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def e2b_variables(self):
        return {"E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url, "E2B_API_KEY": self.token}

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}

    def open(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=900)
        connection.request(
            method, path, json.dumps(body) if isinstance(body, dict) else body, self.headers | (headers or {})
        )
        return connection.getresponse()

    def request(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Reply(response.status, response.headers, response.read())

    def tool(self, name, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        headers = {"Content-Type": "application/json", "MCP-Protocol-Version": "2025-11-25"}
        return self.request("POST", "/mcp", message, headers).json()

    def session(self, **terms):
        return Session(self, self.request("POST", "/sessions", terms).json())

    def audit(self, event=None):
        return [entry for entry in json_lines(self.audit_log) if event in (None, entry["event"])]

    def metric(self, name):
        found = re.search(rf"^mcpsidecar_{re.escape(name)} (\S+)$", self.request("GET", "/metrics").body.decode(), re.M)
        return float(found[1]) if found else 0

    def leftovers(self):
        """Its containers and networks. It must have started a session."""
        label = "mcpsidecar.run=" + self.audit("session_start")[0]["container_name"].split("-")[1]
        if cluster.HOME:
            return [pod for pod in cluster.pods("-l", label) if "deletionTimestamp" not in pod["metadata"]]
        label = "label=" + label
        return docker("ps", "-aq", "--filter", label).split() + docker("network", "ls", "-q", "--filter", label).split()

    def stop(self):
        self.process.terminate()
        err = self.process.communicate(timeout=180)[1]
        assert self.process.returncode == 0, err
        assert not self.audit("session_start") or self.leftovers() == []


@dataclass
class Session:
    server: Server
    described: dict

    @property
    def path(self):
        return "/sessions/" + self.described["id"]

    def request(self, method, path="", *arguments, **options):
        return self.server.request(method, self.path + path, *arguments, **options)

    def run(self, command, **more):
        return self.request("POST", "/exec", {"command": command, **more}).json()

    def cell(self, code, **more):
        return self.request("POST", "/interpreter", {"code": code, **more}).json()

    def start(self, command, **more):
        """Returns the path of a command in the background."""
        return "/commands/" + self.request("POST", "/commands", {"command": command, **more}).json()["id"]

    def kill(self):
        """From outside, as an operator would."""
        name = self.request("GET").json()["container_name"]
        cluster.kubectl("delete", "pod", name, "--wait=false") if cluster.HOME else docker("kill", name)

    def output(self, command, **more):
        result = self.run(command, **more)
        assert (result["outcome"], result["exit_code"]) == ("exited", 0), result
        return result["stdout"]

    def python(self, code):
        return json.loads(self.output(["python", "-c", code]))
