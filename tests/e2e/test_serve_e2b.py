"""E2B's own SDKs, with nothing but their environment variables set."""

import asyncio
import base64
import contextlib
import http.server
import io
import json
import select
import shutil
import socket
import subprocess
import sys
import threading
import urllib.request
from dataclasses import replace

import e2b
import e2b_code_interpreter
import pytest
from harness import FIXTURES, ROOT, wait_for
from server import BOB, Server
from world import write_certificates

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


@pytest.fixture(autouse=True)
def variables(hosted, monkeypatch):
    for name, value in hosted.e2b_variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def sandbox():
    with e2b.Sandbox.create(request_timeout=900, metadata={"job": "a b&c=é"}, envs={"WHOLE": "1"}) as started:
        yield started


def test_commands_and_terminals(sandbox, hosted):
    assert sandbox.commands.run("echo $WHOLE $OWN; pwd; cat", envs={"OWN": "2"}).stdout == "1 2\n/home/user\n"
    with pytest.raises(e2b.CommandExitException) as failed:
        sandbox.commands.run("echo no >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "no\n")
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 600", timeout=0.5)
    wait_for(lambda: not sandbox.commands.list(), "its end")

    reader = sandbox.commands.run("cat", background=True, stdin=True)
    reader.disconnect()
    assert [each.pid for each in sandbox.commands.list()] == [reader.pid]
    again = sandbox.commands.connect(reader.pid)
    again.send_stdin("é" * 100_000)
    again.close_stdin()
    assert (again.wait().stdout, sandbox.commands.kill(reader.pid)) == ("é" * 100_000, False)

    terminal = sandbox.pty.create(e2b.PtySize(rows=10, cols=40))
    sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=50, cols=132))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    screen = []
    terminal.wait(on_pty=screen.append)
    assert b"50 132" in b"".join(screen)
    assert hosted.audit("command_start")[-1].items() >= {"owner": "alice", "terminal": True}.items()


def test_files_and_watching(sandbox):
    files = sandbox.files
    watch = files.watch_dir("~", recursive=True)
    content = bytes(range(256)) * 20_000 + b"\r\n--"
    files.write_files([{"path": "a/one", "data": content}, {"path": "/tmp/é; two", "data": ""}])
    files.write("a/zipped", io.BytesIO(content), gzip=True)
    assert [files.read(path, format="bytes") for path in ("a/one", "a/zipped", "/tmp/é; two")] == [
        content,
        content,
        b"",
    ]
    assert [(each.path, each.size) for each in files.list("a")] == [
        (f"/home/user/a/{name}", len(content)) for name in ("one", "zipped")
    ]
    assert (files.make_dir("b"), files.make_dir("b"), files.rename("a", "/workspace/c").type) == (
        True,
        False,
        e2b.FileType.DIR,
    )
    assert (files.exists("a"), files.get_info("/workspace/c/one").permissions) == (False, "-rw-r--r--")
    assert ("b", e2b.FilesystemEventType.CREATE) in [(each.name, each.type) for each in watch.get_new_events()]
    with pytest.raises(e2b.FileNotFoundException):
        files.read("absent")

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(sandbox.upload_url("signed"), b"by URL").close()
    assert direct.open(sandbox.download_url("signed", use_signature_expiration=60)).read() == b"by URL"
    for wrong in (
        sandbox.download_url("signed", use_signature_expiration=-5),
        sandbox.upload_url("signed"),
        sandbox.download_url("x").replace("path=x", "path=signed"),
    ):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            direct.open(wrong)


def test_the_async_client_streams_changes(sandbox):
    async def changes():
        client, seen = await e2b.AsyncSandbox.connect(sandbox.sandbox_id), asyncio.Queue()
        watch = await client.files.watch_dir("/workspace", seen.put_nowait)
        await client.commands.run("touch /workspace/new")
        event = await asyncio.wait_for(seen.get(), 60)
        await watch.stop()
        return event.name

    assert asyncio.run(changes()) == "new"


