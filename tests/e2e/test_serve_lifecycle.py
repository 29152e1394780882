"""Sessions, tokens and the pool, and the server's start and end."""

import http.client
import json
import signal
import ssl
import subprocess
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cluster
import jsonschema
import pytest
from harness import BINARY, FIXTURES, TEST_LABEL, docker, docker_shim, inspect, wait_for
from openapi_spec_validator import validate
from server import Server
from websockets.sync.client import connect
from world import World, internal_network, write_certificates

pytestmark = pytest.mark.sessions


@pytest.mark.docker
def test_sessions_are_listed_reset_and_deleted_as_the_openapi_document_says(server):
    document = server.request("GET", "/openapi.json").json()
    validate(document)
    one, two, other = (
        server.session(labels=labels) for labels in ({"job": "7", "n": "a b"}, {"job": "7"}, {"job": "8"})
    )
    for name, value in [
        ("Session", one.described),
        ("ExecResult", one.run("touch x")),
        ("Listing", one.request("GET", "/files").json()),
    ]:
        jsonschema.validate(value, document["components"]["schemas"][name] | {"additionalProperties": False})

    assert [each["id"] for each in server.request("GET", "/sessions?label=job=7&label=n=a+b").json()["sessions"]] == [
        one.described["id"]
    ]
    assert one.request("POST", "/reset").json()["container_name"] != one.described["container_name"]
    assert one.output("ls") == ""
    assert [server.request("DELETE", "/sessions" + query).status for query in ("", "?labels=job=7")] == [400, 400]
    assert sorted(server.request("DELETE", "/sessions?label=job=7").json()["deleted"]) == sorted(
        [one.described["id"], two.described["id"]]
    )
    assert (two.request("GET").error, other.request("DELETE").status) == ((404, "no_such_session"), 204)
    assert server.leftovers() == []


@pytest.mark.docker
def test_a_request_may_lower_a_limit_and_never_raise_one(server):
    for raised in (
        {"cpus": 2},
        {"memory": "1g"},
        {"disk": "1g"},
        {"pids": 999},
        {"timeout": "25h"},
        {"idle_timeout": "25h"},
        {"lifetime": "25h"},
        {"network": True},
    ):
        assert server.request("POST", "/sessions", raised).error == (400, "over_limit")
    assert server.request("POST", "/sessions", {"image": "ubuntu"}).error == (403, "image_not_allowed")

    idle, old = server.session(idle_timeout=0.5), server.session(lifetime=3, pids=20)
    assert (
        old.output(
            "cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max; true"
            if not cluster.HOME
            else ["bash", "-c", "ulimit -Hu"]
        )
        == "21\n"
    )
    assert old.run("sleep 50")["outcome"] == "sandbox_lost"
    assert b"has ended (idle)" in idle.request("GET").body
    assert b"has ended (lifetime)" in old.request("GET").body


@pytest.mark.docker
def test_each_token_has_its_own_sessions_images_and_quota(project):
    project.write(
        "serve.yaml",
        """
        auth:
          tokens:
            - {name: small, token: 00123, maxSessions: 1, images: [python]}
        sandbox: {maxSessions: 2}
    """,
    )
    server = Server.start(project, "--config", "serve.yaml")
    small = replace(server, token="00123")
    assert [replace(server, token=token).request("GET", "/sessions").status for token in ("", "123", "00123")] == [
        401,
        401,
        200,
    ]
    assert small.request("POST", "/sessions", {"image": "cpp"}).error == (403, "image_not_allowed")

    theirs = small.session()
    assert small.request("POST", "/sessions").error == (429, "quota")
    assert (server.request("GET", theirs.path).status, server.request("GET", "/sessions").json()) == (
        404,
        {"sessions": []},
    )
    server.session()
    full = server.request("POST", "/sessions")
    assert (full.error, full.headers["Retry-After"]) == ((429, "at_capacity"), "2")
    theirs.request("DELETE")
    server.session()
    assert [entry["owner"] for entry in server.audit("session_start")] == ["small", "default", "default"]
    assert (server.metric("sessions"), server.metric('requests_refused_total{status="429"}')) == (2, 2)

    foreign = docker("run", "-di", "--label", TEST_LABEL, "--network=none", "mcpsidecar-base:bookworm", "cat")
    try:
        assert server.request("DELETE", "/sessions/" + foreign).status == 404
        server.stop()
        assert inspect(foreign)["State"]["Running"]
    finally:
        docker("rm", "--force", foreign)


@pytest.mark.docker
def test_the_pool_hands_each_sandbox_out_once(project):
    server = Server.start(project, POOL_SIZE="1")
    names = set()
    for _ in range(2):
        wait_for(lambda: server.metric("pool_ready") == 1, "the pool", 600)
        session = server.session(timeout=5)
        assert session.output("ls; touch mine") == ""
        names.add(session.described["container_name"])
        session.request("DELETE")
    server.session(memory="100m")
    assert (len(names), [entry["pooled"] for entry in server.audit("session_start")]) == (2, [True, True, False])
    server.stop()


