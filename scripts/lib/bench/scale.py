"""Times whole commands at one size and at ten times that. Each figure is the median of three."""

import http.server
import json
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from measure import BINARY, call, median_seconds

CALLS = """
import http.client, json, sys
connection = http.client.HTTPConnection("mcp-sidecar", 8000)
for method, params in [(sys.argv[1], {"name": "t0", "arguments": {}})] * int(sys.argv[2]):
    connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
assert method != "tools/list" or len(reply["result"]["tools"]) == int(sys.argv[3])
"""


class Tools(http.server.BaseHTTPRequestHandler):
    """A stand-in MCP server, with as many tools as its path says."""

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tools = [{"name": f"t{n}", "inputSchema": {"type": "object"}} for n in range(int(self.path[1:]))]
        result: dict[str, object] = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": tools}
        self.send_response(200 if "id" in asked else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": asked.get("id"), "result": result}).encode())


def seconds_of(folder: Path, spec: str, *arguments: str) -> float:
    (folder / "sandbox_spec.toml").write_text(spec)
    return median_seconds(lambda: call(BINARY, *arguments, folder=folder), 3)


def main(folder: Path, port: int) -> None:
    def domains(count: int) -> str:
        return f'capabilities = ["network"]\nallowed_domains = {json.dumps([f"h{n}.d{n % 97}.test" for n in range(count)])}'

    def server(count: int, exposed: str) -> str:
        return f'[[mcp.servers]]\nname = "many"\nurl = "http://127.0.0.1:{port}/{count}"\nprotocol = "handshake"\ntools = ["{exposed}"]'

    def python(*words: object) -> list[str]:
        return ["run", "--", "python", "-c", *map(str, words)]

    files = "import sys\nfor n in range(int(sys.argv[1])): open(f'/sandbox-output/{n}', 'w').write('x')"
    works: dict[str, tuple[int, Callable[[int], float]]] = {
        "domains, check": (1000, lambda n: seconds_of(folder, domains(n), "check")),
        "domains, run": (1000, lambda n: seconds_of(folder, domains(n), "run", "--", "true")),
        "tools, run and list": (1000, lambda n: seconds_of(folder, server(n, "*"), *python(CALLS, "tools/list", 1, n))),
        # Each call is refused, so that the stand-in's own speed doesn't count. It makes two events.
        "events, run": (1000, lambda n: seconds_of(folder, server(1, "x*"), *python(CALLS, "tools/call", n // 2))),
        "output files, run": (1000, lambda n: seconds_of(folder, 'limits.output = "1g"', *python(files, n))),
    }
    for name, (size, work) in works.items():
        times: dict[str, list[float]] = {}
        for count in (size, 10 * size):
            times.setdefault(name, []).append(work(count))
            for verb in ("verify", "report") if name.startswith(("events", "output")) else ():
                times.setdefault(name.replace("run", verb), []).append(seconds_of(folder, "", "runs", verb))
        for label, (small, large) in times.items():
            print(
                f"{label:<22} {size:6}: {small * 1000:6.0f} ms {10 * size:7}: {large * 1000:6.0f} ms {large / small:5.1f} x"
            )


with tempfile.TemporaryDirectory() as temporary, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tools) as stand_in:
    threading.Thread(target=stand_in.serve_forever, daemon=True).start()
    main(Path(temporary), stand_in.server_port)
