"""The sidecar on its own, on loopback."""

import http.client
import json
import re
from dataclasses import dataclass
from pathlib import Path

from harness import json_lines

MODERN = "2026-07-28"
HANDSHAKE = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
RESOURCE = "mcp-sidecar://instructions/answer-format.md"
# Nothing listens here.
DEAD_UPSTREAM = "http://127.0.0.1:1/api/mcp"


def message(method, revision, **params):
    if revision == MODERN:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@dataclass
class Sidecar:
    process: object
    port: int
    audit_log: Path
    err: str

    @classmethod
    def start(cls, project, *flags, upstream=DEAD_UPSTREAM, env=None, **options):
        audit_log = project.path / "audit.jsonl"
        environment = {"MICROSOFT_LEARN_MCP_URL": upstream, "MCP_SIDECAR_AUDIT_LOG_PATH": str(audit_log)} | (env or {})
        process = project.start("sidecar", "--port", 0, *flags, env=environment, **options)
        lines = ""
        while not (port := re.search(r"serving MCP at http://.*:(\d+)/mcp", lines)):
            line = process.stderr.readline()
            assert line, lines
            lines += line
        return cls(process, int(port[1]), audit_log, lines)

    def stop(self):
        """Returns all that it wrote to stderr."""
        self.process.terminate()
        self.err += self.process.communicate(timeout=120)[1]
        assert self.process.returncode == 0, self.err
        return self.err

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/mcp"

    def audit(self):
        return json_lines(self.audit_log)

    def post(self, body, headers=None, method="POST", path="/mcp"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        text = body if isinstance(body, str) else json.dumps(body)
        connection.request(method, path, text, {"Content-Type": "application/json"} | (headers or {}))
        response = connection.getresponse()
        content = response.read()
        connection.close()
        return response.status, json.loads(content) if content.startswith((b"{", b"[")) else content

    def request(self, method, revision=MODERN, headers=None, **params):
        standard = {"MCP-Protocol-Version": revision}
        if revision == MODERN:
            standard |= {"Mcp-Method": method, "Mcp-Name": params.get("name", params.get("uri", ""))}
        return self.post(message(method, revision, **params), standard | (headers or {}))

    def search(self, query, revision=MODERN):
        return self.request("tools/call", revision, name="microsoft_docs_search", arguments={"query": query})[1]