@pytest.mark.docker
@pytest.mark.docker_only
def test_a_client_that_leaves_frees_its_place_and_a_delete_wins_over_a_reset(project):
    # Docker waits for as long as the file `hold` is there.
    shim = docker_shim(project, f"cd {project.path}; while [ -e hold ]; do touch held; sleep 0.05; done")
    server = Server.start(project, MAX_SESSIONS="1", **shim)
    hold, held = project.write("hold", ""), project.path / "held"
    leaver = http.client.HTTPConnection("127.0.0.1", server.port)
    leaver.request("POST", "/sessions", headers=server.headers)
    wait_for(held.exists, "the image to be looked for")
    leaver.close()
    wait_for(lambda: server.metric('requests_refused_total{status="503"}'), "the request to be given up", 10)
    hold.unlink()
    session = server.session()

    held.unlink()
    hold.touch()
    with ThreadPoolExecutor() as pool:
        resetting = pool.submit(session.request, "POST", "/reset")
        wait_for(held.exists, "the new sandbox to be started")
        deleting = pool.submit(session.request, "DELETE")
        wait_for(lambda: session.request("GET").status == 404, "the session to end")
        hold.unlink()
        assert (deleting.result().status, resetting.result().error) == (204, (404, "no_such_session"))
    server.stop()


@pytest.mark.docker
def test_sigterm_lets_a_running_command_finish(project):
    server = Server.start(project)
    session = server.session()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.output, "sleep 3; echo finished")
        wait_for(lambda: server.audit("command_start"), "the command")
        server.process.terminate()
        wait_for(lambda: server.request("GET", "/health").status == 503, "the drain")
        assert server.request("POST", "/sessions").error == (503, "stopping")
        assert running.result() == "finished\n"
    assert server.process.wait(120) == 0
    assert (server.leftovers(), server.audit("session_end")[-1]["reason"]) == ([], "shutdown")


@pytest.mark.docker
@pytest.mark.docker_only
def test_the_network_goes_through_the_lists_and_sigkill_leaves_nothing_running(project, world):
    lists = {
        "DISABLE_NETWORK": "false",
        "SANDBOX_ALLOWED_DOMAINS": ".example.com, .microsoft.com",
        "SANDBOX_DENIED_DOMAINS": "www.microsoft.com",
    }
    server = Server.start(project, *world.flags, **lists)
    one, two, offline = server.session(), server.session(), server.session(network=False)
    attempts = (FIXTURES / "attempts.py").read_text()
    address = two.output("python -m http.server 9000 >/dev/null 2>&1 & hostname -i").strip()
    wait_for(
        lambda: two.python(attempts + f"show(own=attempt(connect, '{address}', 9000))") == {"own": "ok"}, "the listener"
    )

    seen = one.python(
        attempts
        + f"""show(other=attempt(connect, '{address}', 9000), statuses=[fetch(url)[0] for url in
        ('https://www.example.com', 'http://www.microsoft.com', 'http://unlisted.test')])"""
    )
    assert seen == {"statuses": [200, 403, 403], "other": "ECONNREFUSED"}
    assert offline.output("echo $HTTP_PROXY; ls /proc/sys/net/ipv4/conf").split() == ["all", "default", "lo"]
    one.request("DELETE")
    assert sorted(entry["allowed"] for entry in server.audit("egress") if entry["session"] == one.described["id"]) == [
        False,
        False,
        True,
    ]

    server.process.send_signal(signal.SIGKILL)
    wait_for(lambda: server.leftovers() == [], "the containers to go")


INDEX = """
import http.server, ssl
server = http.server.ThreadingHTTPServer(("", 443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
"""


