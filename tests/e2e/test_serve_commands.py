"""Commands in a session: whole, by SSE and by WebSocket, and each way that one can end."""

import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import cluster
import pytest
from harness import FIXTURES, wait_for
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

pytestmark = [pytest.mark.docker, pytest.mark.sessions]
ATTEMPTS = (FIXTURES / "attempts.py").read_text()
FORK_BOMB = "import contextlib, os\nwhile True:\n  with contextlib.suppress(OSError): os.fork()"
SLEEPERS = "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -o 'sleep 77[0-9]' | sort | tr '\\n' ,"


def test_curl_compiles_and_runs_cpp_and_gets_its_artifact_back(server, tmp_path):
    def curl(path, *flags):
        command = ["curl", "-sSf", "--noproxy", "*", "-H", f"Authorization: Bearer {server.token}", *flags]
        return subprocess.check_output([*command, f"http://127.0.0.1:{server.port}{path}"], cwd=tmp_path)

    (tmp_path / "main.cpp").write_text(
        "#include <cstdio>\nint main() { for (int i = 0; i < 99999; ++i) std::putchar(i); }\n"
    )
    path = "/sessions/" + json.loads(curl("/sessions", "-d", '{"image": "cpp", "timeout": 60}'))["id"]
    curl(f"{path}/files/src/main.cpp", "-X", "PUT", "--data-binary", "@main.cpp")
    result = json.loads(
        curl(f"{path}/exec", "-d", '{"command": ["sh", "-c", "g++ src/main.cpp && ./a.out > out.bin"]}')
    )
    assert (
        result.items() >= {"exit_code": 0, "stdout": "", "stderr": "", "outcome": "exited", "truncated": False}.items()
    )
    assert curl(f"{path}/files/out.bin") == bytes(i % 256 for i in range(99999))
    curl(path, "-X", "DELETE")


def test_a_command_gets_its_stdin_environment_and_directory(session):
    session.output("mkdir sub")
    assert session.output("cat; echo $A $PWD", stdin="in\n", env={"A": "é"}, cwd="sub") == "in\né /app/sub\n"
    large = bytes(range(256)) * 8000
    assert session.output("wc -c", stdin_base64=base64.b64encode(large).decode()) == f"{len(large)}\n"
    assert session.run("yes", stdin="x" * 3_000_000, timeout=0.3)["outcome"] == "timeout"
    assert session.request("GET", "/logs").body.startswith(b"[earlier output was dropped]\n")
    start = session.server.audit("command_start")[-3]
    assert (start["env"], start["cwd"], start["session"]) == (["A"], "/app/sub", session.described["id"])


def test_each_ending_is_reported_as_what_it_is(server):
    session = server.session(memory="64m", disk="4m", pids=16)

    def ending(command, **more):
        result = session.run(command, **more)
        return result["outcome"], result["exit_code"]

    assert ending("exit 3") == ("exited", 3)
    assert ending("kill -SEGV $$") == ("signaled", 139)
    assert ending(["no-such-program"]) == ending("true", cwd="nowhere") == ("not_started", 127)
    assert ending(["python", "-c", "x = bytearray(b'x') * 200_000_000; import time; time.sleep(60)"]) == (
        "out_of_memory",
        137,
    )
    assert ending("head -c 5000000 /dev/zero > big") == ("disk_full", 1)
    assert ending("rm big") == ("exited", 0)
    assert ending(["python", "-c", FORK_BOMB], timeout=1) == ("timeout", 124)
    assert ending("true") == ("exited", 0)
    session.request("POST", "/reset").json()
    assert ending("exit 1") == ("exited", 1)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ending, "sleep 60")
        wait_for(lambda: session.request("GET").json()["state"] == "busy", "the command")
        session.kill()
        assert waiting.result() == ("sandbox_lost", 125)
    assert session.request("POST", "/exec", {"command": "true"}).error == (410, "sandbox_lost")
    assert session.request("POST", "/reset").json()["state"] == "ready"
    assert ending("true") == ("exited", 0)


def test_a_timeout_kills_that_commands_whole_tree_and_nothing_else(session):
    assert session.output("(sleep 0.2; echo late; sleep 771) & echo $! > pid; echo early") == "early\n"
    with ThreadPoolExecutor() as pool:
        other = pool.submit(session.output, "until [ -e go ]; do sleep 0.05; done; echo survived")
        tree = "trap '' TERM; setsid sleep 772 & (setsid sh -c 'sleep 773 &' &); echo started; sleep 774"
        result = session.run(tree, timeout=1)
        assert (result["outcome"], result["exit_code"], result["stdout"]) == ("timeout", 124, "started\n")
        assert session.output(SLEEPERS + "; touch go") == "sleep 771,"
        assert other.result() == "survived\n"
    session.output("kill $(cat pid)")

    assert session.run("setsid sleep 775 & kill -KILL $PPID; sleep 776", timeout=5)["outcome"] == "signaled"
    assert session.output(SLEEPERS) == ""


def test_output_is_exact_or_said_to_be_cut(session):
    binary = session.run(r"printf 'a\377\0b'")
    assert (binary["stdout"], base64.b64decode(binary["stdout_base64"])) == ("a\ufffd\0b", b"a\xff\0b")
    long = session.run("echo start; head -c 29999990 /dev/zero | tr '\\0' x; echo end; echo tail >&2")
    start, kept, note, end = long["stdout"].splitlines()
    assert (start, end[-4:], note) == ("start", "xend", f"[{30_000_000 - len(kept) - len(end) - 7} bytes left out]")
    assert (0 <= (1 << 20) - len(long["stdout"]) < 64, long["stdout_bytes"], long["truncated"], long["stderr"]) == (
        True,
        30_000_000,
        True,
        "tail\n",
    )


