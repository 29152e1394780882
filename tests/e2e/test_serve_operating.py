"""What an operator of several tenants needs: their own limits, reloading, draining, health and metrics."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from harness import FIXTURES, docker_shim, wait_for
from server import ALICE, BOB, TENANTS, Server

pytestmark = pytest.mark.docker


def test_each_token_has_its_own_hosts_and_limits_which_a_session_can_only_narrow(project, world):
    tokens = [
        TENANTS[0] | {"disableNetwork": False, "allowedDomains": [".example.com", ".microsoft.com"], "maxMemory": "1g"},
        TENANTS[1] | {"disableNetwork": False, "allowedDomains": ["pypi.org"], "maxTimeoutSeconds": 30},
    ]
    config = {"auth": {"tokens": tokens}, "sandbox": {"deniedDomains": ["learn.microsoft.com"]}}
    server = Server.with_config(project, config, *world.flags, POOL_SIZE="1")
    alice, bob = replace(server, token=ALICE), replace(server, token=BOB)

    def reached(session):
        hosts = ["www.example.com", "www.microsoft.com", "learn.microsoft.com", "pypi.org"]
        code = f"show(hosts=[host for host in {hosts} if fetch('http://' + host)[0] != 403])"
        return session.python((FIXTURES / "attempts.py").read_text() + code)["hosts"]

    assert reached(alice.session()) == ["www.example.com", "www.microsoft.com"]
    assert reached(bob.session()) == ["pypi.org"]
    narrowed = alice.session(allowed_domains=["www.example.com", "learn.microsoft.com"])
    assert reached(narrowed) == ["www.example.com"]
    narrowed.request("POST", "/pause").json()
    narrowed.request("POST", "/resume").json()
    assert reached(narrowed) == ["www.example.com"]
    for client, wider in [
        (bob, {"allowed_domains": ["www.example.com"]}),
        (bob, {"allowed_domains": [".pypi.org"]}),
        (bob, {"allowed_domains": ["pypi.org:22"]}),
        (bob, {"allowed_ip_addresses": [world.address]}),
        (bob, {"memory": "1g"}),
        (bob, {"timeout": 31}),
        (server, {"network": True}),
    ]:
        assert client.request("POST", "/sessions", wider).error == (400, "over_limit"), wider
    through_e2b = {"templateID": "python", "network": {"allowOut": ["www.example.com"], "denyOut": ["0.0.0.0/0"]}}
    assert [client.request("POST", "/v2/sandboxes", through_e2b).status for client in (bob, alice)] == [400, 201]
    assert (narrowed.described["memory"], server.session().described["network"]) == (1 << 30, False)
    server.stop()


@pytest.mark.sessions
def test_tokens_and_templates_reload_and_a_broken_file_changes_nothing(project):
    server = Server.with_config(project, {"auth": {"tokens": TENANTS}}, MCP_AUTH_TOKEN="")
    alice, bob = replace(server, token=ALICE), replace(server, token=BOB)
    kept, dropped = alice.session(), bob.session()
    for broken, complaint in [('{"auth": {"tokens": [', "serve.json:1"), ("{}", "no token left")]:
        project.write("serve.json", broken)
        assert complaint in next(line for line in server.process.stderr if "stays in force" in line)
        assert (dropped.request("GET").status, server.request("GET", "/sessions").status) == (200, 401)

    base = "python:3.12-slim" if "KUBECONFIG" in project.environment else "mcpsidecar-base:bookworm"
    rotated = [{"name": "alice", "token": "alices-new-token", "snapshotQuota": 0}]
    project.write(
        "serve.json",
        json.dumps({"auth": {"tokens": rotated}, "sandbox": {"templates": {"new": {"base": base, "workdir": "/tmp"}}}}),
    )
    wait_for(lambda: bob.request("GET", "/sessions").status == 401, "the reload")
    assert alice.request("GET", "/sessions").status == 401
    alice = replace(server, token="alices-new-token")
    assert replace(kept, server=alice).output("echo alices-new-token") == "alices-new-token\n"
    assert replace(kept, server=alice).request("POST", "/snapshots").error == (413, "snapshot_quota")
    assert alice.session(image="new").output("pwd") == "/tmp\n"
    wait_for(lambda: server.audit("session_end"), "the removed token's session to end")
    assert [(entry["owner"], entry["reason"]) for entry in server.audit("session_end")] == [("bob", "token_removed")]
    assert "alices-new-token" not in server.audit_log.read_text()
    server.stop()


@pytest.mark.sessions
def test_a_drain_lets_a_client_download_and_pause_but_start_nothing(project):
    server = Server.start(project)
    session, other = server.session(), server.session()
    with ThreadPoolExecutor() as pool:
        work = pool.submit(session.run, "touch begun; while [ -e begun ]; do sleep 0.1; done; echo done >result")
        wait_for(lambda: session.request("GET", "/files/begun").status == 200, "the command")
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: server.request("GET", "/health").status == 503, "the drain")
        assert session.request("POST", "/exec", {"command": "true"}).error == (503, "stopping")
        assert server.request("POST", "/sessions").error == (503, "stopping")
        assert other.request("POST", "/pause").json()["state"] == "paused"
        session.request("DELETE", "/files/begun")
        assert work.result()["exit_code"] == 0
    assert session.request("GET", "/files/result").body == b"done\n"
    assert (
        server.tool("read_file_sandbox", container_id=session.described["id"], path="result")["result"]["content"][0][
            "text"
        ]
        == "done\n"
    )
    assert server.process.wait(120) == 0


def test_health_fails_while_no_session_can_start_and_recovers_by_itself(project):
    broken = project.write("broken", "")
    shim = docker_shim(project, f'[[ $* == run*-session-* && -e {broken} ]] && echo "no space left" >&2 && exit 125')
    server = Server.start(project, **shim)
    assert server.request("POST", "/sessions").error == (503, "sandbox_unavailable")
    health = server.request("GET", "/health")
    assert (health.status, json.loads(health.body)["status"], b"no space left" in health.body) == (
        503,
        "sessions_failing",
        True,
    )
    broken.unlink()
    wait_for(lambda: server.request("GET", "/health").status == 200, "it to recover")
    server.stop()


def test_latencies_are_counted_by_token_and_image_and_a_lost_session_says_why(hosted):
    session = hosted.session()
    session.run("true"), session.run("sleep 0.3")
    labels = 'token="alice",image="python"'
    buckets = [
        hosted.metric(f'command_duration_seconds_bucket{{{labels},le="{most}"}}') for most in ("0.25", "300", "+Inf")
    ]
    assert (buckets[0] <= 1, buckets[1:]) == (True, [2, 2])
    assert hosted.metric(f"session_start_duration_seconds_count{{{labels}}}") == 1
    session.kill()
    wait_for(lambda: hosted.audit("session_lost"), "the loss")
    assert "killed through the Docker engine" in session.request("GET").json()["detail"]
    assert hosted.audit("session_lost")[0]["detail"] == session.request("GET").json()["detail"]


@pytest.mark.parametrize("id_comes", ["first", "last"])
def test_an_oversized_mcp_call_gets_an_error_with_its_id(hosted, project, id_comes):
    call = {
        "jsonrpc": "2.0",
        "method": "tools/call",
        "params": {"id": 1, "arguments": {"code": '\\",}"id":2,' * 500_000}},
    }
    message = {"id": "mine"} | call if id_comes == "first" else call | {"id": "mine"}
    over_http = hosted.request("POST", "/mcp", message, {"Content-Type": "application/json"}).json()
    lines = json.dumps(message) + '\n{"jsonrpc": "2.0", "id": 5, "method": "ping"}\n'
    server = project.start("serve", "--transport=stdio", env={"POOL_SIZE": "0"}, stdin=subprocess.PIPE)
    over_stdio, pong = map(json.loads, project.finish(server, lines).out.splitlines())
    assert over_http == over_stdio
    assert (over_http["id"], over_http["error"]["code"], pong["id"]) == ("mine", -32600, 5)
