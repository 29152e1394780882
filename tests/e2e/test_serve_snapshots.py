"""Snapshots, pausing, and templates whose folders start with the image's contents."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cluster
import pytest
from harness import ROOT, TEST_LABEL, docker, wait_for
from server import BOB, Server, Session

pytestmark = [pytest.mark.docker, pytest.mark.sessions]

MAKE = r"""
python3 -m venv --without-pip ~/venv && echo 'print(42)' >~/venv/lib/$(ls ~/venv/lib)/site-packages/answer.py
mkdir -p closed/inner && echo a >closed/inner/file && ln closed/inner/file hard && ln -s /etc/passwd outward
echo b >"$(printf 'odd \377\nname')" && truncate -s 1G sparse && touch -d 2001-02-03 old /tmp/t /var/tmp/v /workspace/w
python3 -c "import os; [(os.mkdir('d' * 200), os.chdir('d' * 200)) for _ in range(30)]; open('deep', 'w')"
chmod 0 old && chmod 555 closed/inner && chmod 100 closed
"""
DESCRIBE = r"""
chmod u+r closed; find . ~ /tmp /var/tmp /workspace -mindepth 1 -printf '%p %y %m %n %l %Ts\n' | sort | od -c; chmod u-r closed
"""


def test_many_sessions_start_from_one_snapshot_with_exactly_its_files(hosted):
    first = hosted.session(image="base", env={"KEPT": "yes"})
    first.output(["sh", "-ec", MAKE])
    first.start("sleep 600")
    before = first.output(DESCRIBE)
    snapshot = first.request("POST", "/snapshots", {"name": "prepared"}).json()
    assert (first.output(DESCRIBE), snapshot["size"] < 1 << 20) == (before, True)
    first.request("DELETE")

    with ThreadPoolExecutor() as pool:
        copies = list(pool.map(lambda name: hosted.session(snapshot=name), [snapshot["id"], "prepared", "prepared"]))
    for copy in copies:
        assert copy.output(DESCRIBE) == before
        assert copy.output("~/venv/bin/python -m answer; echo $KEPT; pgrep sleep; rm hard") == "42\nyes\n"
        copy.request("DELETE")
    assert hosted.request("DELETE", "/snapshots/prepared").status == 204
    assert hosted.request("POST", "/sessions", {"snapshot": "prepared"}).error == (404, "no_such_snapshot")


def test_a_paused_session_frees_its_sandbox_and_outlives_its_server(project):
    server = Server.start(project, MAX_SESSIONS="1")
    session = server.session(labels={"job": "1"}, memory="256m")
    session.output("echo kept >file")
    session.start("while :; do date >>log; done")
    assert session.request("POST", "/pause").json()["state"] == "paused"
    assert session.request("POST", "/exec", {"command": "true"}).error == (409, "session_paused")
    lapsing = server.session(on_timeout="pause", lifetime=2)
    wait_for(lambda: lapsing.request("GET").json()["state"] == "paused", "the pause")
    at_shutdown = server.session(on_timeout="pause")
    server.stop()

    server = Server.start(project, MAX_CONTAINER_MEMORY="384m")
    assert replace(at_shutdown, server=server).request("POST", "/resume").json()["memory"] == 384 << 20
    replace(at_shutdown, server=server).request("DELETE")
    session = replace(session, server=server)
    assert [each["state"] for each in server.request("GET", "/sessions?label=job=1").json()["sessions"]] == ["paused"]
    with ThreadPoolExecutor() as pool:
        resumed = list(pool.map(lambda _: session.request("POST", "/resume").json(), range(3)))
    assert {(each["container_name"], each["memory"]) for each in resumed} == {(resumed[0]["container_name"], 256 << 20)}
    assert (session.output("cat file"), session.request("GET", "/commands").json()) == ("kept\n", {"commands": []})
    assert replace(lapsing, server=server).request("DELETE").status == 204
    assert server.request("GET", "/snapshots").json() == {"snapshots": []}
    server.stop()


def test_a_quota_refuses_without_losing_the_session_and_snapshots_expire(project):
    server = Server.start(project, SNAPSHOT_QUOTA="1m", SNAPSHOT_EXPIRY_SECONDS="3", MCP_SNAPSHOT_FOLDER="kept")
    session = server.session()
    session.output("head -c 700000 /dev/urandom >big")
    command = session.start("sleep 600")
    saved = session.request("POST", "/snapshots").json()
    assert [session.request("POST", part).error for part in ("/snapshots", "/pause")] == [(413, "snapshot_quota")] * 2
    assert (session.output("wc -c <big"), session.request("GET", command).json()["state"]) == ("700000\n", "running")
    assert [each.name for each in (project.path / "kept/token-default").iterdir()] == [saved["id"]]
    wait_for(lambda: server.request("GET", "/snapshots/" + saved["id"]).status == 404, "it to expire")
    server.stop()
    again = Server.start(project, MCP_SNAPSHOT_FOLDER="kept")
    wait_for(lambda: not any((project.path / "kept/token-default").iterdir()), "its files to go")
    assert again.audit("snapshot_removed")[0]["reason"] == "expired"


def test_a_snapshot_of_format_1_opens_and_a_later_format_is_named(project):
    folder = shutil.copytree(
        ROOT / "tests/samples/snapshot-1", project.path / "kept/token-default/0123456789abcdef01234567"
    )
    server = Server.start(project, MCP_SNAPSHOT_FOLDER="kept")
    session = Session(server, {"id": folder.name})
    assert session.request("POST", "/resume").json()["labels"] == {"sample": "1"}
    assert session.output("cat note ~/link; echo $GREETING") == "saved\nsaved\nhello\n"
    project.write("kept/token-default/abcdef/manifest.json", json.dumps({"format_version": 2}))
    assert b"a later release saved it" in server.request("POST", "/sessions", {"snapshot": "abcdef"}).body
    server.stop()


def test_mcp_saves_pauses_and_resumes(hosted):
    def call(tool, **arguments):
        return hosted.tool(tool, **arguments)["result"]["structuredContent"]

    first = call("sandbox_initialize")["container_id"]
    call("write_file_sandbox", container_id=first, file_name="a", file_contents="kept")
    saved = call("sandbox_snapshot", action="save", container_id=first)
    assert call("sandbox_snapshot", action="pause", container_id=first)["paused"]
    call("sandbox_snapshot", action="resume", container_id=first)
    for each in (first, call("sandbox_initialize", snapshot=saved["id"])["container_id"]):
        assert call("read_file_sandbox", container_id=each, path="a")["text"] == "kept"
        call("sandbox_stop", container_id=each)
    assert call("sandbox_snapshot", action="delete", snapshot=saved["id"]) == {"snapshots": []}


def test_one_tenant_reaches_nothing_of_anothers(hosted):
    live, paused = hosted.session(), hosted.session()
    command = live.start("sleep 600")
    snapshot = live.request("POST", "/snapshots", {"name": "alices"}).json()["id"]
    paused.request("POST", "/pause").json()
    bob = replace(hosted, token=BOB)
    fills = {"{command}": command.rpartition("/")[2], "{port}": "8000", "{path}": "a"}
    for route, methods in hosted.request("GET", "/openapi.json").json()["paths"].items():
        if "{id}" not in route:
            continue
        for name in (
            live.described["id"],
            paused.described["id"],
            snapshot,
            "alices",
            f"..%2Ftoken-alice%2F{snapshot}",
        ):
            path = route.replace("{id}", name)
            for placeholder, value in fills.items():
                path = path.replace(placeholder, value)
            for method in methods.keys() - {"parameters"}:
                assert bob.request(method.upper(), path).error in [
                    (404, "no_such_session"),
                    (404, "no_such_snapshot"),
                ], path
            assert bob.request("POST", "/sessions", {"snapshot": name}).status == 404
    assert (
        bob.request("GET", "/sessions").json()["sessions"] == bob.request("GET", "/snapshots").json()["snapshots"] == []
    )
    for tool, arguments in [
        ("run_code", {"code": "1", "stateful": True}),
        ("read_file_sandbox", {"path": "a"}),
        ("sandbox_background", {}),
        ("sandbox_interpreter", {"action": "restart"}),
        ("sandbox_port", {"port": 80}),
        ("sandbox_extend", {"remaining": 1}),
        *(("sandbox_snapshot", {"action": action}) for action in ("save", "pause", "resume")),
    ]:
        for target in (live, paused):
            result = bob.tool(tool, container_id=target.described["id"], **arguments)["result"]
            assert result["structuredContent"]["error"]["code"] == "no_such_session", tool
    assert live.request("GET", command).json()["state"] == "running"
    assert paused.request("POST", "/resume").status == hosted.request("GET", "/snapshots/" + snapshot).status == 200
    hosted.request("DELETE", "/snapshots/" + snapshot)


def test_a_templates_folders_start_with_the_images_contents_and_can_be_edited(project):
    project.write(
        "image/Dockerfile",
        f"""FROM mcpsidecar-base:bookworm
