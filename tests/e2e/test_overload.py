"""A workload or a client that takes all it can: the supervisor, the sidecar and `serve` go on working, and tell the truth."""

import os
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from gateway import Client, start_gateway
from harness import docker, python_command, wait_for
from server import Server

STOP_EVERYTHING = "while :; do kill -STOP -1; done"
FORK_STORM = "import os, time\nwhile True:\n try: os.fork()\n except OSError: time.sleep(.1)"


def start_stopping_everything(session):
    session.request("PUT", "/files/kept", "precious")
    session.output(f"(until [ -e go ]; do sleep .05; done; {STOP_EVERYTHING}) >/dev/null 2>&1 &")
    return session.run("touch go; sleep 50", timeout=55)


@pytest.mark.docker
@pytest.mark.sessions
def test_a_process_that_stops_all_others_is_ended_and_the_files_stay(session):
    result = start_stopping_everything(session)
    assert result["exit_code"] == 128 + signal.SIGKILL
    assert result["detail"].endswith("because a process stopped the parent of a command")
    assert session.output("cat kept") == "precious"


@pytest.mark.docker
@pytest.mark.sessions
def test_a_command_can_be_launched_beside_a_process_that_stops_all_others(session):
    session.output(f"(sleep .5; {STOP_EVERYTHING}) >/dev/null 2>&1 & echo $! >pid")
    # It may be stopped at any point of its launch, or slip through.
    wait_for(lambda: session.run("true", timeout=20)["exit_code"] != 0, "a command to be stopped")
    # A killed process can take a moment to exit. One that still ran would stop this command too.
    assert session.run("while kill -0 $(cat pid); do sleep .05; done", timeout=20)["exit_code"] == 0
    assert session.run("kill -0 $(cat pid)")["exit_code"] == 1


@pytest.mark.docker
@pytest.mark.sessions
def test_a_fork_storm_on_a_busy_host_ends_as_a_timeout_and_the_files_stay(server):
    session = server.session(cpus=0.2)
    session.request("PUT", "/files/kept", "precious")
    assert session.run(["python", "-c", FORK_STORM], timeout=3)["outcome"] == "timeout"
    assert session.request("GET", "/files/kept").body == b"precious"
    session.request("DELETE")


@pytest.mark.docker
def test_a_session_is_removed_without_its_supervisors_help(server):
    session = server.session()
    docker("pause", session.described["container_name"])
    assert session.request("DELETE").status == 204
    assert server.leftovers() == []


@pytest.mark.docker
def test_sessions_outlive_a_server_that_is_suspended_past_their_commands_timeout(project):
    server = Server.start(project)
    sessions = [server.session() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(session.run, "sleep 600", timeout=3) for session in sessions]
        wait_for(lambda: len(server.audit("command_start")) == 4, "the commands")
        time.sleep(0.5)
        server.process.send_signal(signal.SIGSTOP)
        # Longer than the timeout, and the 15 s for which a supervisor may then be silent.
        time.sleep(19)
        server.process.send_signal(signal.SIGCONT)
    assert [result.result()["outcome"] for result in results] == ["timeout"] * 4
    assert [session.output("echo alive") for session in sessions] == ["alive\n"] * 4


@pytest.mark.docker
def test_a_container_does_not_outlive_a_killed_server_whatever_runs_in_it(project):
    server = Server.start(project)
    session = server.session()
    session.output(f"(until [ -e go ]; do sleep .05; done; {STOP_EVERYTHING}) >/dev/null 2>&1 &")
    session.request("PUT", "/files/go", "")
    assert len(server.leftovers()) == 1
    server.process.kill()
    wait_for(lambda: server.leftovers() == [], "the container to go")


