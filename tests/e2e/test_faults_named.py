"""A day's work in a named sandbox, broken at a random moment, day after day."""

import collections
import json
import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from faults import SHIM, plan, seconds_of, shim_variables, show_counts, with_fault
from harness import BINARY, docker, docker_shim, processes_naming, wait_for
from terminal import Terminal

pytestmark = [pytest.mark.docker, pytest.mark.heavy]
# The outcomes that each may bring about, beside that of a run that is stopped.
FAULTS = {
    "kill every process": set(),
    "terminate every process": set(),
    "kill the command": set(),
    "kill workload": {"sandbox_lost", "setup_failed"},
    "kill gateway": {"sandbox_lost", "setup_failed"},
    "fail a docker call": {"setup_failed"},
}


class Day:
    """Goes on until a step fails. Notes the lines that it tried to save, and those that the sandbox confirmed."""

    def __init__(self, named, world):
        self.named, self.project, self.world = named, named.project, world
        self.tried, self.saved, self.last_step = set(), set(), ""

    def work(self, mark, environment):
        with (self.project.path / "host.txt").open("a") as file:
            print(mark, file=file)
        start = ["run", "--name=dev", "--detach", *self.world.flags, "--", "bash", "--norc"]
        steps = {
            "start": partial(self.call, *start, env=environment),
            "attach": partial(self.save, mark + "-typed", self.type),
            "exec": partial(self.save, mark + "-exec", partial(self.call, "exec", "dev", "--", "sh", "-c")),
            "diff": partial(self.call, "runs", "diff", "dev"),
            "apply": partial(self.call, "runs", "apply", "dev"),
            "later exec": partial(self.save, mark + "-later", partial(self.call, "exec", "dev", "--", "sh", "-c")),
            "stop": partial(self.call, "stop", "dev"),
        }
        self.last_step = next((name for name, step in steps.items() if not step()), "none")

    def call(self, *arguments, **options):
        return self.project.call(*arguments, **options).code == 0

    def save(self, line, run):
        self.tried.add(line)
        if succeeded := run(f"echo {line} >>sandbox.txt && echo {line} >>ignored.log && echo {line} >>~/home.txt"):
            self.saved.add(line)
        return succeeded

    def type(self, script):
        terminal = Terminal(self.project, "attach", "dev")
        try:
            with suppress(AssertionError):
                wait_for(lambda: not terminal.restored or terminal.process.poll() is not None, "the terminal")
                terminal.type(script + " && echo $((6 * 7))nd\n")
                terminal.expect("42nd")
                terminal.type("\x1c")
            terminal.wait()
            return b"42nd" in terminal.screen
        finally:
            os.close(terminal.master)
            os.close(terminal.slave)


def processes_of(project):
    """The test has started each of them, or the command that detached it."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (path / "cwd").readlink() == project.path and (path / "exe").samefile(BINARY):
                found.append(int(path.name))
    return found


def strike(fault, project):
    if fault.endswith("every process"):
        for process in processes_of(project):
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL if fault.startswith("kill") else signal.SIGTERM)
    elif fault == "kill the command":
        project.started[-1].kill()
    elif fault.startswith("kill"):
        name = project.records()[-1].metadata["container_name"]
        docker("kill", name.replace("workload", fault.split()[1]), check=False)


def stop(named):
    wait_for(lambda: named.project.call("stop", "dev") and not processes_of(named.project), "the sandbox to stop")


def check_files(day, marks, story):
    """Applies the sandbox's work, and compares both sides with what was saved."""
    project = day.project
    for step in ("diff", "apply"):
        done = project.call("runs", step, "dev")
        assert done.code == 0, story + done.err
    started = project.call(
        "run", "--name=dev", "--", "sh", "-c", "tail -n+1 host.txt sandbox.txt ignored.log ~/home.txt"
    )
    assert started.code == 0, story + started.err
    host_lines, *own_files = (part.split()[2:] for part in started.out.split("==>")[1:])
    assert host_lines == (project.path / "host.txt").read_text().split() == marks, story
    assert own_files[0] == (project.path / "sandbox.txt").read_text().split(), story
    for lines in own_files:
        assert day.saved <= set(lines) <= day.tried and len(lines) == len(set(lines)), story


def check_record(project, record, fault, story):
    shown = json.loads(project.call("runs", "show", record.path, "--json").out)
    may_be_cut = fault in ("kill every process", "kill the command")
    assert shown["verification"]["status"] in ({"intact", "incomplete"} if may_be_cut else {"intact"}), story
    assert shown["outcome"] in FAULTS[fault] | {"interrupted"}, story
    assert record.containers() == [], story


def test_a_broken_sandbox_loses_no_saved_work(project, named, world):
    chance, rounds = plan(FAULTS)
    day, shim, marks = Day(named, world), docker_shim(project, SHIM), ["first", "control"]
    project.write(".gitignore", "*.log\nstate/\nshim/\n")
    day.work("first", shim)
    span = seconds_of(lambda: day.work("control", shim))
    assert (day.last_step, len(day.saved)) == ("none", 6)
    check_files(day, marks, "")

    outcomes = collections.Counter()
    for number, fault in rounds:
        marks.append(f"day{number}")
        earlier, moment = project.records(), chance.uniform(0, span)
        environment = shim | shim_variables(fault, chance.randint(1, 7), project.path / f"state/calls-{number}")
        with_fault(partial(day.work, marks[-1], environment), moment, partial(strike, fault, project))
        story = f"day {number}: {fault} at {moment:.2f} s; the step that failed: {day.last_step}\n"
        outcomes[fault, "the step that failed: " + day.last_step] += 1
        stop(named)
        broken = [record for record in project.records() if record not in earlier]
        check_files(day, marks, story)
        for record in broken:
            check_record(project, record, fault, story)
        ran = [
            event["command"][-1] for record in broken for event in record.lines("events.jsonl") if "command" in event
        ]
        assert marks[-1] + "-exec" not in (project.path / "sandbox.txt").read_text() or marks[-1] + "-exec" in str(
            ran
        ), story

    show_counts(outcomes)
    volumes = named.listed["volumes"]
    named.call("rm", "dev")
    assert not set(volumes) & set(docker("volume", "ls", "--quiet").split())
    assert processes_naming(*(record.label.split("=")[2] for record in project.records())) == []