@pytest.mark.docker
@pytest.mark.docker_only
def test_pip_installs_from_a_stand_in_for_pypi(project, agent_image):
    folder = project.path / "index"
    (folder / "simple/answer").mkdir(parents=True)
    write_certificates(folder, ["pypi.org"])
    with zipfile.ZipFile(folder / "simple/answer/answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "def main(): print(42)")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "entry_points.txt": "[console_scripts]\nanswer = answer:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr("answer-1.dist-info/" + name, text)

    with internal_network("--opt", "com.docker.network.bridge.inhibit_ipv4=true") as network:
        index = docker(
            *("run", "--detach", "--label", TEST_LABEL, "--network", network, "--network-alias=pypi.org"),
            *("--dns=127.0.0.1", "--user=0", f"--volume={folder}:/index:ro", "--workdir=/index"),
            *(agent_image, "python", "-c", INDEX),
        )
        try:
            wait_for(lambda: "ready" in docker("logs", index), "the index")
            world = World(network, inspect(index)["NetworkSettings"]["Networks"][network]["IPAddress"], folder)
            server = Server.start(project, *world.flags, DISABLE_NETWORK="false")
            assert server.session().output("pip install -q answer && answer") == "42\n"
            server.stop()
            assert {(entry["host"], entry["allowed"]) for entry in server.audit("egress")} == {("pypi.org", True)}
        finally:
            project.stop_all()
            docker("rm", "--force", index)


@pytest.mark.docker
@pytest.mark.docker_only
def test_an_image_with_no_shell_or_libc_works_and_so_does_an_operators_template(project):
    project.write("image/Dockerfile", f"FROM scratch\nLABEL {TEST_LABEL}=1\nCOPY program /somewhere/program")
    subprocess.run(["cp", BINARY, project.path / "image/program"], check=True)
    docker("build", "-q", "-t", "mcpsidecar-test-bare", project.path / "image")
    project.write(
        "serve.json",
        json.dumps(
            {
                "sandbox": {
                    "imageAllowlist": ["mcpsidecar-test-bare"],
                    "templates": {"mine": {"base": "mcpsidecar-base:bookworm"}},
                }
            }
        ),
    )
    server = Server.start(project, "--config", "serve.json")
    session = server.session()
    session.request("PUT", "/files/a", b"content").json()
    assert session.request("GET", "/files/a").body == b"content"
    assert session.output(["/somewhere/program", "--version"]).startswith("mcpsidecar")
    assert server.session(image="mine").output("echo mine") == "mine\n"
    assert server.request("POST", "/sessions", {"image": "python"}).status == 403
    server.stop()
    docker("rmi", "--force", session.described["image_id"], "mcpsidecar-test-bare")


@pytest.mark.docker
def test_tls_serves_rest_and_websockets(project):
    write_certificates(project.path, ["localhost"])
    server = Server.start(project, MCP_TLS_CERTIFICATE="server.pem", MCP_TLS_KEY="server.pem")
    context = ssl.create_default_context(cafile=project.path / "ca.pem")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with opener.open(
        urllib.request.Request(f"https://localhost:{server.port}/sessions", b"{}", server.headers)
    ) as reply:
        url = f"wss://localhost:{server.port}{reply.headers['Location']}/exec"
    with connect(url, ssl=context, proxy=None, additional_headers=server.headers, max_queue=None) as socket:
        socket.send(json.dumps({"command": ["cat"]}))
        for _ in range(2000):
            socket.send(b"x" * 1000)
        socket.send(json.dumps({"type": "eof"}))
        assert sum(len(json.loads(message).get("text", "")) for message in socket) == 2_000_000
    server.stop()


@pytest.mark.docker_only
def test_health_and_create_say_when_the_engine_is_down(project):
    project.write("bin/docker", "#!/bin/sh\necho 'Cannot connect to the Docker daemon' >&2; exit 1").chmod(0o755)
    server = Server.start(project, PATH=str(project.path / "bin"))
    health = server.request("GET", "/health")
    assert (health.status, json.loads(health.body)["status"]) == (503, "engine_down")
    assert server.request("POST", "/sessions").error == (503, "sandbox_unavailable")


@pytest.mark.docker
@pytest.mark.docker_only
def test_a_missing_layer_gives_no_session(project):
    without = 'for word; do shift; [[ $word == --read-only ]] || set -- "$@" "$word"; done'
    server = Server.start(project, **docker_shim(project, without))
    refused = server.request("POST", "/sessions")
    assert (refused.status, b"read_only_root is not in force" in refused.body) == (503, True)
    assert b"read_only_root is not in force" in server.request("GET", "/health").body


@pytest.mark.docker
@pytest.mark.docker_only
def test_a_start_that_hangs_is_given_up(project):
    shim = docker_shim(project, "[[ $* == run*-session-* ]] && exec sleep 600")
    server = Server.start(project, POOL_SIZE="0", MCPSIDECAR_DOCKER_TIMEOUT="3s", **shim)
    assert server.request("POST", "/sessions").error == (503, "sandbox_unavailable")


def test_a_connection_outlives_a_request_that_states_no_length(project):
    server = Server.start(project)
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=5)
    for _ in range(2):
        connection.request("DELETE", "/sessions?label=a=b", headers=server.headers)
        assert json.load(connection.getresponse()) == {"deleted": []}
    connection.close()


def test_an_empty_variable_does_not_hide_the_env_files_token(project):
    project.write(".env", "MCP_AUTH_TOKEN=from-the-file")
    server = Server.start(project, MCP_AUTH_TOKEN="")
    assert [replace(server, token=token).request("GET", "/sessions").status for token in ("", "from-the-file")] == [
        401,
        200,
    ]


def test_without_a_token_it_serves_only_loopback_and_no_other_site(project):
    assert "MCP_AUTH_TOKEN" in project.call("serve", "--host", "0.0.0.0", "--port", 0).err
    server = Server.start(project, MCP_AUTH_TOKEN="")
    assert "no token is set" in server.said_at_start
    given = [{}, {"Origin": "http://rebound.test"}, {"Host": "rebound.test"}]
    assert [server.request("GET", "/sessions", None, headers).status for headers in given] == [200, 403, 403]
