"""What goes into the copy of a workspace, and what is kept of it for another day."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BINARY, Project
from repository import git, make_repository, snapshot

pytestmark = pytest.mark.docker
LIST = "find . -name .git -prune -o ! -type d -printf '%P\\n' | LC_ALL=C sort"


def test_with_no_spec_a_command_gets_what_git_sees_and_no_credential(project):
    make_repository(project.path, {"a.txt": "a", "build/tracked.txt": "t", "sub/b.txt": "b"})
    for name, text in {
        ".gitignore": "\ufeff.env\r\nbuild/\r\n",
        "sub/.gitignore": "*.log\n!keep.log\n",
        ".git/ignore": "*.swp\n",
        ".git/info/exclude": "/notes\n",
    }.items():
        project.write(name, text)
    for name in (
        ".env",
        "build/out.o",
        "sub/x.log",
        "sub/keep.log",
        "a.swp",
        "notes",
        "untracked.txt",
        ".git/hooks/pre-push",
    ):
        project.write(name, "planted-in-file")
    for key, value in {
        "remote.origin.url": "https://user:planted-in-url@github.com/a/b.git",
        "http.https://github.com/.extraheader": "Authorization: planted-in-header",
        "credential.helper": "!echo password=planted-in-helper",
        "core.excludesFile": str(project.path / ".git/ignore"),
    }.items():
        git(project.path, "config", key, value)

    result = project.shell(
        f"""
        {LIST}; echo; git log --format='%an %s'; git remote get-url origin; git var GIT_AUTHOR_IDENT | cut -d'>' -f1
        git init -q /tmp/home/new; git -C /tmp/home/new config user.email; echo $MODE $PASSED; grep -c : /proc/net/dev
        ! grep -r planted .git
        printf '#!/bin/sh\\necho ran' >tool; chmod +x tool; ./tool
    """,
        "--env",
        "MODE=a b",
        "--env",
        "PASSED",
        env={"PASSED": "from-host"},
    )
    files, rest = result.out.split("\n\n")
    assert files.split() == [
        ".gitignore",
        "a.txt",
        "build/tracked.txt",
        "sub/.gitignore",
        "sub/b.txt",
        "sub/keep.log",
        "untracked.txt",
    ]
    assert rest.splitlines() == [
        "Test User First",
        "https://github.com/a/b.git",
        "Test User <user@example.test",
        "user@example.test",
        "a b from-host",
        "1",
        "ran",
    ]
    assert result.record.json("sandbox-spec.json")["environment_variables"] == [
        {"name": "MODE", "value": "a b"},
        {"name": "PASSED", "from_host": True},
    ]
    assert "from_host" in result.record.metadata["added_by_flags"]
    assert result.record.metadata["profile_name"] == "development"

    project.spec(
        '[workspace]\ninclude = [".env", "build/out.o", ".docker_sandbox"]\nexclude = ["sub"]\ngit_credentials = true'
    )
    result = project.shell(f"{LIST}; grep -c planted .git/config")
    assert result.out.split() == [
        ".env",
        ".gitignore",
        "a.txt",
        "build/out.o",
        "build/tracked.txt",
        "sandbox_spec.toml",
        "untracked.txt",
        "3",
    ]


def test_git_works_in_a_linked_worktree_with_a_submodule_and_a_subfolder_gets_no_history(project):
    make_repository(project.path / "library", {"lib.txt": "l"})
    make_repository(project.path / "first", {"app/a.txt": "a", ".gitignore": "*.key"})
    local = ("-c", "protocol.file.allow=always", "submodule")
    git(project.path / "first", *local, "add", "../library", "vendor")
    git(project.path / "first", "commit", "-qm", "Second")
    git(project.path / "first", "worktree", "add", "../second")
    git(project.path / "second", *local, "update", "--init")
    script = "git status --porcelain; git branch --show-current; git -C vendor log --format=%s; git commit -qm Third --allow-empty"
    assert project.shell(script, "--workspace", "second").out.split() == ["second", "First"]
    assert project.call("runs", "apply", "--branch", "third").code == 0
    assert git(project.path / "first", "log", "-1", "--format=%s", "third") == "Third"

    project.write("first/app/secret.key", "x")
    result = project.shell("ls -A", "--workspace", "first/app")
    assert (result.out, "whose history stays out" in result.err) == ("a.txt\n", True)


def test_the_disk_limit_grows_unless_it_is_stated_and_a_home_folder_is_not_copied_unasked(project):
    with (project.path / "large").open("wb") as file:
        file.truncate(40 << 20)
    folders = project.shell("true").record.json("resolved-profile.json")["folders"]
    assert 1104 << 20 <= next(each["size_bytes"] for each in folders if each["path"] == "/sandbox-work") < 1110 << 20
    assert "whole home folder" in project.call("run", "--", "true", env={"HOME": str(project.path)}).err
    project.spec('[workspace]\n[limits]\ndisk = "16m"')
    result = project.call("run", "--", "true")
    assert (result.code, "`disk` is 16 MiB" in result.err, len(project.records())) == (125, True, 1)


@pytest.mark.parametrize("ending", ["timeout", "interrupted", "out_of_memory"])
def test_work_is_kept_however_the_run_is_cut_short(project, ending):
    code = "import time; open('work.txt', 'w').write('so far'); print('waiting')\n"
    code += "held = b'x' * (300 << 20); time.sleep(60)" if ending == "out_of_memory" else "time.sleep(60)"
    process = project.start(
        "run", "--memory=64m", "--timeout=" + ("1s" if ending == "timeout" else "1m"), "--", "python", "-c", code
    )
    if ending == "interrupted":
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
    assert project.finish(process).record.metadata["outcome"] == ending
    assert project.call("runs", "apply").code == 0
    assert (project.path / "work.txt").read_text() == "so far"


def test_a_continued_run_has_the_files_commits_and_home_and_its_changes_add_up(project):
    make_repository(project.path, {"a": "a\n", "b": "b\n", "c": "c\n", "gone": "g\n", ".gitignore": "deps/\n"})
    first = project.shell("""
        echo 1 >>a; echo 1 >>b; echo 1 >>c; git rm -q gone; git commit -qam One
        mkdir deps; echo installed >deps/x; echo planted-login >~/.login
    """).record
    assert subprocess.run(["grep", "-r", "planted-login", first.path / "workspace"]).returncode == 1
    assert project.call("runs", "apply", "--", "b").code == 0
    project.write("b", "b\n1\nhost\n")
    project.write("c", "the host's\n")

    assert "c: it has changed on the host" in project.call("run", "--continue", "--", "true").err
    script = "cat a b c deps/x ~/.login; ls -I state; git log --format=%s; echo 2 >>a"
    result = project.shell(script, "--continue", "--conflicts=sandbox")
    assert result.out.split() == [
        "a",
        "1",
        "b",
        "1",
        "host",
        "c",
        "1",
        "installed",
        "planted-login",
        "a",
        "b",
        "c",
        "deps",
        "One",
        "First",
    ]
    assert result.record.metadata["continues"] == first.path.name
    assert project.call("runs", "diff", "--stat").out.split() == ["modified", "a", "modified", "c", "deleted", "gone"]
    assert project.call("runs", "apply", "--", "a", "gone").code == 0
    assert [(project.path / name).read_text() for name in "ac"] == ["a\n1\n2\n", "the host's\n"]
    assert project.shell("ls -A ~; test ! -e deps").out == ""


@pytest.mark.serial
def test_caches_last_between_runs_of_one_project(project):
    project.spec(
        '[workspace]\n[[caches]]\nname = "tools"\npath = "~/.local"\n[[caches]]\nname = "modules"\npath = "node_modules"'
    )
    project.write("node_modules/of-the-host", "x")
    result = project.shell("""
        mkdir -p ~/.local/bin; printf '#!/bin/sh\\necho tool' >~/.local/bin/tool; chmod +x ~/.local/bin/tool
        cd node_modules; ls; mkdir kept dropped; touch kept/a dropped/b; ln -s kept/a link
    """)
    assert (result.out, "no changes" in result.err) == ("", True)
    assert project.shell("tool; rm -r node_modules/dropped; touch node_modules/new").out == "tool\n"
    assert project.shell("cd node_modules; find . | sort").out.split() == [".", "./kept", "./kept/a", "./link", "./new"]
    assert project.call("clean", "--caches").code == 0
    assert project.shell("ls node_modules").out == ""


def test_a_mount_is_read_only_unless_stated_and_never_shows_the_record(project):
    project.write("data/in.txt", "data")
    (project.path / "out").mkdir()
    (project.path / "out").chmod(0o777)
    project.path.chmod(0o755)
    project.spec('profile = "development"\n[[mounts]]\nsource = "."\ntarget = "/project"')
    result = project.shell(
        """
        cat /project/data/in.txt; if touch /project/data/new 2>/dev/null; then exit 1; fi
        find /project/.docker_sandbox /project/state/mcpsidecar -mindepth 1 2>/dev/null || true; echo made >/out/made
    """,
        "--mount",
        "out:/out:rw",
    )
    assert (result.out, (project.path / "out/made").read_text()) == ("data", "made\n")
    project.spec("[workspace]\n[[host_services]]\nport = 9")
    probed = project.call("--test-sandbox", "--mount=out:/my out:rw", "--mount=.:/project")
    assert probed.code == 0, probed.out
    for source, why in {
        "/run": "gives root on the host",
        ".docker_sandbox/runs": "own records",
        "state/mcpsidecar": "own records",
    }.items():
        result = project.call("run", "--mount", f"{source}:/m", "--", "true")
        assert (result.code, why in result.err) == (125, True), result.err


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_a_member_of_the_docker_group_owns_all_that_results(engine):
    user, group = 4242, os.stat("/var/run/docker.sock").st_gid
    with tempfile.TemporaryDirectory() as name:
        project = Project(Path(name))
        make_repository(project.path / "repository", {"a": "a\n"})
        project.write("repository/sandbox_spec.toml", '[workspace]\n[[caches]]\nname = "c"\npath = "~/c"')
        (project.path / "out").mkdir()
        binary = shutil.copy(BINARY, project.path / "mcpsidecar")
        subprocess.run(["chown", "-R", f"{user}:{user}", name], check=True)

        def call(*arguments):
            environment = project.environment | {"HOME": name}
            options = {"user": user, "group": user, "extra_groups": [group], "stdin": subprocess.DEVNULL}
            subprocess.run(
                [binary, *arguments], cwd=project.path / "repository", env=environment, check=True, **options
            )

        call(
            "run",
            "--",
            "sh",
            "-ec",
            "mkdir new; echo b >new/b; git add new; git commit -qm B; touch ~/c/x ~/y /sandbox-output/z",
        )
        call(
            "run", "--continue", "--mount=../out:/out:rw", "--", "sh", "-ec", "ls ~/c/x ~/y; git status; cp new/b /out"
        )
        call("runs", "apply")
        call("runs", "apply", "--branch=b")
        paths = snapshot(project.path, without=())
        assert {"repository/new/b", "out/b", "repository/.git/refs/heads/b"} < set(paths)
        assert {os.lstat(project.path / path).st_uid for path in paths} == {user}
