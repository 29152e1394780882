"""init, doctor, schema and completion."""

import json
import shutil
import subprocess
import tomllib

import jsonschema
import pytest
from harness import BINARY, ROOT, docker_shim


def test_init_writes_a_template_and_replaces_nothing(project):
    assert project.call("init", "python").code == 0
    assert (project.path / "src/main.py").read_text() == (ROOT / "examples/python/src/main.py").read_text()
    project.spec("# mine")
    assert (project.call("init").code, (project.path / "sandbox_spec.toml").read_text()) == (125, "# mine")
    assert 'did you mean "coding-agent"' in project.call("init", "coding_agent").err
    assert (
        project.call("init", "node", "-o", "other/spec.toml").code == project.call("check", "other/spec.toml").code == 0
    )


def test_the_schema_takes_every_example_and_refuses_a_typo(project):
    schema = json.loads(project.call("schema").out)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for spec in (ROOT / "sandbox_spec.toml", *ROOT.glob("examples/*/sandbox_spec.toml")):
        validator.validate(tomllib.loads(spec.read_text()))
    for wrong in ({"limits": {"memroy": "1g"}}, {"capabilities": ["netwrok"]}, {"mounts": [{"source": "a"}]}):
        assert not validator.is_valid(wrong)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ru", ["run", "runs"]),
        ("runs a", ["apply"]),
        ("run --allow", ["--allow-domain"]),
        ("init co", ["codex", "coding-agent"]),
        ("run --fail-on b", ["budget"]),
        ("--test", ["--test-sandbox"]),
        ("--test-sandbox --list", ["--list-probes"]),
        ("serve --engine k", ["kubernetes"]),
        ("run -- ru", []),
    ],
)
def test_bash_completes(project, line, offered):
    script = f'source <("$0" completion bash); COMP_WORDS=("$0" {line}); COMP_CWORD={len(line.split())}; _mcpsidecar; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script, BINARY], cwd=project.path, text=True).split() == offered


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish_completes(project):
    (project.path / "mcpsidecar").symlink_to(BINARY)
    script = "./mcpsidecar completion fish | source; complete -C './mcpsidecar runs su'"
    assert subprocess.check_output(["fish", "--no-config", "-c", script], cwd=project.path, text=True).split() == [
        "suggest"
    ]


@pytest.mark.docker
def test_doctor_starts_a_sandbox_and_names_what_is_wrong(project):
    def verdicts(**options):
        result = project.call("doctor", "--json", **options)
        return result.code, {
            each["subject"]: each["detail"] for each in json.loads(result.out) if each["verdict"] == "failed"
        }

    assert verdicts() == (0, {})
    code, failed = verdicts(env=docker_shim(project, 'set -- "${@/#--read-only/--init=false}"'))
    assert (code, list(failed), "read_only_root" in failed["containment"]) == (1, ["containment"], True)
    project.spec("typo = 1")
    assert list(verdicts(env={"DOCKER_HOST": f"unix://{project.path}/absent"})[1]) == ["spec", "docker"]
