"""A server that is broken at a random moment while it saves, restores, pauses and resumes a session."""

import collections
import http.client
import json
import signal
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
from faults import SHIM, fill_disk, plan, seconds_of, shim_variables, show_counts, small_disk, with_fault
from harness import docker, docker_shim, processes_naming, wait_for
from server import Server, Session

pytestmark = [pytest.mark.docker, pytest.mark.heavy]
FAULTS = ["kill the server", "stop the server", "kill the containers", "fill the disk", "fail a docker call"]
MAKE = "for n in 1 2 3; do head -c 1000000 /dev/urandom | tee ~/$n >$n; done; sha256sum [123] ~/[123] >/tmp/sums"
CHECK = "sha256sum --check --quiet /tmp/sums && cat /tmp/sums"


class Job:
    """Goes on until a step fails, and notes what the server has confirmed."""

    def __init__(self, server):
        self.server, self.saved, self.files, self.step = server, set(), None, "create"

    def work(self):
        with suppress(AssertionError, OSError, http.client.HTTPException):
            session = self.server.session()
            self.files = session.output(f"{MAKE}; {CHECK}")
            self.step = "save"
            snapshot = session.request("POST", "/snapshots").json()["id"]
            self.saved.add(snapshot)
            self.step = "restore"
            self.server.session(snapshot=snapshot)
            self.step = "pause"
            self.saved.add(session.request("POST", "/pause").json()["id"])
            self.step = "resume"
            session.request("POST", "/resume").json()
            self.step = "none"


def strike(fault, server, folder):
    if fault.endswith("the server"):
        server.process.send_signal(signal.SIGKILL if fault.startswith("kill") else signal.SIGTERM)
    elif fault == "kill the containers" and server.audit("session_start"):
        docker("kill", *server.leftovers(), check=False)
    elif fault == "fill the disk":
        fill_disk(folder)


def check_snapshots(job, checker, story):
    """Every snapshot that was confirmed is there, unless it was resumed. Every one that is there is whole."""
    listed = {each["id"]: each["paused"] for each in checker.request("GET", "/snapshots").json()["snapshots"]}
    resumed = {each["snapshot"] for each in job.server.audit("snapshot_removed") if each["reason"] == "resumed"}
    recorded = {each["snapshot"] for each in job.server.audit("snapshot_saved")}
    assert job.saved - resumed <= set(listed) <= recorded, story
    for snapshot, is_paused in listed.items():
        session = Session(checker, {"id": snapshot}) if is_paused else checker.session(snapshot=snapshot)
        session = replace(session, described=session.request("POST", "/resume").json())
        assert session.output(CHECK) == job.files, story
        session.request("DELETE")
        checker.request("DELETE", "/snapshots/" + snapshot)


@pytest.mark.serial
def test_a_broken_server_loses_no_snapshot(project):
    chance, rounds = plan(FAULTS)
    shim, outcomes = docker_shim(project, SHIM), collections.Counter()
    with small_disk(project.path / "kept", "32m") as folder:
        start = partial(Server.start, project, MCP_SNAPSHOT_FOLDER=str(folder), **shim)
        checker = start()
        checker.session().request("DELETE")
        control = Job(start())
        span = seconds_of(control.work)
        control.server.stop()
        assert control.step == "none"
        check_snapshots(control, checker, "")

        for number, fault in rounds:
            job = Job(start(**shim_variables(fault, chance.randint(3, 9), project.path / f"calls-{number}")))
            server, moment = job.server, chance.uniform(0, span)
            with_fault(job.work, moment, partial(strike, fault, server, folder))
            server.process.terminate()
            ended = project.finish(server.process)
            story = f"round {number}: {fault} at {moment:.2f} s; the step that failed: {job.step}\n{ended.err}"
            outcomes[fault, "the step that failed: " + job.step] += 1
            was_killed = fault == "kill the server"
            assert ended.code == (-signal.SIGKILL if was_killed else 0), story
            verified = json.loads(project.call("runs", "verify", server.audit_log, "--json").out)
            assert verified["status"] == ("incomplete" if was_killed else "intact"), story

            (folder / "filler").unlink(missing_ok=True)
            check_snapshots(job, checker, story)
            # A killed server's draft is removed after two hours, since another server might be writing it.
            for left in folder.glob("token-default/*"):
                assert was_killed and left.name.startswith(".draft-"), story
                for file in left.iterdir():
                    file.unlink()
                left.rmdir()
            assert project.call("clean").code == 0
            if started := server.audit("session_start"):
                run = started[0]["container_name"].split("-")[1]
                wait_for(lambda: not processes_naming(run) and not server.leftovers(), story)  # noqa: B023
        checker.stop()
    show_counts(outcomes)
