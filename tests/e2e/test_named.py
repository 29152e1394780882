"""Named sandboxes: starting, stopping and removing them, and what they keep."""

import json
import os
import subprocess

import pytest
from harness import docker, docker_shim, wait_for
from named import Named
from repository import git

pytestmark = pytest.mark.docker


def commit(project, files):
    for name, text in files.items():
        project.write(name, text)
    git(project.path, "add", *files)
    git(project.path, "commit", "--quiet", "--message=Host")


def test_a_start_keeps_the_sandboxes_work_and_brings_in_the_hosts(project, named):
    named.run(
        """
        sed -i 1s/one/ONE/ lines.txt; echo new >new.txt; mkdir build; echo object >build/out.o; echo kept >~/note
        touch -d 2001-01-01 build/out.o same.txt
        """
    )
    git(project.path, "rm", "--quiet", "old.txt")
    commit(project, {"lines.txt": "one\ntwo\nthree\nFOUR\n", "host/added.txt": "added\n"})

    assert named.run("ls old.txt; tail -1 lines.txt", "--no-sync").out == "old.txt\nfour\n"
    assert named.run(
        """
        cat lines.txt new.txt host/added.txt build/out.o ~/note; test ! -e old.txt; git log -1 --format=%s
        git status --short; find build same.txt lines.txt -type f -mtime +100
        """
    ).out.splitlines() == [
        *("ONE", "two", "three", "FOUR", "new", "added", "object", "kept", "Host"),
        *(" M lines.txt", "?? new.txt", "build/out.o", "same.txt"),
    ]
    assert named.call("runs", "apply", "dev").out.split() == ["modified", "lines.txt", "added", "new.txt"]
    assert (project.path / "lines.txt").read_text() == "ONE\ntwo\nthree\nFOUR\n"

    # What was applied and then undone on the host stays undone.
    (project.path / "new.txt").unlink()
    git(project.path, "checkout", "lines.txt")
    assert named.run("git status --short; head -1 lines.txt").out == "one\n"
    volumes = named.listed["volumes"]
    named.call("rm", "dev")
    assert set(volumes).isdisjoint(docker("volume", "ls", "--quiet").split())


def test_commits_and_staged_work_outlive_a_start(project, named):
    state = "git log --format=%s; git status --short; git branch --show-current; git stash list"
    before = named.run(
        f"""
        git switch -qc topic; echo a >a; git add a; git commit -qm Inside
        echo s >>same.txt; git stash -q; echo b >b; git add b; echo more >>b; {state}
        """
    ).out
    assert named.run(state).out == before
    git(project.path, "tag", "on-host")
    assert named.run(state + "; git tag; git fsck --no-dangling").out == before + "on-host\n"
    named.call("runs", "apply", "dev", "--branch", "result")
    assert "Inside" in git(project.path, "log", "--format=%s", "result")


def test_a_conflict_stops_the_start_and_changes_nothing(project, named):
    named.run("sed -i s/two/sandbox/ lines.txt")
    commit(project, {"lines.txt": "one\nhost\nthree\nfour\n"})
    refused = project.call("run", "--name=dev", "--", "true")
    assert (refused.code, "lines.txt" in refused.err, "--no-sync" in refused.err) == (125, True, True)
    assert named.run("sed -n 2p lines.txt", "--no-sync").out == "sandbox\n"
    assert named.run("grep -cE '^(host|sandbox|=======)$' lines.txt", "--conflicts=markers").out == "3\n"


@pytest.mark.parametrize(
    ("script", "hosts", "reason"),
    [
        ("mkdir out; echo only >out/a.log", {"out": "file\n"}, "the only copy of out/a.log"),
        (
            "echo a >a; git add a; git commit -qm a; GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD^",
            {"host.txt": "host\n"},
            "in the middle of a merge, a rebase",
        ),
    ],
    ids=["ignored_files", "rebase"],
)
def test_a_start_drops_nothing_that_only_the_sandbox_has(project, named, script, hosts, reason):
    state = "git status; git log --oneline; find . -name '*.log'"
    named.run(script)
    before = named.run(state).out
    commit(project, hosts)
    refused = project.call("run", "--name=dev", "--", "true")
    assert (refused.code, reason in refused.err) == (125, True), refused.err
    assert named.run(state, "--no-sync").out == before


