"""`check`, and the messages for bad input. None of this needs an engine."""

import json
import os
import shutil
import socket
import subprocess

import pytest
from harness import BINARY, FOUR_LINE_SPEC, ROOT, docker_shim

needs_client = pytest.mark.skipif(not shutil.which("docker"), reason="the docker client is not installed")
NO_DOCKER = {"PATH": "/nonexistent"}


def assert_refused(result, *words):
    assert (result.code, result.out, result.record) == (125, "", None)
    assert result.err.count("mcpsidecar: ") == 1, result.err
    for word in words:
        assert word in result.err


def test_the_binary_is_static():
    assert "INTERP" not in subprocess.check_output(["readelf", "--program-headers", BINARY], text=True)


def test_the_repositorys_spec_is_the_four_line_spec():
    assert (ROOT / "sandbox_spec.toml").read_text() == FOUR_LINE_SPEC


@pytest.mark.parametrize("spec", sorted(ROOT.glob("examples/*/sandbox_spec.toml")), ids=lambda path: path.parent.name)
def test_each_example_is_valid(project, spec):
    assert project.call("check", spec).code == 0


def test_check_says_which_line_allowed_what_and_emits_the_files(project):
    project.spec(FOUR_LINE_SPEC + '[limits]\nmemory = "512m"\n')
    result = project.call("check", "--emit", "out", env=NO_DOCKER)
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    assert "may reach gov.uk and its subdomains, ports 80 and 443 line 3: allowed_domains" in rows
    assert "may reach learn.microsoft.com only through the sidecar line 2: mcp_client" in rows
    assert any(row.startswith("512 MiB of memory; 2.") and row.endswith("line 6: memory") for row in rows)
    out = project.path / "out"
    assert "dstdomain -n .gov.uk\n" in (out / "squid.conf").read_text()
    assert "openai-agents==" in (out / "Dockerfile").read_text()
    assert json.loads((out / "seccomp-profile.json").read_text())["defaultAction"] == "SCMP_ACT_ERRNO"
    assert {"path": "/sandbox-source", "access": "rx"} in json.loads((out / "landlock-policy.json").read_text())[
        "rules"
    ]


def test_a_spec_as_people_save_it_means_the_same(project):
    project.spec(FOUR_LINE_SPEC)
    clean = json.loads(project.call("check", "--json").out)["resolved"]
    messy = (
        'capabilities = [" Network", "MCP_CLIENT", "openai_agents", "network"]\r\n[squid_proxy]\r\n'
        'allowed_domains = [\r\n\t"*.Example.COM",  # a comment\r\n\t".gov.uk.", " .microsoft.com ", ".example.com",\r\n]'
    )
    (project.path / "sandbox_spec.toml").write_bytes(messy.encode("utf-8-sig"))
    assert json.loads(project.call("check", "--json").out)["resolved"] == clean


def test_a_spec_error_starts_nothing(project):
    project.spec('capabilities = ["network"]\n\nalowed_domains = []')
    result = project.call(
        "run",
        "--",
        "true",
        env=docker_shim(project, f"touch {project.path}/called; exit 1") if shutil.which("docker") else None,
    )
    assert_refused(result, "sandbox_spec.toml:3: alowed_domains: unknown key", 'did you mean "allowed_domains"?')
    assert not (project.path / "called").exists()


@pytest.mark.parametrize(
    ("spec", "arguments", "words"),
    [
        (None, [], ["sandbox_spec.toml: there is no such file", "--demo"]),
        (FOUR_LINE_SPEC, [], ["sandbox_spec.toml:2:", "OPENAI_API_KEY, which is not set", "--demo"]),
        (
            '[[environment_variables]]\nname = "ABSENT"\nfrom_host = true',
            ["--", "true"],
            [":2:", "ABSENT is from_host", "export ABSENT"],
        ),
        ("", [], ["no command to run", "[workload]"]),
        ("", ["--", "true"], ["docker: it is not on PATH", "install Docker"]),
        ("", ["--ca-bundle", "sandbox_spec.toml", "--", "true"], ["holds no PEM certificate"]),
        ("", ["--subnet-range", "10.0.0.0/30", "--", "true"], ["at least a /28"]),
        ("", ["--dns", "--privileged", "--", "true"], ["--dns"]),
        ("", ["python", "main.py"], ["a command goes after `--`"]),
    ],
)
def test_each_missing_thing_gets_one_message_with_the_remedy(project, spec, arguments, words):
    if spec is not None:
        project.spec(spec)
    assert_refused(project.call("run", *arguments, env=NO_DOCKER), *words)


def test_a_source_past_its_limit_is_refused_before_docker_is_called(project):
    project.write("src/big", "x" * (2 << 20))
    project.spec('[workload]\nsource = "src"\ncommand = ["true"]\n[limits]\nsource = "1m"')
    assert_refused(project.call("run", env=NO_DOCKER), "more than the limit of 1 MiB", "raise `source`")


@needs_client
def test_no_engine(project):
    project.spec()
    result = project.call("run", "--", "true", env={"DOCKER_HOST": f"unix://{project.path}/absent.sock"})
    assert_refused(result, "cannot reach the Docker engine", "systemctl start docker")


@needs_client
def test_no_permission_on_the_socket(project):
    project.spec()
    with socket.socket(socket.AF_UNIX) as closed:
        closed.bind(str(project.path / "s"))
        (project.path / "s").chmod(0)
        # Without these capabilities, root too is held to the file's mode.
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
        result = project.call("run", "--", "true", env={"DOCKER_HOST": f"unix://{project.path}/s"}, prefix=prefix)
    assert_refused(result, "no permission on the engine's socket", "usermod -aG docker")


def test_the_supervisor_runs_only_as_pid_1(project):
    assert_refused(project.call("internal-supervisor"), "only as PID 1")


def test_emit_replaces_only_its_own_files(project):
    project.spec()
    assert [project.call("check", "--emit", "out").code for _ in range(2)] == [0, 0]
    mine = project.write("Dockerfile", "mine")
    assert_refused(project.call("check", "--emit", "."), "Dockerfile", "name a new folder")
    assert mine.read_text() == "mine"
