"""Runs each guide's commands, with stand-ins for the providers.

A block whose first line is a comment with a file's name is saved as that file, and the `sh` blocks run in one shell.
"""

import re
import shlex
import socket
import subprocess

import pytest
from agent_model import KEY
from harness import BINARY, ROOT
from named import remove_all
from repository import make_repository

pytestmark = pytest.mark.docker
ANSWER = "The stand-in model says 8128."


@pytest.mark.parametrize(
    ("guide", "printed", "times"),
    [("coding-agent", ANSWER, 5), ("own-agent", ANSWER, 2), ("ci", ANSWER, 3), ("application", "exited 0 5050", 1)],
)
def test_a_guides_commands_work(project, world, guide, printed, times):
    folder = project.path / "repository"
    make_repository(folder, {"main.py": ""})
    with socket.create_server(("127.0.0.1", 0)) as free:
        text = (ROOT / f"docs/guides/{guide}.md").read_text().replace("8080", str(free.getsockname()[1]))
    script = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if name := re.match(r"# (\S+\.\w+)\n", block):
            project.write(folder / name[1], block)
        elif language == "sh":
            script += block
    flags = shlex.join(map(str, world.flags))
    shim = f"""#!/bin/bash
        case $1 in
          agent) exec {BINARY} "${{@:1:2}}" {flags} "${{@:3}}" ;;
          run) exec {BINARY} run {flags} "${{@:2}}" ;;
        esac
        exec {BINARY} "$@"
    """
    project.write("bin/mcpsidecar", shim).chmod(0o755)
    environment = project.environment | {
        "PATH": f"{project.path / 'bin'}:{project.environment['PATH']}",
        "GITHUB_STEP_SUMMARY": str(project.path / "summary.md"),
        "ANTHROPIC_API_KEY": KEY,
        "OPENAI_API_KEY": KEY,
    }
    # The job's own files are no part of the project.
    project.write(folder / ".git/info/exclude", "report.html\nchange.patch\n")
    try:
        done = subprocess.run(
            ["bash", "-ec", "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n" + script],
            **{"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL},
            **{"capture_output": True, "text": True, "timeout": 1200},
        )
    finally:
        project.path = folder
        remove_all(project)
    assert (done.returncode, done.stdout.count(printed)) == (0, times), done.stdout + done.stderr
