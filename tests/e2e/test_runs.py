"""Listing, showing, pruning and verifying runs, and what a record masks."""

import base64
import hashlib
import json
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from harness import SAMPLE, SAMPLE_KEY, json_lines
from server import Server


def copy_sample(project, name=SAMPLE.name):
    return shutil.copytree(SAMPLE, project.path / ".docker_sandbox/runs" / name)


def test_a_run_of_format_1_opens_whole(project):
    copy_sample(project)
    assert project.call("runs", "verify", "--key", SAMPLE_KEY).out.startswith("intact: ")
    shown = json.loads(project.call("runs", "show", "--json", "--key", SAMPLE_KEY).out)
    assert (shown["outcome"], shown["exit_code"], shown["refused_count"]) == ("exited", 0, 2)
    assert shown["models"]["gpt-5-mini"]["total_tokens"] == 4
    assert shown["output"]["files"] == [{"path": "answer.txt", "size": 30}]
    assert '+print("hello")' in project.call("runs", "diff").out
    assert "unlisted.test" in project.call("runs", "suggest", "--spec", project.write("spec.toml", "")).out
    project.write("copy/greeting.py", 'print("helo")\n')
    assert project.call("runs", "apply", "--into", "copy").code == 0
    assert (project.path / "copy/greeting.py").read_text() == 'print("hello")\n'
    assert project.call("runs", "report").out == f".docker_sandbox/runs/reports/{SAMPLE.name}.html\n"
    assert project.call("runs", "verify", "--key", SAMPLE_KEY).code == 0


def test_the_documented_format_verifies_with_another_library():
    key = serialization.load_pem_public_key(SAMPLE_KEY.read_bytes())
    key.verify((SAMPLE / "manifest.sig").read_bytes(), (SAMPLE / "manifest.json").read_bytes())
    for name, file in json.loads((SAMPLE / "manifest.json").read_text())["files"].items():
        assert hashlib.sha256((SAMPLE / name).read_bytes()).hexdigest() == file["sha256"]
    previous = ""
    for line in (SAMPLE / "events.jsonl").read_bytes().splitlines():
        event = json.loads(line)
        key.verify(base64.b64decode(event["sig"]), b"mcpsidecar journal 1\n" + line.rpartition(b',"sig":')[0] + b"}")
        assert event["prev"] == previous
        previous = hashlib.sha256(line).hexdigest()


def test_verify_says_whose_key_it_lacks(project):
    copy_sample(project)
    assert "this user has no key" in project.call("runs", "verify").err
    assert project.call("runs", "key").out.startswith("-----BEGIN PUBLIC KEY-----")
    assert (project.path / "state/mcpsidecar/keys/signing-key.pem").stat().st_mode & 0o777 == 0o600
    result = project.call("runs", "verify")
    assert (result.code, "signed with another key" in result.out) == (1, True)
    saved = project.path / "saved.pem"
    saved.write_bytes(b"\xef\xbb\xbf" + SAMPLE_KEY.read_bytes().replace(b"\n", b"\r\n"))
    assert project.call("runs", "verify", "--key", saved).code == 0


def test_prune_removes_only_what_both_flags_allow(project):
    names = [f"run-{year}-01-01-00-00-00" for year in (2001, 2002, 2003, 2999)]
    for name in names:
        copy_sample(project, name)
    project.call("runs", "report", names[0])
    (project.path / ".docker_sandbox/runs" / names[1] / "run-metadata.json").write_text("{")

    def listed():
        return [(run["name"], run["outcome"]) for run in json.loads(project.call("runs", "list", "--json").out)]

    assert listed() == list(zip(names, ["exited", "unreadable", "exited", "exited"], strict=True))
    assert [project.call("runs", "prune", *flags).code for flags in ([], ["--older-than", "30"], ["--keep", "-1"])] == [
        125
    ] * 3
    assert project.call("runs", "prune", "--older-than", "30d", "--dry-run").out.split() == names[:3]
    assert project.call("runs", "prune", "--older-than", "30d", "--keep", "2").out.split() == names[:2]
    assert sorted(path.name for path in project.path.glob(".docker_sandbox/runs/**/run-2*")) == names[2:]


@pytest.mark.docker
@pytest.mark.serial
def test_a_live_run_is_spared_and_a_killed_one_is_incomplete(project):
    project.spec()
    process = project.start_waiting()
    assert project.call("runs", "prune", "--keep", "0").out == ""
    assert " running " in project.call("runs", "list").out
    process.kill()
    project.finish(process)
    assert " killed " in project.call("runs", "list").out
    before = project.call("runs", "verify")
    assert (before.code, "whole up to record 3" in before.out) == (2, True), before.out
    project.call("clean")
    after = project.call("runs", "verify")
    assert (after.code, "was killed" in after.out) == (2, True), after.out


@pytest.mark.docker
def test_secrets_are_masked_in_all_that_is_stored_and_pass_to_the_terminal(project, scripted):
    secret, plain = "hunter2-5c81e7/0a+4", "plain-value-123"
    project.spec(
        'environment_variables = [{ name = "SECRET", from_host = true }, { name = "PLAIN", from_host = true, secret = false }]\n'
        + scripted().table()
    )
    result = project.python(
        """
        for stream in (1, 2):
            for character in os.environ["SECRET"]:
                os.write(stream, character.encode())
                time.sleep(0.01)
        call_sidecar("echo", text=os.environ["SECRET"], quoted=urllib.parse.quote(os.environ["SECRET"], safe=""))
        print("", os.environ["PLAIN"], os.environ["SECRET"][:9], end="")
        """,
        "--record",
        env={"SECRET": secret, "PLAIN": plain},
    )
    assert result.out == f"{secret} {plain} {secret[:9]}"
    assert result.record.text("stdout.txt") == f"[REDACTED] {plain} {secret[:9]}"
    assert result.record.text("stderr.txt") == "[REDACTED]"
    assert result.record.lines("mcp-sidecar-tool-calls.jsonl")[0]["arguments"] == {
        "text": "[REDACTED]",
        "quoted": "[REDACTED]",
    }
    assert subprocess.run(["grep", "-r", "5c81e7", result.record.path]).returncode == 1


@pytest.mark.docker
def test_no_sandbox_gets_the_signing_key(project):
    project.call("runs", "key")
    project.write("notes.txt", "")
    assert project.shell("find . -name '*.pem' -o -name notes.txt").out == "./notes.txt\n"
    project.spec('[workload]\nsource = "."')
    listed = project.python("show(found=[name for _, _, names in os.walk('.') for name in names])").value()["found"]
    assert ("notes.txt" in listed, "signing-key.pem" in listed) == (True, False)
    refused = project.call("run", "--mount", "state/mcpsidecar/keys:/keys", "--", "true")
    assert (refused.code, "state" in refused.err) == (125, True)


@pytest.mark.docker
def test_the_audit_log_of_serve_verifies_across_restarts(project):
    log = project.path / "audit.jsonl"
    for _ in range(2):
        server = Server.start(project, audit_log=log)
        server.session().request("DELETE")
        assert project.call("runs", "verify", log).code == 2
        server.stop()
    assert (
        project.call("runs", "verify", log).out == f"intact: {len(json_lines(log))} records are as they were written\n"
    )
    log.write_text(log.read_text().replace('"deleted"', '"idle"', 1))
    result = project.call("runs", "verify", log)
    assert (result.code, result.out) == (1, "failed: line 3 was changed\n")
