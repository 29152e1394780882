"""Background commands, terminals, time limits, and files by absolute path."""

import json
import time

import jsonschema
import pytest
from harness import wait_for
from server import Server
from websockets.sync.client import connect

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


def events_of(response):
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: "))


def test_a_command_is_listed_fed_signalled_and_read_from_where_its_client_left(session):
    command = session.start("trap 'echo caught; exit 7' TERM; read line; echo $$ $line; sleep 600 & wait")
    session.request("POST", command + "/input", {"text": "hello\n"}).json()
    wait_for(lambda: session.request("GET", command).json()["stdout"], "its output")
    first = session.request("GET", command).json()
    assert (first["state"], first["stdout"]) == ("running", f"{first['pid']} hello\n")
    assert [each["id"] for each in session.request("GET", "/commands").json()["commands"]] == [first["id"]]
    assert session.request("POST", command + "/signal", {"signal": "nope"}).error == (400, "bad_request")

    session.request("POST", command + "/signal", {"signal": "TERM"}).json()
    last = session.request("GET", f"{command}?from={first['offset']}&wait=60").json()
    assert (last["state"], last["outcome"], last["exit_code"], last["stdout"]) == ("ended", "exited", 7, "caught\n")
    schema = session.server.request("GET", "/openapi.json").json()["components"]["schemas"]["Command"]
    jsonschema.validate(last, schema | {"additionalProperties": False})
    assert session.request("POST", "/commands", {"command": ["absent"]}).json()["outcome"] == "not_started"
    assert session.request("POST", command + "/input", {"text": "late"}).error == (409, "command_ended")
    assert session.request("DELETE", session.start("setsid sleep 600 & sleep 600")).json()["outcome"] == "cancelled"


def test_an_attached_client_misses_nothing_and_a_late_one_is_told_what_was_dropped(session):
    command = session.start("read _; seq 1000000")
    with session.server.open("GET", session.path + command, headers={"Accept": "text/event-stream"}) as response:
        time.sleep(0.2)
        session.request("POST", command + "/input", {"eof": True}).json()
        *output, last = events_of(response)
    whole = "".join(f"{number}\n" for number in range(1, 1_000_001))
    assert ("".join(each["text"] for each in output) == whole, last["exit_code"]) == (True, 0)
    late = session.request("GET", command).json()
    assert late["dropped_bytes"] > 0
    assert late["stdout"] == whole[late["dropped_bytes"] : late["offset"]]
    assert late["has_more"] == (late["offset"] < len(whole))


def test_a_terminal_is_resized_interrupted_and_attached_to_again(session):
    command = session.start(["sh"], terminal={"rows": 10, "columns": 40})
    url = f"ws://127.0.0.1:{session.server.port}{session.path}{command}"

    def await_text(socket, text):
        seen = ""
        while text not in seen:
            seen += json.loads(socket.recv(60))["text"]
        return seen

    with connect(url, additional_headers=session.server.headers, proxy=None) as socket:
        # One program prints and waits, because a Ctrl-C between two would reach only the shell.
        waiting = b"import os, time; print(*os.get_terminal_size()[::-1]); time.sleep(60)"
        socket.send(b"python -c '%s'\n" % waiting)
        await_text(socket, "10 40")
    with connect(url, additional_headers=session.server.headers, proxy=None) as socket:
        await_text(socket, "10 40")
        socket.send(json.dumps({"type": "resize", "rows": 50, "columns": 132}))
        socket.send(b"\x03")
        assert "^C" in await_text(socket, "KeyboardInterrupt")
        socket.send(b"stty size; exit 3\n")
        *output, last = map(json.loads, socket)
    assert ("50 132" in "".join(each["text"] for each in output), last["exit_code"]) == (True, 3)


def test_a_quiet_stream_has_heartbeats(session):
    request = ("POST", session.path + "/exec", {"command": "sleep 600"}, {"Accept": "text/event-stream"})
    with session.server.open(*request) as response:
        assert response.readline() == b":\n"


