"""The bundled agent, end to end."""

import re
import subprocess
import sys

import pytest
from harness import FOUR_LINE_SPEC, ROOT

KEY = "sk-test-5f1c0ffee"
METADATA_KEYS = {
    *("timestamp_utc", "image_name", "profile_name", "container_name", "network_name", "gateway_container_name"),
    *("mcp_sidecar_container_name", "exit_code", "command", "format_version", "outcome"),
}
FILES = {
    *("Dockerfile", "squid.conf", "seccomp-profile.json", "landlock-policy.json", "sandbox-spec.json", "config.json"),
    *("resolved-profile.json", "run-metadata.json", "stdout.txt", "stderr.txt", "answer.txt", "output"),
    *("gateway-start-results.json", "mcp-sidecar-start-results.json", "gateway-logs.json", "mcp-sidecar-logs.json"),
    *("mcp-sidecar-metadata.json", "mcp-sidecar-stdout.txt", "mcp-sidecar-stderr.txt", "mcp-sidecar-tool-calls.jsonl"),
    *("events.jsonl", "egress.jsonl", "model-calls.jsonl"),
}


@pytest.mark.docker
def test_the_four_line_spec_runs_unchanged_through_squid(project, world):
    project.spec(FOUR_LINE_SPEC)
    earlier = len(world.heard("model"))
    result = project.call("run", *world.flags, env={"OPENAI_API_KEY": KEY})
    record = result.record

    assert result.code == 0, result.err
    assert result.out.startswith("## Recommended Approach\n## Code Sample\n## Notes\n")
    assert "stand-in-4711" in result.out
    assert result.out == record.text("answer.txt") == record.text("stdout.txt") == record.text("output/answer.txt")
    assert record.text("stderr.txt") == ""
    assert "1 tool call, 1 resource read, 0 failed" in result.err

    assert re.fullmatch(r"run-\d{4}(-\d\d){5}", record.path.name)
    assert {file.name for file in record.path.iterdir()} >= FILES
    assert record.metadata.keys() >= METADATA_KEYS
    assert (record.metadata["outcome"], record.metadata["exit_code"]) == ("exited", 0)
    assert record.json("sandbox-spec.json")["allowed_domains"] == [".example.com", ".gov.uk", ".microsoft.com"]
    assert {"path": "/sandbox-output", "access": "rw"} in record.json("landlock-policy.json")["rules"]
    assert record.json("config.json").keys() >= {"working_directory", "output_directory", "operating_system"}
    assert record.json("mcp-sidecar-metadata.json").keys() == {"container_name", "image_name"}
    for helper in ("gateway", "mcp-sidecar"):
        assert record.json(f"{helper}-logs.json")["returncode"] == 0
        for step in record.json(f"{helper}-start-results.json"):
            assert (step.keys(), step["returncode"]) == ({"command", "returncode", "stdout", "stderr"}, 0)

    read, call = record.lines("mcp-sidecar-tool-calls.jsonl")
    assert (read["type"], read["resource"], read["success"]) == (
        "resource",
        "mcp-sidecar://instructions/answer-format.md",
        True,
    )
    assert (call["type"], call["tool"], call["success"]) == ("tool", "microsoft_code_sample_search", True)
    assert call["arguments"] == {"query": "HttpClient", "language": "csharp"}
    assert call["result_length"] == len(call["result_preview"]) > 0
    tunnels = {(entry["client"], entry["host"], entry["allowed"]) for entry in record.lines("egress.jsonl")}
    assert tunnels == {("sidecar", "api.openai.com", True), ("sidecar", "learn.microsoft.com", True)}
    events = record.lines("events.jsonl")
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))

    # No trace was sent, and the key reached the model but not the record.
    assert {(entry["path"], entry["authorization"]) for entry in world.heard("model")[earlier:]} == {
        ("/v1/responses", f"Bearer {KEY}")
    }
    assert [file for file in record.path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()] == []


@pytest.mark.docker
def test_the_agent_fails_where_the_stand_ins_ca_is_not_trusted(project, world):
    project.spec(FOUR_LINE_SPEC)
    result = project.call("run", "--egress-network", world.network, "--dns", world.address, env={"OPENAI_API_KEY": KEY})
    assert result.code == 1
    assert "SSL server verification failed" in result.err


@pytest.mark.docker
def test_the_demo_needs_no_spec_and_no_key_and_says_what_it_is(project):
    result = project.call("run", "--demo")
    assert result.code == 0, result.err
    assert re.fullmatch(r"## Recommended Approach\n.*## Code Sample\n.*AddHttpClient.*## Notes\n.*", result.out, re.S)
    assert result.out == result.record.text("answer.txt")
    assert "the model was a script" in result.err


@pytest.mark.docker
@pytest.mark.parametrize(
    ("addition", "complaint"),
    [
        ('denied_domains = ["learn.microsoft.com"]', "the proxy answered 403"),
        ('[sidecar]\nresources = "mine"', "lack the three headings"),
    ],
    ids=["upstream", "resource"],
)
def test_a_broken_hop_breaks_the_demo(project, addition, complaint):
    project.write("mine/instructions/answer-format.md", "No headings here.")
    project.spec(FOUR_LINE_SPEC + addition)
    result = project.call("run", "--demo", "sandbox_spec.toml")
    assert (result.code, result.out) == (1, "")
    assert complaint in result.err
    assert not (result.record.path / "answer.txt").exists()


def test_the_agent_refuses_to_run_outside_the_sandbox():
    done = subprocess.run([sys.executable, "-Bm", "sandbox_agent"], cwd=ROOT / "agent", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "only inside the sandbox" in done.stderr


@pytest.mark.docker
def test_the_demo_never_passes_a_real_key(project):
    project.spec(
        FOUR_LINE_SPEC + '[[environment_variables]]\nname = "OPENAI_API_KEY"\nfrom_host = true\n[model]\nbroker = false'
    )
    result = project.call(
        "run", "--demo", "sandbox_spec.toml", "--", "printenv", "OPENAI_API_KEY", env={"OPENAI_API_KEY": KEY}
    )
    assert result.out.startswith("made-up-")