def test_a_repository_made_inside_counts_as_work(project, named):
    named.run("git init -q tool; cd tool; echo a >a; git add a; git -c user.name=a -c user.email=a@b commit -qm a")
    named.call("runs", "apply", "dev")
    assert "tool/.git (only the sandbox has this repository)" in named.call("runs", "diff", "dev").err
    assert "unapplied work" in project.call("rm", "dev").err


def test_pruning_keeps_what_a_running_sandbox_needs(project, named):
    named.run("echo new >new.txt")
    named.detach()
    named.call("runs", "diff", "dev")
    named.call("runs", "apply", project.records()[0].path.name)
    (project.path / "new.txt").unlink()
    named.call("runs", "prune", "--keep=1")
    named.call("stop", "dev")
    assert named.run("git status --short").out == ""


@pytest.mark.serial
def test_it_remembers_its_flags_and_command_and_others_run_beside_it(project, named):
    named.call("run", "--name=dev", "--env=MODE=a", "--", "sh", "-c", "echo $MODE >>~/log; cat ~/log")
    other = Named(project, "other")
    other.detach()
    assert named.call("run", "--name=dev").out == "a\na\n"
    assert named.run("echo [$MODE]", "--reset-flags").out == "[]\n"
    assert other.exec("test ! -e ~/log; echo $((1+1))") == "2\n"
    twice = project.call("run", "--name=other", "--", "true")
    assert (twice.code, "is running already" in twice.err) == (125, True)

    named.call("clean", "--caches")
    named.call("runs", "prune", "--keep=0")
    assert (other.listed["status"], named.run("cat ~/log").out) == ("running", "a\na\n")


@pytest.mark.parametrize("ended_by", ["SIGKILL", "the engine"])
def test_a_crash_loses_no_saved_file(project, named, ended_by):
    named.detach(command=["sh", "-c", "while :; do echo $((n+=1)) >>build.log; sleep 0.01; done"])
    named.exec("echo saved >saved.txt; git add saved.txt; git commit -qm Saved; echo later >later.txt")
    run = named.listed["run"]
    if ended_by == "SIGKILL":
        named.kill()
    else:
        docker("kill", *named.containers())
    wait_for(lambda: not named.containers() and named.listed["status"] == "stopped", "the sandbox to end")

    verified = project.call("runs", "verify", run)
    assert verified.code == 0 or verified.out.startswith("incomplete"), verified.out + verified.err
    refused = project.call("rm", "dev")
    assert (refused.code, "unapplied work" in refused.err) == (125, True)
    assert "+later" in named.call("runs", "diff", "dev").out
    named.call("runs", "apply", "dev")
    assert [(project.path / name).read_text() for name in ("saved.txt", "later.txt")] == ["saved\n", "later\n"]
    assert named.run("git log -1 --format=%s; head -1 build.log").out == "Saved\n1\n"


def test_a_forced_removal_names_the_run_that_holds_the_work(project, named):
    named.detach()
    named.exec("echo unapplied >file")
    last_line = named.call("rm", "--force", "dev").err.splitlines()[-1]
    command = last_line.split("`")[1].split()
    assert "+unapplied" in named.call(*command[1:]).out


def test_apply_takes_exactly_the_snapshot_that_diff_showed(project, named):
    named.detach()
    named.exec("echo reviewed >file")
    early = project.call("runs", "apply", "dev")
    assert (early.code, "no snapshot" in early.err) == (125, True)
    assert "+reviewed" in named.call("runs", "diff", "dev").out
    named.exec("echo unreviewed >>file; touch other")
    # Neither a diff of one path nor one that fails shows the rest.
    assert "part of a snapshot" in named.call("runs", "diff", "dev", "other").err
    assert project.call("runs", "diff", "dev", "absent").code == 125
    named.call("runs", "apply", "dev")
    assert ((project.path / "file").read_text(), (project.path / "other").exists()) == ("reviewed\n", False)

    named.call("stop", "dev")
    assert "+unreviewed" in named.call("runs", "diff", "dev").out
    named.call("runs", "apply", "dev")
    assert (project.path / "file").read_text() == "reviewed\nunreviewed\n"
    (snapshot,) = project.path.glob(".docker_sandbox/runs/*-snapshot-0001")
    named.call("runs", "verify", snapshot)