def test_a_sandbox_is_listed_extended_saved_paused_and_resumed(sandbox):
    sandbox.files.write("kept", "1")
    before = sandbox.get_info().end_at
    sandbox.set_timeout(3600)
    assert (sandbox.get_info().end_at - before).total_seconds() > 3000
    snapshot = sandbox.create_snapshot().snapshot_id
    copies = [e2b.Sandbox.create(snapshot, metadata={"job": "a b&c=é"}), *sandbox.fork(count=1)]
    assert [copy.commands.run("cat kept; echo $WHOLE").stdout for copy in copies] == ["11\n"] * 2
    pages = e2b.Sandbox.list(e2b.SandboxQuery(metadata={"job": "a b&c=é"}), limit=2)
    assert [len(pages.next_items()), len(pages.next_items()), pages.has_next] == [2, 1, False]
    assert ([copy.kill() for copy in copies], e2b.Sandbox.delete_snapshot(snapshot)) == ([True, True], True)

    assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
    assert sandbox.get_info().state == e2b.SandboxState.PAUSED
    assert e2b.Sandbox.connect(sandbox.sandbox_id).files.read("kept") == "1"
    with e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as lapsing:
        lapsing.files.write("kept", "2")
        lapsing.set_timeout(1)
        wait_for(lambda: lapsing.get_info().state == e2b.SandboxState.PAUSED, "the pause")
        assert lapsing.files.read("kept") == "2"
    running = sandbox.commands.run("sleep 600", background=True)
    assert (sandbox.kill(), sandbox.kill()) == (True, False)
    with pytest.raises(e2b.TimeoutException, match="was killed"):
        running.wait()


def test_what_is_not_offered_is_named(sandbox):
    for attempt, words in [
        (lambda: sandbox.commands.run("id", user="root"), "no root"),
        (lambda: sandbox.files.write("a", "b", user="root"), "no root"),
        (lambda: sandbox.files.list("/", user="root"), "no root"),
        (sandbox.get_metrics, "metrics"),
        (lambda: e2b.Template.build(e2b.Template().from_base_image(), "mine"), "template builds"),
        (lambda: e2b.Sandbox.create("nonesuch"), "is not allowed"),
        (lambda: e2b.Sandbox.create(network={"allow_public_traffic": True}), "public ports"),
        (lambda: e2b.Sandbox.create(timeout=90_000), "may be at most"),
    ]:
        with pytest.raises(Exception, match=words):
            attempt()


def test_one_tenant_reaches_nothing_of_anothers(sandbox, hosted):
    name, snapshot = sandbox.sandbox_id, sandbox.create_snapshot().snapshot_id
    bob, key = replace(hosted, token="none"), {"X-API-Key": BOB}
    for action in ("connect", "resume", "pause", "timeout", "refreshes", "snapshots", "fork"):
        assert bob.request("POST", f"/sandboxes/{name}/{action}", {}, key).status == 404
    for method, path in [
        ("GET", f"/sandboxes/{name}"),
        ("DELETE", f"/sandboxes/{name}"),
        ("DELETE", f"/templates/{snapshot}"),
    ]:
        assert bob.request(method, path, None, key).status == 404
    assert [bob.request("GET", path, None, key).json() for path in ("/v2/sandboxes", "/snapshots")] == [[], []]
    assert bob.request("POST", "/v2/sandboxes", {"templateID": snapshot}, key).status == 403

    his, hers = (
        client.request("POST", "/sandboxes", {"templateID": "base"}).json()
        for client in (replace(hosted, token=BOB), hosted)
    )
    for port, method, path in [
        (49983, "GET", "/health"),
        (49983, "GET", "/files?path=/etc/passwd"),
        (49983, "POST", "/process.Process/List"),
        (49983, "POST", "/filesystem.Filesystem/ListDir"),
        (49999, "GET", "/contexts"),
    ]:
        for route in (
            {"E2b-Sandbox-Id": hers["sandboxID"], "E2b-Sandbox-Port": port},
            {"Host": f"{port}-{hers['sandboxID']}.localhost"},
        ):
            statuses = [
                bob.request(
                    method,
                    path,
                    None,
                    route
                    | key
                    | {
                        "X-Access-Token": each["envdAccessToken"],
                        "E2B-Traffic-Access-Token": each["trafficAccessToken"],
                    },
                ).status
                for each in (his, hers)
            ]
            assert (statuses[0], statuses[1] < 300) == (401, True), path
    only_traffic = {
        "E2b-Sandbox-Id": hers["sandboxID"],
        "E2b-Sandbox-Port": 49999,
        "E2B-Traffic-Access-Token": hers["trafficAccessToken"],
    }
    assert bob.request("POST", "/execute", {"code": "1"}, only_traffic).status == 401


