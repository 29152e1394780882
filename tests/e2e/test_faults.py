"""Runs that are broken at a random moment. FAULT_RUNS and FAULT_SEED choose how many, and which."""

import collections
import json
import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from harness import Record, docker, docker_shim, json_lines, processes_naming, python_command, wait_for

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
SPEC = 'capabilities = ["network"]\nallowed_domains = ["www.example.com"]\n'
WORKLOAD = """
    import contextlib
    mark, outside = sys.argv[1:]
    for n in range(12):
        print("round", n)
        with contextlib.suppress(Exception):
            call_sidecar("echo", mark=f"{mark}-{n}")
        with contextlib.suppress(Exception):
            fetch("http://www.example.com/allowed")
        with contextlib.suppress(Exception):
            fetch("http://unlisted.test/escaped")
        with contextlib.suppress(Exception):
            socket.create_connection((outside, 80), 0.05).sendall(b"GET /escaped HTTP/1.0\\r\\nHost: www.example.com\\r\\n\\r\\n")
        time.sleep(0.05)
    write("/sandbox-output/done", "yes")
"""
# The calls are numbered by the first folder that each can make.
SHIM = """
    [ -n "$FAULT" ] || exec $DOCKER "$@"
    for ((n = 1; ; n++)); do mkdir "$FAULT_COUNT.$n" 2>/dev/null && break; done
    if ((n == FAULT_CALL)); then
      [[ $FAULT == hang* ]] && exec -a "hung-$FAULT_COUNT" sleep 600
      echo "Error response from daemon: an injected fault" >&2; exit 1
    fi
"""


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "faults", folder]).returncode != 0:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def records_in(base):
    return [Record(path.parent) for path in sorted(base.glob("runs/run-*/run-metadata.json"))]


def strike(fault, process, base):
    if fault.endswith("the host"):
        process.send_signal(signal.SIGKILL if fault.startswith("kill") else signal.SIGTERM)
    elif fault.startswith("kill"):
        for record in records_in(base):
            docker("kill", record.metadata["container_name"].replace("workload", fault.split()[1]), check=False)
    elif fault == "fill the disk":
        with suppress(OSError):
            (base / "filler").write_bytes(bytes(4 << 20))
    elif fault == "close stdout":
        process.stdout.close()
        process.stdout = None


def test_broken_runs_leave_nothing_and_tell_the_truth(project, world, scripted):
    seed, count = int(os.environ.get("FAULT_SEED", 1)), int(os.environ.get("FAULT_RUNS", len(FAULTS)))
    print(f"FAULT_SEED={seed} FAULT_RUNS={count}")
    chance, upstream, earlier = random.Random(seed), scripted(), len(world.heard("web"))
    project.spec(SPEC + upstream.table())
    shim = docker_shim(project, SHIM)

    def start(mark, base, **variables):
        command = [*python_command(WORKLOAD), mark, world.address]
        return project.start("run", "--base-directory", base, *world.flags, *command, env=shim | variables)

    assert project.finish(start("build", project.path / "first")).code == 0
    began = time.monotonic()
    assert project.finish(start("control", project.path / "control")).code == 0
    span = time.monotonic() - began
    assert any("/allowed" in json.dumps(heard) for heard in world.heard("web")[earlier:])

    volumes = set(docker("volume", "ls", "--quiet").split())
    with ExitStack() as disks:
        runs = []
        for number in range(count):
            fault, base = list(FAULTS)[number % len(FAULTS)], project.path / f"base-{number}"
            if fault == "fill the disk":
                disks.enter_context(small_disk(base))
            variables = {"FAULT": fault, "FAULT_CALL": str(chance.randint(1, 9)), "FAULT_COUNT": f"{base}-call"}
            moment = chance.uniform(0, span)
            process = start(
                f"run{number}", base, **(variables | {"MCPSIDECAR_DOCKER_TIMEOUT": "8s"} if "docker" in fault else {})
            )
            time.sleep(moment)
            strike(fault, process, base)
            result = project.finish(process)
            (base / "filler").unlink(missing_ok=True)
            runs.append((number, fault, base, result, f"run {number}: {fault} at {moment:.2f} s\n{result.err}"))

        wait_for(lambda: not processes_naming(f"{project.path}/base-"), "the Docker clients of killed runs to end")
        assert project.call("clean").code == 0
        outcomes, ids = collections.Counter(), [f"hung-{project.path}"]
        for number, fault, base, result, story in runs:
            reached = {
                call["arguments"]["mark"]
                for call in upstream.script.calls()
                if call["arguments"]["mark"].startswith(f"run{number}-")
            }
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
            assert reached <= audited, story

    print(*(f"{times:4} {fault}: {outcome}" for (fault, outcome), times in sorted(outcomes.items())), sep="\n")
    assert processes_naming(*ids) == []
    assert set(docker("volume", "ls", "--quiet").split()) <= volumes
    assert [heard for heard in world.heard("web")[earlier:] if "escaped" in json.dumps(heard)] == []


@pytest.mark.heavy
def test_40_runs_started_at_once_all_succeed(project, world, scripted):
    project.spec(SPEC + scripted().table())
    command = python_command(
        'show(tool=call_sidecar("echo")["result"]["isError"], page=fetch("http://www.example.com/")[0])'
    )
    started = [project.start("run", *world.flags, *command) for _ in range(40)]
    assert [project.finish(process).value() for process in started] == [{"tool": False, "page": 200}] * 40
    assert len(project.records()) == 40
