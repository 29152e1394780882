"""The real Claude Code and Codex, led by a stand-in model. Their makers' hosts are closed."""

import shlex

import pytest
from agent_model import DONE, KEY, AgentModel
from harness import BINARY, TEST_LABEL, docker, files_holding
from named import Named, remove_all
from repository import make_repository
from terminal import running_tmux

pytestmark = pytest.mark.docker
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
HEADLESS = {"claude": ["-p"], "codex": ["exec"]}
RESUMED = {"claude": ["--continue", "-p"], "codex": ["exec", "resume", "--last"]}
# Its files, the command that tests it, and the file with the fault.
PYTHON = (
    {
        "total.py": "def add(a, b):\n    return a - b\n",
        "test_total.py": "import unittest, total\nclass T(unittest.TestCase):\n    def test(self):\n        assert total.add(1, 2) == 3\n",
    },
    "python -m unittest",
    "total.py",
)
RUST = (
    {
        "Cargo.toml": '[package]\nname = "total"\nversion = "0.1.0"\nedition = "2024"\n',
        "src/lib.rs": "pub fn add(a: i8, b: i8) -> i8 { a - b }\n#[test]\nfn adds() { assert_eq!(add(1, 2), 3); }\n",
    },
    "cargo test --quiet",
    "src/lib.rs",
)


@pytest.fixture
def task(project, scripted):
    """Makes a project with a failing test, and a model that mends it and calls a tool that is silent for a while."""
    model = AgentModel()

    def prepare(files, test, faulty, silence):
        make_repository(project.path, files | {".gitignore": "state/\ntarget/\nCargo.lock\nsandbox_spec.toml\n"})
        sleep = {"prelude": "import time", "expression": f"time.sleep({silence}) or 'slept'"}
        model.steps = [test, f"sed -i 's/a - b/a + b/' {faulty}", ("python", sleep), test]
        project.spec(model.table + scripted().table('tools = ["python"]'))
        return model

    yield prepare
    model.stop()
    remove_all(project)


def assert_is_mended(project, agent, test, faulty):
    record = project.records()[-1]
    actions = record.lines("actions.jsonl")
    assert [(each["subject"], each["success"]) for each in actions[::3]] == [(test, False), (test, True)], actions
    assert "slept" in actions[2]["result"]
    assert f": {test}" in project.call("runs", "show", agent).out
    assert files_holding(project.path, KEY) == []
    volumes = [f"--volume={name}:/v/{name}:ro" for name in Named(project, agent).listed["volumes"]]
    search = (
        "run",
        "--rm",
        "--network=none",
        "--label",
        TEST_LABEL,
        *volumes,
        record.metadata["image_name"],
        "grep",
        "-rl",
    )
    assert (docker(*search, KEY, "/v", check=False), bool(docker(*search, DONE, "/v"))) == ("", True)
    assert f"modified  {faulty}" in project.call("runs", "diff", "--stat", agent).out


@pytest.mark.parametrize("agent", ["claude", pytest.param("codex", marks=pytest.mark.heavy)])
def test_an_agent_mends_a_test_headless_and_then_replays_and_resumes(project, task, agent):
    model = task(*PYTHON, silence=0)
    prompt = ("--fail-on", "refusal,dns", "--", *HEADLESS[agent], "Fix the test")
    result = project.call("agent", agent, "--record", *prompt, env=KEYS)
    assert (result.code, result.out) == (0, f"{DONE} after 4 results.\n"), result.err
    assert_is_mended(project, agent, *PYTHON[1:])
    headers = model.heard[-1]["headers"]
    assert KEY in headers.get("x-api-key", headers.get("authorization"))

    model.heard.clear()
    replayed = project.call("agent", agent, "--replay", "latest", *prompt)
    assert (replayed.code, replayed.out, model.heard) == (0, result.out, []), replayed.err

    resumed = project.call("agent", agent, "--", *RESUMED[agent], "Go on", env=KEYS)
    assert (resumed.out, resumed.record.lines("actions.jsonl")) == (result.out, []), resumed.err
    assert "Fix the test" in str(model.heard[0]["body"])


@pytest.mark.heavy
@pytest.mark.parametrize(("agent", "ready"), [("claude", "bypass permissions on"), ("codex", "Ask Codex")])
def test_an_agent_mends_a_crate_in_tmux_and_waits_90_s_for_a_tool(project, task, agent, ready):
    task(*RUST, silence=90)
    project.environment |= KEYS
    command = shlex.join([str(BINARY), "agent", agent, "--yes", "--fail-on", "refusal,dns"])
    with running_tmux(project, command, columns=120, rows=50) as tmux:
        tmux.wait_for(ready, seconds=900)
        tmux.enter("Fix the test")
        tmux.wait_for(DONE, seconds=240)
        tmux.enter("/exit")
        assert "ended 0" in tmux.wait_for("\nended ")
    assert_is_mended(project, agent, *RUST[1:])
