"""`setup` under [workload], and `dockerfile` under [image]."""

import signal

import pytest
from harness import docker, wait_for
from repository import make_repository

pytestmark = pytest.mark.docker


def test_setup_runs_first_and_leaves_stdout_to_the_workload(project):
    project.spec("""
        environment_variables = [{ name = "TOKEN", from_host = true }]
        [workspace]
        [workload]
        setup = ["echo $TOKEN | tee made; touch /etc/x || echo read-only", "sleep 600 &"]
    """)
    result = project.shell("wc -c <made; pgrep -c sleep", env={"TOKEN": "token-0123456789"})
    assert (result.out, "read-only" in result.err) == ("17\n1\n", True)
    assert "[REDACTED]" in result.record.text("setup.txt")
    assert [each["exit_code"] for each in result.record.lines("events.jsonl") if each["event"] == "setup_end"] == [0, 0]
    assert project.call("runs", "verify").code == 0


def test_a_failed_setup_starts_nothing_and_loses_nothing(named):
    project = named.project
    named.run("echo work >kept")
    project.spec('[workspace]\n[workload]\nsetup = ["touch partly; false; echo on", "echo second"]')
    result = project.call("run", "--name", "dev", "--", "echo", "workload")
    assert (result.code, result.out, result.record.metadata["outcome"]) == (125, "", "setup_failed")
    assert (result.record.text("setup.txt"), "exited with code 1" in result.err) == ("", True)
    assert named.run("cat kept partly", "--no-setup").out == "work\n"


def test_a_slow_setup_ends_at_the_timeout_or_a_signal(project):
    project.spec('[workspace]\n[workload]\nsetup = ["echo begun; sleep 600"]')
    result = project.call("run", "--timeout", "1s", "--", "true")
    assert (result.code, "--timeout" in result.err) == (125, True)
    process = project.start("run", "--", "true")
    wait_for(lambda: process.stderr.readline() == "begun\n", "the setup")
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130


def test_a_dockerfiles_context_in_a_subfolder_lacks_what_is_excluded_or_ignored(project):
    dockerfile = "FROM mcpsidecar-base:bookworm\nCOPY . /context\n"
    files = {"sub/Dockerfile": dockerfile, "sub/kept": "", "sub/private": "", "sub/listed": ""}
    make_repository(project.path, files | {".gitignore": ".dockerignore\nstate/\n"})
    project.write("sub/.dockerignore", "listed")
    project.write(
        "sandbox_spec.toml",
        'profile = "development"\nworkspace.exclude = ["/sub/private"]\nimage.dockerfile = "sub/Dockerfile"\n',
    )
    result = project.call("run", "--", "ls", "/context")
    base = result.record.json("resolved-profile.json")["image"]["base"]
    docker("rmi", result.record.metadata["image_name"], base, check=False)
    assert result.out.split() == ["Dockerfile", "kept"]


def test_a_dockerfile_is_built_only_when_named_and_again_only_after_a_change(project):
    dockerfile = "FROM mcpsidecar-base:bookworm\nCOPY . /context\n"
    files = {"Dockerfile": dockerfile, "a": "one", ".gitignore": ".env\nstate/\n", ".dockerignore": "b", "b": ""}
    make_repository(project.path, files | {".env": "secret"})
    assert "building Dockerfile" not in project.shell("test ! -e /context").err
    script = "ls -A /context | xargs; cat /context/a"
    results = [project.shell(script, "--dockerfile", "Dockerfile") for _ in range(2)]
    project.write("a", "two")
    results.append(project.shell(script + "; echo '# x' >>Dockerfile", "--dockerfile", "Dockerfile"))
    try:
        listed = ".dockerignore .gitignore Dockerfile a\n"
        assert [each.out for each in results] == [listed + "one", listed + "one", listed + "two"]
        assert ["building Dockerfile" in each.err for each in results] == [True, False, True]
        assert "Dockerfile" in project.call("runs", "show").out.partition("flagged:")[2]
        project.write("Dockerfile", dockerfile + "COPY .env /\n")
        failed = project.call("run", "--dockerfile", "Dockerfile", "--", "true")
        assert (failed.code, "without what Git ignores" in failed.err) == (125, True)
    finally:
        base = results[0].record.json("resolved-profile.json")["image"]["base"]
        docker("rmi", *{each.record.metadata["image_name"] for each in results}, base, check=False)
