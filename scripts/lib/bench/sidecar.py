"""The standalone sidecar, audit on, beside the Python SDK's server on the same constant tool. wrk makes the load."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import BINARY, PEER_PROGRAMS, megabytes

SDK_SERVER = [sys.executable, "-B", str(Path(__file__).with_name("constant_server.py"))]
TOOL = "get_html_element_name"
ROUNDS, SECONDS, CONNECTIONS = 5, 3, 8
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": dict[str, str](),
}
REVISIONS: dict[str, dict[str, object]] = {"2025-11-25": {}, "2026-07-28": {"_meta": META}}


@dataclass
class Server:
    pid: int
    url: str


@contextmanager
def serving(*command: str) -> Generator[Server]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            origins = (re.search(r"(?:serving MCP at|running on) (http://[\d.:]+)", line) for line in process.stderr)
            origin = next(found[1] for found in origins if found)
            # A full pipe would stop the server.
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Server(process.pid, origin + "/mcp")
        finally:
            process.kill()


def post(server: Server, message: dict[str, object], headers: dict[str, str]) -> tuple[bytes, str | None]:
    """The body, and any session id."""
    request = urllib.request.Request(server.url, json.dumps({"jsonrpc": "2.0"} | message).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read(), reply.headers["Mcp-Session-Id"]


def load(server: Server, revision: str, connections: int, folder: Path) -> tuple[float, float]:
    """Calls a second, and the median latency in milliseconds."""
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"MCP-Protocol-Version": revision, "Mcp-Method": "tools/call", "Mcp-Name": TOOL}
    if not REVISIONS[revision]:
        opening = {
            "protocolVersion": revision,
            "capabilities": dict[str, str](),
            "clientInfo": {"name": "wrk", "version": "1"},
        }
        if session := post(server, {"id": 0, "method": "initialize", "params": opening}, headers)[1]:
            headers["Mcp-Session-Id"] = session
        post(server, {"method": "notifications/initialized"}, headers)
    call: dict[str, object] = {
        "method": "tools/call",
        "params": {"name": TOOL, "arguments": dict[str, str]()} | REVISIONS[revision],
    }
    assert b'"<table>"' in post(server, call | {"id": 1}, headers)[0]
    script = folder / "call.lua"
    script.write_text(f"""local id = 1
        function request()
          id = id + 1
          return wrk.format("POST", nil, nil, '{{"jsonrpc": "2.0", "id": ' .. id .. [[, {json.dumps(call)[1:]}]])
        end
        function done(all, latency) print("result", all.requests / all.duration * 1e6, latency:percentile(50) / 1e3) end""")
    flags = [f"-H{name}: {value}" for name, value in headers.items()]
    report = subprocess.check_output(
        ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}", f"-s{script}", *flags, server.url], text=True
    )
    assert not re.search("Non-2xx|Socket errors", report), report
    rate, latency = report.split("result")[1].split()
    return float(rate), float(latency)


def medians(servers: list[Server], revision: str, connections: int, figure: int, folder: Path) -> list[float]:
    rounds = [[load(server, revision, connections, folder)[figure] for server in servers] for _ in range(ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def compare_proxies(gateway: Server, folder: Path, stack: ExitStack) -> None:
    """Each is in front of a sidecar. mcp-proxy has only the older revision."""
    upstream = [BINARY, "sidecar", "--transport=stdio", f"--audit-log={folder}/stdio.jsonl"]
    peer = stack.enter_context(serving(f"{PEER_PROGRAMS}/mcp-proxy", "--", *upstream))
    ours, theirs = medians([gateway, peer], "2025-11-25", CONNECTIONS, 0, folder)
    print(f"proxied calls a second       sidecar {ours:7.0f}   mcp-proxy {theirs:7.0f}   {ours / theirs:5.1f} x")


def main(folder: Path, stack: ExitStack) -> None:
    sidecar = stack.enter_context(serving(BINARY, "sidecar", "--port=0", f"--audit-log={folder}/direct.jsonl"))
    sdk = stack.enter_context(serving(*SDK_SERVER))
    tuned = stack.enter_context(serving(*SDK_SERVER, "tuned"))
    for revision in REVISIONS:
        ours, *others = medians([sidecar, sdk, tuned], revision, CONNECTIONS, 0, folder)
        for name, theirs in zip(("by default", "tuned"), others, strict=True):
            print(
                f"calls a second, {revision}   sidecar {ours:7.0f}   SDK {theirs:7.0f}   {ours / theirs:5.1f} x   SDK {name}"
            )
    ours, theirs = megabytes(sidecar.pid, "VmHWM"), megabytes(sdk.pid, "VmHWM")
    print(f"peak memory, MB              sidecar {ours:7.1f}   SDK {theirs:7.1f}   {ours / theirs:5.2f} x")

    for name, upstream in (("a sidecar", sidecar), ("the SDK's server", sdk)):
        spec = folder / "spec.toml"
        spec.write_text(f'[[mcp.servers]]\nname = "constant"\nurl = "{upstream.url}"\ntools = ["*"]')
        gateway = stack.enter_context(
            serving(BINARY, "sidecar", "--port=0", f"--spec={spec}", f"--audit-log={folder}/proxied.jsonl")
        )
        direct, proxied = medians([upstream, gateway], "2026-07-28", 1, 1, folder)
        print(f"median call to {name}, ms: direct {direct:.3f}, proxied {proxied:.3f}, added {proxied - direct:.3f}")
        if upstream is sidecar:
            compare_proxies(gateway, folder, stack)
    with (folder / "proxied.jsonl").open() as audit:
        # wrk hangs up on the call that is open when its time is up.
        assert all('"success":true' in line or "Cancelled" in line for line in audit)


with tempfile.TemporaryDirectory() as temporary, ExitStack() as servers:
    main(Path(temporary), servers)
