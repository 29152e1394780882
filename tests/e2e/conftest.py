import os
import shutil
import subprocess
from dataclasses import replace

import cluster
import pytest
from gateway import UNVALIDATED, Upstream
from harness import FOUR_LINE_SPEC, Project
from named import Named, remove_all
from repository import make_repository
from server import ALICE, TENANTS, Server
from world import running_world


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    UNVALIDATED.clear()
    yield
    if UNVALIDATED:
        pytest.skip("all but schema validation passed: set MCP_SCHEMA_DIR to the MCP specification's schemas")


@pytest.fixture(scope="session")
def engine():
    if not shutil.which("docker") or subprocess.run(["docker", "version"], capture_output=True).returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Docker engine answers")


@pytest.fixture
def project(request, tmp_path):
    """A test marked `docker` also fails if one of its runs leaves a container or a network."""
    uses_docker = request.node.get_closest_marker("docker")
    if uses_docker:
        request.getfixturevalue("engine")
    project = Project(tmp_path)
    if cluster.HOME:
        project.environment |= cluster.server_settings()
    yield project
    project.stop_all()
    if uses_docker:
        left = [name for record in project.records() for name in record.containers() + record.networks()]
        if left:
            project.call("clean")
        assert left == []


@pytest.fixture
def named(project):
    """The sandbox `dev` of a small repository. It hasn't been started."""
    files = {"lines.txt": "one\ntwo\nthree\nfour\n", "same.txt": "same\n", "old.txt": "old\n"}
    make_repository(project.path, files | {".gitignore": "build/\n*.log\nstate/\n"})
    yield Named(project)
    remove_all(project)


@pytest.fixture
def scripted():
    """Starts scripted MCP servers on loopback."""
    started = []

    def start(*arguments, **options):
        started.append(Upstream(*arguments, **options))
        return started[-1]

    yield start
    for upstream in started:
        upstream.stop()


@pytest.fixture(scope="module")
def server(engine, tmp_path_factory):
    """`serve`, with its defaults."""
    running = Server.start(Project(tmp_path_factory.mktemp("serve")))
    yield running
    running.stop()


@pytest.fixture(scope="module")
def hosted(engine, tmp_path_factory):
    """`serve` with two tenants, as the first of them."""
    running = Server.with_config(Project(tmp_path_factory.mktemp("serve")), {"auth": {"tokens": TENANTS}})
    yield replace(running, token=ALICE)
    running.stop()


@pytest.fixture
def session(server):
    started = server.session()
    yield started
    started.request("DELETE")


@pytest.fixture(scope="session")
def agent_image(engine, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("image"))
    project.spec(FOUR_LINE_SPEC)
    result = project.call("image", "build")
    assert result.code == 0, result.err
    return result.out.strip()


@pytest.fixture(scope="session")
def world(agent_image, tmp_path_factory):
    with running_world(tmp_path_factory.mktemp("world"), agent_image) as running:
        yield running
