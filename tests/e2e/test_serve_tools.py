"""Sessions as MCP tools: from `serve`, and in a run with `code_execution`."""

import json
import subprocess

import pytest
from gateway import validate
from harness import BINARY, FIXTURES, PYTHON, docker_shim, json_lines, wait_for
from server import Server

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


@pytest.mark.parametrize(("sdk", "mode", "transport"), [("1.x", "1.x", "stdio"), ("2.x", "auto", "http")])
def test_the_official_client_drives_every_tool(project, sdk, mode, transport):
    project.write("shared/one.txt", "one\n")
    (project.path / "shared/outward").symlink_to(project.write("target", "untouched"))
    (project.path / "link").symlink_to(".")
    server = Server.start(project, "--root", "link", MCP_AUTH_TOKEN="") if transport == "http" else None
    target = (
        [f"http://127.0.0.1:{server.port}/mcp"] if server else [BINARY, "serve", "--transport=stdio", "--root=link/"]
    )
    command = [PYTHON[sdk], "-B", FIXTURES / "use_sessions.py", mode, *target]
    seen = json.loads(subprocess.check_output(command, cwd=project.path, env=project.environment, timeout=900))

    def text(key):
        return seen[key]["content"][0]["text"]

    assert len(set(seen["tools"]) - {"sandbox_port"}) == 13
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
        {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="},
    ]
    assert "run_code" not in text("left")
    assert [result["structuredContent"].get("path") for result in seen["into folders"]] == [
        *("/app/one.txt", "/app/notes/one.txt", str(project.path / "one.txt"), str(project.path / "out/b.txt"))
    ]
    assert (project.path / "one.txt").read_text() == "one\n"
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
    reply = session.server.tool("copy_file", container_id=session.described["id"], local_src_file="/etc/passwd")
    validate(reply, "2025-11-25", "Server", "tools/call")
    assert "has no roots" in reply["result"]["content"][0]["text"]


def test_run_code_leaves_no_compiled_program(server):
    session = server.session(image="cpp")
    reply = server.tool(
        "run_code", container_id=session.described["id"], language="cpp", code="int main() { return 7; }"
    )
    assert (reply["result"]["structuredContent"]["exit_code"], session.output("ls -A")) == (7, "")


def test_run_code_waits_for_the_place_that_the_last_call_is_giving_up(project):
    server = Server.start(project, MAX_SESSIONS="1")
    assert [server.tool("run_code", code="print(1)")["result"]["content"][0]["text"] for _ in range(2)] == ["1\n"] * 2
    server.stop()


@pytest.mark.docker_only
def test_run_code_picks_the_languages_image_by_any_tag(project):
    shim = docker_shim(project, 'echo "no engine for $*" >&2; exit 1')
    server = Server.start(project, SANDBOX_IMAGE_ALLOWLIST="ubuntu:22.04,python:3.11,node:20", **shim)
    for language, image in {"javascript": "node:20", "python": "python:3.11", "rust": "ubuntu:22.04"}.items():
        assert image in server.tool("run_code", code="1", language=language)["result"]["content"][0]["text"]


def test_over_stdio_sigterm_lets_a_call_finish_and_refuses_the_next(project):
    flags = ["--transport=stdio", "--audit-log=audit.jsonl"]
    process = project.start("serve", *flags, env={"POOL_SIZE": "0"}, stdin=subprocess.PIPE)

    def send(number, method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
            file=process.stdin,
            flush=True,
        )

    send(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "test", "version": "1"})
    process.stdout.readline()
    send(2, "tools/call", name="run_code", arguments={"language": "shell", "code": "sleep 2; echo finished"})
    wait_for(
        lambda: "command_start" in [entry["event"] for entry in json_lines(project.path / "audit.jsonl")],
        "the command",
        600,
    )
    process.terminate()
    assert any("waiting up to" in line for line in process.stderr)
    send(3, "tools/call", name="sandbox_initialize", arguments={})
    assert {reply["id"]: reply["result"]["content"][0]["text"] for reply in map(json.loads, process.stdout)} == {
        2: "finished\n",
        3: "Error: the server is stopping",
    }
    assert project.finish(process).code == 0


@pytest.mark.docker_only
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


def test_a_silent_call_gets_its_head_and_a_heartbeat_before_its_result(server, session):
    process = {"container_id": session.described["id"], "commands": "until [ -e go ]; do sleep 0.1; done; echo over"}
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "sandbox_exec", "arguments": process},
    }
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with server.open("POST", "/mcp", message, headers) as response:
        assert (response.headers["content-type"], response.readline()) == ("text/event-stream", b":\n")
        session.output("touch go")
        assert "over" in json.loads(response.read().partition(b"data: ")[2])["result"]["content"][0]["text"]