def test_a_running_command_keeps_its_session_and_a_lifetime_is_extended_up_to_its_limit(project):
    server = Server.start(
        project, CONTAINER_TIMEOUT_SECONDS="0.2", MAX_TIMEOUT_SECONDS="600", MAX_LIFETIME_SECONDS="1h"
    )
    busy = server.session(idle_timeout=2)
    command = busy.start("sleep 600")
    extended = server.session(lifetime=2)
    assert extended.request("POST", "/extend", {"remaining": "10m"}).json()["lifetime"] >= 600
    assert extended.request("POST", "/extend", {"remaining": "2h"}).error == (400, "over_limit")
    idle = server.session(idle_timeout=2)
    wait_for(lambda: idle.request("GET").status == 404, "the idle session to end")
    assert [each.request("GET").json()["state"] for each in (busy, extended)] == ["busy", "ready"]

    assert (extended.run("sleep 0.6")["outcome"], extended.run("sleep 0.6", timeout=600)["outcome"]) == (
        "timeout",
        "exited",
    )
    assert extended.request("POST", "/exec", {"command": "true", "timeout": 601}).error == (400, "over_limit")
    assert server.session(timeout=5).request("POST", "/exec", {"command": "true", "timeout": 6}).status == 400
    busy.request("DELETE")
    events = [entry for entry in server.audit() if entry.get("session") == busy.described["id"]]
    assert [entry["event"] for entry in events[-2:]] == ["command_end", "session_end"]
    assert command.endswith(events[-2]["command_id"])
    server.stop()


def test_mcp_starts_feeds_and_lists_background_commands(session):
    def call(**arguments):
        reply = session.server.tool("sandbox_background", container_id=session.described["id"], **arguments)
        return reply["result"]["structuredContent"]

    started = call(command="tr a-z A-Z", input="quiet\n", wait=0)
    assert (started["state"], call()["commands"][0]["id"]) == ("running", started["command_id"])
    assert call(command_id=started["command_id"], eof=True, wait=60)["stdout"] == "QUIET\n"


def test_arguments_may_have_what_linux_allows(session):
    assert session.output(["sh", "-c", "echo $#", "sh", *["x" * 131_071] * 15]) == "15\n"
    for words in (["x" * 131_072], ["x" * 131_071] * 17):
        assert session.request("POST", "/exec", {"command": ["true", *words]}).error == (413, "too_large")


def test_files_are_reached_wherever_commands_reach_them(session):
    def put(path, query=""):
        return session.request("PUT", f"/files?path={path}{query}", b"new")

    session.output("cd /tmp; echo old | tee script locked; chmod 750 script; chmod 444 locked; ln -s script link")
    assert put("/tmp/link").json()["size"] == put("../home/user/a/b").json()["size"] == 3
    assert session.output("stat -c %a /tmp/script; cat /tmp/script ~/a/b; test -L /tmp/link") == "750\nnewnew"
    assert [put(path).error for path in ("/tmp/locked", "/etc/new", "/etc/passwd")] == [(403, "permission_denied")] * 3
    assert (put("/dev/null").error, put("/tmp").error) == ((400, "special_file"), (409, "is_a_folder"))
    assert session.request("GET", "/files?path=/tmp/locked").body == b"old\n"
    assert session.request("GET", "/files?path=/etc/passwd").body.decode() == session.output("cat /etc/passwd")
    for closed in ("/etc/shadow", "/proc/1/environ", "/proc/1/fd/0"):
        assert session.request("GET", "/files?path=" + closed).status in (400, 403), closed
    put("/tmp/script", "&executable=false").json()
    listed = {each["path"]: each for each in session.request("GET", "/listing?path=/tmp").json()["entries"]}
    assert (listed["script"]["mode"], listed["link"]["target"]) == (0o644, "/tmp/script")
    assert [session.request("DELETE", "/files?path=" + path).status for path in ("/tmp", "/tmp/link")] == [403, 204]
    read = session.server.tool("read_file_sandbox", container_id=session.described["id"], path="/tmp/script")
    assert read["result"]["content"][0]["text"] == "new"


def test_changes_in_a_folder_are_streamed(session):
    with session.server.open("GET", session.path + "/watch?path=/app&recursive") as response:
        session.output("mkdir -p a/b && echo >a/b/c")
        changes = ((each["event"], each["path"]) for each in events_of(response))
        assert ("create", "a/b/c") in changes
        session.output("mv a d && rm d/b/c")
        assert next(path for event, path in changes if event == "remove").endswith("b/c")