def test_sse_is_live_keeps_characters_whole_and_cancels_when_the_client_leaves(session):
    def events(command):
        with session.server.open(
            "POST", session.path + "/exec", {"command": command}, {"Accept": "text/event-stream"}
        ) as response:
            yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))

    stream = events(r"printf 'a\303'; until [ -e go ]; do sleep 0.05; done; printf '\251'; exit 4")
    assert next(stream) == {"type": "stdout", "text": "a"}
    session.output("touch go")
    assert [(event["type"], event.get("text", event.get("exit_code"))) for event in stream] == [
        ("stdout", "é"),
        ("exit", 4),
    ]

    stream = events("echo on; sleep 777")
    next(stream)
    stream.close()
    wait_for(lambda: session.server.audit("command_end")[-1]["outcome"] == "cancelled", "the command to end")
    assert session.output(SLEEPERS) == ""


def socket_to(session, part="/exec", **options):
    url = f"ws://127.0.0.1:{session.server.port}{session.path}{part}"
    return connect(url, proxy=None, **({"additional_headers": session.server.headers} | options))


def test_a_websocket_takes_stdin_and_cancel(session):
    with socket_to(session) as socket:
        socket.send(json.dumps({"command": ["cat"]}))
        socket.send(json.dumps({"type": "stdin", "text": "one"}))
        assert json.loads(socket.recv(30)) == {"type": "stdout", "text": "one"}
        socket.send(b"\xff")
        assert json.loads(socket.recv(30))["text_base64"] == "/w=="
        socket.send(json.dumps({"type": "eof"}))
        assert [json.loads(message)["outcome"] for message in socket] == ["exited"]
    assert socket.close_code == 1000

    wrong = [{"type": "dance"}, {"type": "stdin", "data": "one"}, {"type": "stdin", "text": 1}]
    for order, expected in [({"type": "cancel"}, ["exit"]), *((order, ["error", "exit"]) for order in wrong)]:
        with socket_to(session) as socket:
            socket.send(json.dumps({"command": "sleep 778"}))
            socket.send(json.dumps(order))
            messages = [json.loads(message) for message in socket]
        assert ([message["type"] for message in messages], messages[-1]["outcome"]) == (expected, "cancelled")
    with socket_to(session) as socket:
        socket.send("not json")
        assert [json.loads(message)["error"]["code"] for message in socket] == ["bad_json"]
    with pytest.raises(InvalidStatus, match="401"), socket_to(session, additional_headers={}):
        pass


def test_a_websocket_follows_the_log_until_the_session_ends(session):
    session.output(["echo", "before"])
    with socket_to(session, "/logs") as socket:
        session.output(["echo", "after"])
        session.request("DELETE")
        assert (
            "".join(json.loads(message)["text"] for message in socket) == "$ echo before\nbefore\n$ echo after\nafter\n"
        )


def test_a_long_binary_log_comes_in_messages_that_a_default_client_takes(session):
    session.output("head -c 300000 /dev/urandom")
    with socket_to(session, "/logs") as socket:
        session.request("DELETE")
        assert sum(len(base64.b64decode(json.loads(message).get("text_base64", ""))) for message in socket) >= 300_000


def test_a_session_is_as_hardened_as_a_run(session):
    seen = session.python(
        ATTEMPTS
        + "show(user=os.getuid(), app=attempt(write, '/app/x'), root=attempt(write, '/usr/x'), dev=attempt(write, '/dev/x'),"
        "udp=attempt(socket.socket, socket.AF_INET, socket.SOCK_DGRAM), interfaces=[name for _, name in socket.if_nameindex()],"
        "supervisor=attempt(read, '/proc/1/environ'), token='MCP_AUTH_TOKEN' in os.environ)"
    )
    assert seen.pop("user") in (range(20_000, 60_001) if cluster.HOME else [10001])
    assert seen == {
        "app": "ok",
        "root": "EROFS",
        "dev": "EACCES",
        "udp": "EPERM" if cluster.HOME else "ok",
        "interfaces": ["lo", "eth0"] if cluster.HOME else ["lo"],
        "supervisor": "EACCES",
        "token": False,
    }
    start = session.server.audit("session_start")[-1]
    assert (len(start["layers_in_force"]), start["layers_waived"]) == (13, [])


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("[" * 100_000, (400, "bad_json")),
        (" " * (5 << 20), (413, "too_large")),
        ({"command": []}, (400, "bad_request")),
        ({"command": ["a\0b"]}, (400, "bad_request")),
        ({"command": "true", "timout": 1}, (400, "bad_request")),
        ({"command": "true", "timeout": "25h"}, (400, "over_limit")),
        ({"command": ["echo", "x" * 200_000]}, (413, "too_large")),
    ],
    ids=["deep", "large", "empty", "NUL", "misspelt", "raised", "long argument"],
)
def test_a_bad_request_starts_nothing(server, body, error):
    (session,) = server.request("GET", "/sessions?label=for=refusals").json()["sessions"] or [
        server.session(labels={"for": "refusals"}).described
    ]
    earlier = len(server.audit("command_start"))
    assert server.request("POST", f"/sessions/{session['id']}/exec", body).error == error
    assert len(server.audit("command_start")) == earlier


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("image", "command"),
    [
        ("node", "node -p 6*7"),
        (
            "rust",
            "cargo init -q --vcs none --name a && echo 'fn main() { println!(\"42\"); }' > src/main.rs && cargo run -q",
        ),
    ],
)
def test_the_other_templates_run_a_program(server, image, command):
    assert server.session(image=image).output(command) == "42\n"