def test_passing_the_disk_limit_stops_the_run_and_keeps_its_work(project, named):
    fill = "echo work >work.txt; mkdir build; fallocate -l 1G build/at-once; head -c 60M /dev/zero >build/big; sleep 60"
    stopped = project.call("run", "--name=dev", "--disk=20m", "--", "sh", "-c", fill)
    assert (stopped.code, stopped.record.metadata["outcome"]) == (125, "limit_exceeded"), stopped.err
    assert ("Operation not supported" in stopped.err, "its limit is 20 MiB" in stopped.err) == (True, True)
    assert 20 << 20 < named.listed["disk_bytes"] < 70 << 20
    assert named.run("sleep 0.5; rm build/big; cat work.txt").out == "work\n"
    assert named.listed["disk_bytes"] < 1 << 20


def test_bad_input_gets_one_message_and_loses_nothing(project, named):
    def refusal(*arguments):
        result = project.call(*arguments)
        assert (result.code, result.err.count("error:")) == (125, 1), result.err
        return result.err

    for name in ("", "../x", "a b", "é", "latest", "x" * 41):
        assert "can't be a sandbox's name" in refusal("run", "--name", name, "--", "true")
    for command in (["stop"], ["rm"], ["attach"], ["allow", "a.test"], ["publish", "80"], ["exec", "--", "true"]):
        assert "no sandbox named dev" in refusal(command[0], "dev", *command[1:])
    project.write("locked.toml", "")
    assert "needs the profile development" in refusal("run", "locked.toml", "--name=dev", "--", "true")
    assert json.loads(named.call("ps", "--json").out) == []

    named.run("echo work >work.txt")
    (named.folder / "control").unlink(missing_ok=True)
    (named.folder / "control").write_text("stale")
    assert "isn't running" in refusal("exec", "dev", "--", "true")
    assert "needs a command after" in refusal("exec", "dev", "true")
    base = docker("image", "inspect", "--format={{index .RepoTags 0}}", project.records()[-1].metadata["image_name"])
    changed = named.run("cat work.txt", "--image", base)
    assert (changed.out, "the image of dev has changed" in changed.err) == ("work\n", True)

    docker("volume", "rm", named.listed["volumes"][0])
    assert "doesn't have its volumes" in refusal("run", "--name=dev")
    named.call("runs", "apply", "dev")
    assert (project.path / "work.txt").read_text() == "work\n"


def test_a_first_start_that_fails_leaves_nothing(project, named):
    failing = docker_shim(project, '[[ "$*" != *type=volume,src=mcpsidecar-sandbox* ]] || exit 1')
    assert project.call("run", "--name=dev", "--detach", "--", "true", env=failing).code == 125
    assert json.loads(named.call("ps", "--json").out) == []
    assert docker("volume", "ls", "--quiet", f"--filter=label=mcpsidecar.project={project.path}") == ""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_use_the_control_socket(project, named):
    named.detach()
    # A descriptor and a mode that let anyone connect leave only the check of the peer.
    (named.folder / "control").chmod(0o666)
    named.folder.chmod(0o755)
    folder = os.open(named.folder, os.O_PATH)
    client = f"""
import socket
control = socket.socket(socket.AF_UNIX)
control.connect("/proc/self/fd/{folder}/control")
control.shutdown(socket.SHUT_WR)
print(len(control.recv(99)) > 0)"""
    answered = [
        subprocess.check_output(["/usr/bin/python3", "-c", client], user=user, pass_fds=[folder], text=True, cwd="/")
        for user in (0, 65534)
    ]
    os.close(folder)
    assert answered == ["True\n", "False\n"]


def test_nothing_in_the_sandbox_can_reach_the_control_socket(project, named):
    named.detach()
    assert (named.folder / "control").is_socket()
    assert (project.path / "state/mcpsidecar").stat().st_mode & 0o077 == 0
    assert named.exec("find / -type s 2>/dev/null || true; test ! -e state") == ""
    mounted = project.call("run", "--name=other", f"--mount={named.folder}:/mnt/control", "--", "true")
    assert (mounted.code, "state" in mounted.err) == (125, True), mounted.err