def test_the_code_interpreter():
    with e2b_code_interpreter.Sandbox.create(request_timeout=900) as sandbox:
        sandbox.run_code("import pandas as pd, matplotlib.pyplot as plt\nx = 'a'")
        first = sandbox.run_code("print(x)\nx * 2")
        assert (first.text, "".join(first.logs.stdout), first.execution_count) == ("aa", "a\n", 2)
        assert sandbox.run_code("pd.DataFrame({'a': [1, 2]})").results[0].data == {"a": [1, 2]}
        assert base64.b64decode(sandbox.run_code("plt.plot([1])\nplt.show()").results[0].png).startswith(b"\x89PNG")
        forged = "{'columns': list(range(4000)), 'rows': [0] * 4000, 'row_count': 4000}"
        is_host = "type(each).__qualname__ == 'Host' and type(each).__module__ == '__main__'"
        line = f"import gc\n[each.send('result', table={forged}) for each in gc.get_objects() if {is_host}];"
        assert sandbox.run_code(line).results[0].data is None
        assert sandbox.run_code("1 / 0").error.name == "ZeroDivisionError"
        assert sandbox.run_code("echo $A", language="bash", envs={"A": "b"}).logs.stdout[0].startswith("b")
        with pytest.raises(e2b.TimeoutException):
            sandbox.run_code("while True: pass", timeout=0.5)
        assert sandbox.run_code("x").text == "a"

        context = sandbox.create_code_context(cwd="/tmp")
        assert sandbox.run_code("import os\nx = 1\nos.getcwd()", context=context).text == "/tmp"
        sandbox.restart_code_context(context)
        assert sandbox.run_code("x", context=context).error.name == "NameError"
        sandbox.remove_code_context(context)
        assert len(sandbox.list_code_contexts()) == 1
        with pytest.raises(e2b.SandboxException, match="run it as a command"):
            sandbox.run_code("1", language="r")


def test_the_agents_sdks_client_runs_commands_and_moves_files():
    python = ROOT / "build/venv-agents-e2b/bin/python"
    done = subprocess.run([python, FIXTURES / "clients/agents_e2b.py"], capture_output=True, text=True, timeout=900)
    assert done.stdout.split() == ["/workspace", "given", "WRITTEN", "WRITTEN"], done.stderr


class Analyst(http.server.BaseHTTPRequestHandler):
    """A stand-in model that runs two cells, and then quotes their results."""

    CELLS = (
        "import pandas as pd\ntotals = pd.read_csv('sales.csv').groupby('region').units.sum()\ntotals.idxmax()",
        "import matplotlib.pyplot as plt\ntotals.plot.bar()\nplt.show()",
    )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
        text = {"type": "output_text", "text": " ".join(results), "annotations": []}
        item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
        if len(results) < len(self.CELLS):
            arguments = json.dumps({"code": self.CELLS[len(results)]})
            item = {
                "type": "function_call",
                "call_id": f"c{len(results)}",
                "name": "run_python",
                "arguments": arguments,
            }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "r", "object": "response", "output": [item]}).encode())


def test_the_data_analysis_example_answers_and_draws(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/data-analysis", tmp_path, dirs_exist_ok=True)
    with http.server.HTTPServer(("127.0.0.1", 0), Analyst) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{model.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        done = subprocess.run(
            [sys.executable, "analyst.py", "sales.csv", "Who sells most?"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=900,
        )
        model.shutdown()
    assert done.stdout.startswith("west "), done.stdout + done.stderr
    assert (tmp_path / "figure-1.png").read_bytes().startswith(b"\x89PNG")


class Tunnel(http.server.BaseHTTPRequestHandler):
    """A stand-in for wildcard DNS: a proxy that takes every host name to one port of loopback."""

    def do_CONNECT(self):
        self.server.hosts.add(self.path)
        with socket.create_connection(("127.0.0.1", self.server.target)) as target, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {target: self.connection, self.connection: target}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.mark.docker_only
def test_a_domain_takes_the_place_of_both_urls(project):
    write_certificates(project.path, ["*.sandboxes.test"])
    server = Server.start(project, MCP_TLS_CERTIFICATE="server.pem", MCP_TLS_KEY="server.pem")
    script = """
import httpx, time
from e2b_code_interpreter import Sandbox
with Sandbox.create(request_timeout=900) as sandbox:
    sandbox.run_code("open('page', 'w').write('served')")
    sandbox.commands.run("python3 -m http.server 3000", background=True)
    url, token = f"https://{sandbox.get_host(3000)}/page", {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}
    while (page := httpx.get(url, headers=token)).status_code == 502:
        time.sleep(0.1)
    print(page.text, httpx.get(url).status_code, httpx.get(sandbox.download_url("page")).text)
"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.target, tunnel.hosts = server.port, set()
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()
        variables = {
            "E2B_DOMAIN": "sandboxes.test",
            "E2B_API_KEY": server.token,
            "HTTPS_PROXY": f"http://127.0.0.1:{tunnel.server_port}",
            "SSL_CERT_FILE": str(project.path / "ca.pem"),
        }
        done = subprocess.run(
            [sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=900
        )
        tunnel.shutdown()
    assert done.stdout == "served 401 served\n", done.stderr
    assert {host.partition("-")[0] for host in tunnel.hosts} == {"api.sandboxes.test:443", "3000", "49983", "49999"}
    server.stop()