@pytest.mark.docker
def test_silent_connections_do_not_lock_serve_out(project):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 6000:
        pytest.skip("this needs 6,000 open files")
    server = Server.start(project)
    with ExitStack() as held:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        silent = [held.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(5000)]
        assert (server.request("GET", "/health").status, server.request("GET", "/sessions").status) == (200, 200)
        # The answer didn't have to wait until they timed out.
        with pytest.raises(BlockingIOError):
            silent[0].recv(1, socket.MSG_DONTWAIT)


def test_32_clients_at_the_size_limits_keep_the_sidecar_under_300_mb(project, scripted):
    upstream = scripted()
    sidecar = start_gateway(project, upstream.table())
    bodies = [
        {"text": "a" * 4_190_000},
        {"rows": [{"a": 1}] * 60_000},
        {"rows": [{"a": 1}] * 400_000},
        {"rows": [[]] * 1_000_000},
    ]

    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda index: Client(sidecar).call("sloppy", **bodies[index % 4]), range(32)))

    assert answers[0::4] == answers[1::4] == ["words"] * 8
    assert all("too many values" in answer for answer in answers[2::4] + answers[3::4])
    assert (len(sidecar.audit()), len(upstream.script.calls())) == (32, 16)
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{sidecar.process.pid}/status").read_text())[1])
    assert peak_kib * 1024 < 300e6


def test_an_open_stream_holds_no_memory_that_other_requests_wait_for(project, scripted):
    client = Client(start_gateway(project, scripted().table()))
    wanted = {"notifications": {"toolsListChanged": True}}
    assert "at most" in client.request("subscriptions/listen", meta={"test/rows": [{}] * 200_000}, **wanted)["message"]
    # Parsed, the streams take 2 MB and the call 24 MB, which together is more than the sidecar allows.
    streams = [client.messages("subscriptions/listen", meta={"test/rows": [{}] * 2000}, **wanted) for _ in range(10)]
    assert {next(stream)["method"] for stream in streams} == {"notifications/subscriptions/acknowledged"}
    assert client.call("sloppy", rows=[{}] * 240_000) == "words"


@pytest.mark.docker
def test_requests_that_http_rejects_are_recorded_and_counted(project, scripted):
    project.spec(scripted().table())
    result = project.python("""
        for head in ("POST /mcp HTTP/1.1\\r\\nHost: mcp-sidecar\\r\\nContent-Length: 99000000", "not HTTP"):
            with socket.create_connection(("mcp-sidecar", 8000)) as connection:
                connection.sendall(head.encode() + b"\\r\\n\\r\\n")
                print(connection.recv(12).decode())
        call_sidecar("echo")
    """)
    assert (result.code, result.out) == (0, "HTTP/1.1 413\nHTTP/1.1 400\n"), result.err
    calls = result.record.lines("mcp-sidecar-tool-calls.jsonl")
    assert [call.get("error_type") for call in calls] == ["InvalidRequest", "InvalidRequest", None]
    assert "2 failed" in result.err


@pytest.mark.docker
@pytest.mark.parametrize("role", ["mcp-sidecar", "gateway"])
def test_a_helper_that_dies_just_before_the_workload_exits_is_reported(project, scripted, role):
    project.spec(scripted().table())
    process = project.start("run", *python_command("print('waiting', flush=True); input()"), stdin=subprocess.PIPE)
    assert process.stdout.readline() == "waiting\n"
    (record,) = project.records()
    name = record.metadata["container_name"].replace("workload", role)
    # With its Docker client stopped, the news can't arrive before the workload's exit.
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    (client,) = [int(pid) for pid in children if re.search(name + "\0", Path(f"/proc/{pid}/cmdline").read_text())]
    os.kill(client, signal.SIGSTOP)
    try:
        docker("kill", name)
        print(file=process.stdin, flush=True)
        wait_for(
            lambda: not docker("ps", "-q", "--filter", "name=" + record.metadata["container_name"]),
            "the workload's end",
        )
    finally:
        os.kill(client, signal.SIGCONT)
    result = project.finish(process)
    assert (result.code, record.metadata["outcome"]) == (125, "sandbox_lost"), result.err
