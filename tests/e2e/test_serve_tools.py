"""Sessions as MCP tools: from `serve`, and in a run with `code_execution`."""

import json
import subprocess

import pytest
from harness import BINARY, FIXTURES, PYTHON
from server import Server

from gateway import validate

pytestmark = pytest.mark.docker


@pytest.mark.parametrize(("sdk", "mode", "transport"), [("1.x", "1.x", "stdio"), ("2.x", "auto", "http")])
def test_the_official_client_drives_every_tool(project, sdk, mode, transport):
    project.write("shared/one.txt", "one\n")
    (project.path / "shared/outward").symlink_to(project.write("target", "untouched"))
    server = Server.start(project, "--root", ".", MCP_AUTH_TOKEN="") if transport == "http" else None
    target = [f"http://127.0.0.1:{server.port}/mcp"] if server else [BINARY, "serve", "--transport", "stdio"]
    command = [PYTHON[sdk], "-B", FIXTURES / "use_sessions.py", mode, *target]
    seen = json.loads(subprocess.check_output(command, cwd=project.path, env=project.environment, timeout=900))

    def text(key):
        return seen[key]["content"][0]["text"]

    assert len(seen["tools"]) == 8
    assert [seen[key]["structuredContent"]["path"] for key in ("written", "old name", "file in", "folder in")] == [
        *("/app/notes/a.txt", "/app/b.txt", "/app/one.txt", "/app/shared")
    ]
    assert text("listed") == "$ find . ! -type d | sort\n./b.txt\n./notes/a.txt\n./one.txt\n./shared/one.txt\n"
    assert (text("failed"), seen["failed"]["isError"]) == (
        "$ cat one.txt\none\n\n$ exit 3\nCommand exited with code 3\n",
        True,
    )
    assert (project.path / "out/a.txt").read_text() == "é"
    assert seen["code"]["content"] == [
        {"type": "text", "text": "é\n"},
        {"type": "image", "mimeType": "image/png", "data": "iVBORw=="},
    ]
    assert [result["structuredContent"]["error"]["code"] for result in seen["refused"]] == [
        *("outside_roots", "path_traversal", "symlink", "path_conflict", "outside_roots", "bad_request")
    ]
    assert (project.path / "target").read_text() == "untouched"
    assert "$ sh -c 'cat one.txt'\none\n" in seen["logs"]
    assert [seen[key]["isError"] for key in ("stopped", "after", "one call")] == [False, True, True]
    assert text("one call") == "42\nCommand exited with code 124\ntimeout: it was killed after 2 s\n"
    if server:
        server.stop()


def test_over_http_there_are_no_roots_unless_stated(session):
    params = {
        "name": "copy_file",
        "arguments": {"container_id": session.described["id"], "local_src_file": "/etc/passwd"},
    }
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = session.server.request(
        "POST", "/mcp", message, {"Content-Type": "application/json", "MCP-Protocol-Version": "2025-11-25"}
    ).json()
    validate(reply, "2025-11-25", "Server", "tools/call")
    assert "has no roots" in reply["result"]["content"][0]["text"]


def test_code_execution_gives_a_workload_sibling_sandboxes(project):
    project.spec('capabilities = ["code_execution"]\n[code_execution]\nmax_sessions = 2')
    result = project.python("""
        text = lambda tool, **arguments: call_sidecar(tool, **arguments)["result"]["content"][0]["text"]
        code = text("run_code", code="import socket; print(6 * 7, socket.if_nameindex())")
        box = text("sandbox_initialize").removeprefix("container_id: ")
        show(code=code, shell=text("sandbox_exec", container_id=box, commands="id -u"), host=call_sidecar("copy_file", container_id=box, local_src_file="x")["error"]["code"])
    """)
    assert result.value() == {"code": "42 [(1, 'lo')]\n", "shell": "$ id -u\n10001\n", "host": -32602}
    calls = result.record.lines("mcp-sidecar-tool-calls.jsonl")
    assert [(call["tool"], call["success"]) for call in calls] == [
        ("run_code", True),
        ("sandbox_initialize", True),
        ("sandbox_exec", True),
        ("copy_file", False),
    ]
    assert [event["reason"] for event in result.record.lines("events.jsonl") if event["event"] == "session_end"] == [
        "deleted",
        "shutdown",
    ]
