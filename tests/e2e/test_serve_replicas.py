"""Two servers on loopback that answer for each other's sessions."""

import http.client
import http.server
import json
import os
import signal
import socket
import threading

import cluster
import e2b
import pytest
from harness import wait_for
from server import Server, Session
from websockets.sync.client import connect

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


def two_replicas(project):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [each.getsockname()[1] for each in (first, second)]
    peers = ",".join(f"localhost:{port}" for port in ports)
    return [
        Server.start(project, port=port, MCP_PEERS=peers, MCP_SNAPSHOT_FOLDER=f"snapshots-{port}") for port in ports
    ]


def test_any_replica_answers_for_any_session(project):
    owner, other = two_replicas(project)
    direct = owner.session(labels={"job": "7"})
    session, local = Session(other, direct.described), other.session(labels={"job": "7"})

    content = os.urandom(3 << 20)
    for body in (content, iter([content[:5], content[5:]])):
        assert session.request("PUT", "/files/blob", body).json()["size"] == len(content)
        assert session.request("GET", "/files/blob").body == direct.request("GET", "/files/blob").body == content
    with connect(f"ws://127.0.0.1:{other.port}{session.path}/exec", additional_headers=other.headers) as live:
        for message in ({"command": "cat"}, {"type": "stdin", "text": "hi"}, {"type": "eof"}):
            live.send(json.dumps(message))
        assert [json.loads(message)["type"] for message in live] == ["stdout", "exit"]
    leaver = http.client.HTTPConnection("127.0.0.1", other.port)
    leaver.request("POST", session.path + "/exec", json.dumps({"command": "sleep 50"}), other.headers)
    wait_for(lambda: session.request("GET").json()["state"] == "busy", "the command")
    leaver.close()
    wait_for(lambda: owner.audit("command_end")[-1]["outcome"] == "cancelled", "its cancellation")
    assert session.request("GET", headers={"Authorization": "Bearer wrong"}).status == 401

    def mcp(server, method, headers, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return server.request("POST", "/mcp", message, {"Content-Type": "application/json"} | headers)

    hello = mcp(
        owner, "initialize", {}, protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t", "version": "1"}
    )
    client = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    for server in (owner, other):
        assert mcp(server, "tools/list", client).json()["result"]["tools"]
        for box, listed in ((direct, "blob\n"), (local, "")):
            result = mcp(
                server,
                "tools/call",
                client,
                name="sandbox_exec",
                arguments={"container_id": box.described["id"], "commands": ["ls"]},
            )
            assert result.json()["result"]["content"][0]["text"] == "$ ls\n" + listed

    both = {direct.described["id"], local.described["id"]}
    assert {each["id"] for each in other.request("GET", "/sessions").json()["sessions"]} == both
    assert set(other.request("DELETE", "/sessions?label=job=7").json()["deleted"]) == both
    orphan = Session(other, owner.session().described)
    owner.stop()
    assert orphan.request("GET").error == (404, "no_such_session")
    other.stop()


def test_a_replica_that_is_silent_stopping_or_replaced_is_told_apart(project):
    owner, other = two_replicas(project)
    direct = owner.session()
    session = Session(other, direct.described)
    assert session.output("echo hi") == "hi\n"

    owner.process.send_signal(signal.SIGSTOP)
    os.waitpid(owner.process.pid, os.WUNTRACED)
    replies = [session.request("GET"), other.request("GET", "/sessions")]
    owner.process.send_signal(signal.SIGCONT)
    assert [reply.error for reply in replies] == [(503, "replica_unavailable")] * 2

    holder = http.client.HTTPConnection("127.0.0.1", owner.port)
    holder.request("POST", direct.path + "/exec", json.dumps({"command": "sleep 50"}), owner.headers)
    wait_for(lambda: session.request("GET").json()["state"] == "busy", "the command")
    owner.process.terminate()
    wait_for(lambda: owner.request("GET", "/health").status == 503, "the drain")
    assert [each["id"] for each in other.request("GET", "/sessions").json()["sessions"]] == [direct.described["id"]]
    holder.close()
    owner.process.wait()

    heard = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", owner.port), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever).start()
        reply = session.request("GET")
        stranger.shutdown()
    assert (reply.error, set(heard)) == ((404, "no_such_session"), {None})
    other.stop()


def test_snapshots_ports_and_e2bs_routes_reach_the_replica_that_has_them(project, monkeypatch):
    owner, other = two_replicas(project)
    session = Session(other, owner.session().described)
    session.output("echo kept >file")
    snapshot = session.request("POST", "/snapshots").json()["id"]
    assert [each["id"] for each in other.request("GET", "/snapshots").json()["snapshots"]] == [snapshot]
    assert other.session(snapshot=snapshot).output("cat file") == "kept\n"
    assert [session.request("POST", action).json()["state"] for action in ("/pause", "/resume")] == ["paused", "ready"]

    for name, value in other.e2b_variables.items():
        monkeypatch.setenv(name, value)
    sandbox = e2b.Sandbox.connect(session.described["id"])
    sandbox.files.write("zipped", "through", gzip=True)
    assert (sandbox.commands.run("cat zipped").stdout, len(e2b.Sandbox.list().next_items())) == ("through", 2)
    if not cluster.HOME:
        session.start("python3 -m http.server 3000")
        host = {"Host": sandbox.get_host(3000)}
        wait_for(lambda: other.request("GET", "/file", None, host).body == b"kept\n", "the port")
    for server in (owner, other):
        server.stop()