LABEL {TEST_LABEL}=1
RUN mkdir -p /testbed/src /opt/env /app && cd /testbed && echo old >src/code && ln -s src/code link && \\
    printf '#!/bin/sh\\necho ran\\n' >run && chmod +x run && touch -d 2001-02-03 src/code && echo env >/opt/env/file && echo app >/app/file
""",
    )
    name = "mcpsidecar-test-testbed:latest"
    docker("build", "-q", "-t", name, project.path / "image")
    if cluster.HOME:
        cluster.load(name, name)
    template = {"base": name, "workdir": "/testbed/", "writable": ["/opt/env", "/app", "/absent", "/testbed/src"]}
    server = Server.with_config(project, {"sandbox": {"templates": {"eval": template, "plain": {"base": name}}}})
    session = server.session(image="eval")
    seen = session.output("pwd; ./run; date -r src/code +%Y; cat link /opt/env/file /app/file; ls -A /absent")
    assert seen.split() == ["/testbed", "ran", "2001", "old", "env", "app"]
    assert session.request("PUT", "/files/src/code", b"new").json()["path"] == "/testbed/src/code"
    session.output("rm run /opt/env/file; touch /absent/a")
    copy = server.session(snapshot=session.request("POST", "/snapshots").json()["id"])
    assert copy.output("cat link; ls /opt/env /absent .").split() == [
        "new.:",
        "link",
        "src",
        "/absent:",
        "a",
        "/opt/env:",
    ]
    assert session.request("POST", "/reset").status == 200
    assert session.output("cat link") == "old\n"
    plain = server.session(image="plain")
    assert "Read-only" in plain.run("touch /testbed/a")["stderr"]
    server.stop()
    docker("rmi", "--force", session.described["image_id"], plain.described["image_id"], name, check=False)
