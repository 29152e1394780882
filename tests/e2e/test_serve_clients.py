"""Suites that others wrote for sandboxes, through the adapters in examples/, and a generated client."""

import json
import os
import subprocess

import pytest
from harness import FIXTURES, ROOT

pytestmark = [pytest.mark.docker, pytest.mark.sessions]

PROGRAMS = ROOT / "build/venv-clients/bin"


@pytest.fixture
def client(hosted, tmp_path):
    def run(program, *arguments):
        variables = {
            "MCPSIDECAR_URL": hosted.url,
            "MCP_AUTH_TOKEN": hosted.token,
            "PYTHONPATH": f"{ROOT}/examples/adapters:{tmp_path}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
        }
        done = subprocess.run(
            [PROGRAMS / program, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=1500
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
        return done.stdout

    return run


@pytest.mark.heavy
def test_langchains_suite_passes_whole(client):
    options = ("-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", "--asyncio-mode=auto", "-q")
    assert "86 passed" in client("pytest", *options, FIXTURES / "clients/langchain_suite.py")


@pytest.mark.heavy
def test_inspects_checks_pass_but_for_those_that_need_root(client):
    results = json.loads(client("python", FIXTURES / "clients/inspect_checks.py"))
    failed = {name: why for name, why in results.items() if why}
    assert sorted(failed) == ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"], failed
    assert len(results) == 50


@pytest.mark.heavy
def test_inspects_editor_and_shell_work_in_an_evaluation(client):
    result = json.loads(client("python", FIXTURES / "clients/inspect_eval.py"))
    assert (result["score"], "answer=42" in result["tools"][-1]) == ("C", True), result


def test_a_client_generated_from_the_openapi_document_moves_files(client, hosted):
    said = client(
        "openapi-python-client",
        "generate",
        "--url",
        hosted.url + "/openapi.json",
        "--meta=none",
        "--output-path=generated",
    )
    assert "Warning" not in said, said
    assert client("python", FIXTURES / "clients/generated_client.py") == "['copy', 'copy/é.bin']\n"
