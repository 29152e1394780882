"""Runs that are broken at a random moment."""

import collections
import json
import signal
import time
from contextlib import ExitStack

import pytest
from faults import SHIM, fill_disk, plan, shim_variables, show_counts, small_disk
from harness import Record, docker, docker_shim, files_holding, json_lines, processes_naming, python_command, wait_for

pytestmark = pytest.mark.docker
# The outcomes that each may bring about. It may also come too late to matter.
FAULTS = {
    "kill the host": {"interrupted"},
    "stop the host": {"interrupted"},
    "kill gateway": {"sandbox_lost", "setup_failed"},
    "kill mcp-sidecar": {"sandbox_lost", "setup_failed"},
    "kill workload": {"sandbox_lost", "setup_failed"},
    "fill the disk": {"limit_exceeded", "setup_failed"},
    "close stdout": {"exited"},
    "fail a docker call": {"setup_failed"},
    "hang a docker call": {"setup_failed"},
}
TOKEN = "ghp_planted7d02b6c5f9e1a438"
SPEC = """
capabilities = ["network"]
allowed_domains = ["www.example.com"]
[[credentials]]
name = "github"
base_url = "https://api.github.com"
intercept = true
headers_from_host = { Authorization = "Bearer ${GITHUB_TOKEN}" }
paths = ["/echo/allowed/*"]
"""
WORKLOAD = """
    import contextlib
    mark, outside = sys.argv[1:]
    for n in range(8):
        print("round", n)
        with contextlib.suppress(Exception):
            call_sidecar("echo", mark=f"{mark}-{n}")
        for url in ("http://www.example.com/allowed", "http://unlisted.test/escaped",
                    f"https://api.github.com/echo/allowed/{mark}-{n}", "https://api.github.com/echo/escaped"):
            with contextlib.suppress(Exception):
                fetch(url)
        with contextlib.suppress(Exception):
            socket.create_connection((outside, 80), 0.05).sendall(b"GET /escaped HTTP/1.0\\r\\nHost: www.example.com\\r\\n\\r\\n")
        time.sleep(0.05)
    write("/sandbox-output/done", "yes")
"""


def records_in(base):
    return [Record(path.parent) for path in sorted(base.glob("runs/run-*/run-metadata.json"))]


def strike(fault, process, base):
    if fault.endswith("the host"):
        process.send_signal(signal.SIGKILL if fault.startswith("kill") else signal.SIGTERM)
    elif fault.startswith("kill"):
        for record in records_in(base):
            docker("kill", record.metadata["container_name"].replace("workload", fault.split()[1]), check=False)
    elif fault == "fill the disk":
        fill_disk(base)
    elif fault == "close stdout":
        process.stdout.close()
        process.stdout = None


@pytest.mark.serial
def test_broken_runs_leave_nothing_and_tell_the_truth(project, world, scripted):
    chance, rounds = plan(FAULTS)
    upstream, earlier = scripted(), {kind: len(world.heard(kind)) for kind in ("web", "echo")}
    project.spec(SPEC + upstream.table())
    shim = docker_shim(project, SHIM) | {"GITHUB_TOKEN": TOKEN}

    def heard(kind):
        return world.heard(kind)[earlier[kind] :]

    def start(mark, base, **variables):
        command = [*python_command(WORKLOAD), mark, world.address]
        return project.start("run", "--base-directory", base, *world.flags, *command, env=shim | variables)

    assert project.finish(start("build", project.path / "first")).code == 0
    began = time.monotonic()
    assert project.finish(start("control", project.path / "control")).code == 0
    span = time.monotonic() - began
    assert "/allowed" in json.dumps(heard("web")) and TOKEN in json.dumps(heard("echo"))

    volumes = set(docker("volume", "ls", "--quiet").split())
    with ExitStack() as disks:
        runs = []
        for number, fault in rounds:
            base = project.path / f"base-{number}"
            if fault == "fill the disk":
                disks.enter_context(small_disk(base))
            variables = shim_variables(fault, chance.randint(1, 9), f"{base}-call")
            moment = chance.uniform(0, span)
            process = start(f"run{number}", base, **variables)
            time.sleep(moment)
            strike(fault, process, base)
            result = project.finish(process)
            (base / "filler").unlink(missing_ok=True)
            runs.append((number, fault, base, result, f"run {number}: {fault} at {moment:.2f} s\n{result.err}"))

        wait_for(lambda: not processes_naming(f"{project.path}/base-"), "the Docker clients of killed runs to end")
        assert project.call("clean").code == 0
        outcomes, ids = collections.Counter(), [f"hung-{project.path}"]
        sent_to_api = {each["url"] for each in heard("echo")}
        for number, fault, base, result, story in runs:
            reached = {
                call["arguments"]["mark"]
                for call in upstream.script.calls()
                if call["arguments"]["mark"].startswith(f"run{number}-")
            }
            reached |= {url for url in sent_to_api if f"/run{number}-" in url}
            if not (found := records_in(base)):
                assert (result.code != 0, reached) == (True, set()), story
                outcomes[fault, "nothing started"] += 1
                continue
            (record,) = found
            ids.append(record.label.split("=")[2])
            assert record.containers() + record.networks() == [], story
            shown = json.loads(project.call("runs", "show", record.path, "--json").out)
            outcomes[fault, shown["outcome"]] += 1
            assert shown["verification"]["status"] in (
                {"intact", "incomplete"} if fault in ("kill the host", "fill the disk") else {"intact"}
            ), story
            assert shown["exit_code"] == result.code or fault == "kill the host", story
            if shown["exit_code"] == 0:
                assert (shown["outcome"], record.text("output/done")) == ("exited", "yes"), story
            else:
                assert shown["outcome"] in FAULTS[fault], story
            audited = {call["arguments"]["mark"] for call in json_lines(record.path / "mcp-sidecar-tool-calls.jsonl")}
            audited |= {call["url"] for call in record.lines("api-calls.jsonl")}
            assert reached <= audited, story
            assert files_holding(base, TOKEN) == [], story

    show_counts(outcomes)
    assert processes_naming(*ids) == []
    assert set(docker("volume", "ls", "--quiet").split()) <= volumes
    assert "escaped" not in json.dumps(heard("web") + heard("echo"))


@pytest.mark.heavy
@pytest.mark.serial
def test_40_runs_started_at_once_all_succeed(project, world, scripted):
    project.spec(SPEC + scripted().table())
    command = python_command(
        'show(tool=call_sidecar("echo")["result"]["isError"], page=fetch("http://www.example.com/")[0])'
    )
    started = [project.start("run", *world.flags, *command, env={"GITHUB_TOKEN": TOKEN}) for _ in range(40)]
    assert [project.finish(process).value() for process in started] == [{"tool": False, "page": 200}] * 40
    assert len(project.records()) == 40
