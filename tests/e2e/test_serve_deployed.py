"""The server's own image, run as its documentation says."""

import shutil

import pytest
from harness import BINARY, ROOT, TEST_LABEL, docker, inspect, wait_for
from server import Server


@pytest.mark.docker
@pytest.mark.heavy
def test_the_image_serves_with_a_commented_env_file(project):
    project.write("context/Dockerfile", (ROOT / "deploy/Dockerfile").read_text())
    project.write("context/build/mcpsidecar", "")
    shutil.copy(BINARY, project.path / "context/build/mcpsidecar")
    shutil.copy(shutil.which("docker"), project.path / "context/docker")
    # With no registry, the base and the Docker client's image are stand-ins.
    project.write("context/Client", "FROM scratch\nCOPY docker /usr/local/bin/docker")
    docker(
        "build",
        "-q",
        "--label",
        TEST_LABEL,
        "-t",
        "mcpsidecar-test-client",
        "-f",
        project.path / "context/Client",
        project.path / "context",
    )
    bases = [
        "--build-arg=BASE=mcpsidecar-base:bookworm",
        "--build-arg=DOCKER_CLIENT=mcpsidecar-test-client",
        "--build-arg=PREBUILT=yes",
    ]
    docker("build", "-q", "--label", TEST_LABEL, "-t", "mcpsidecar-test-serve", *bases, project.path / "context")
    settings = (ROOT / "deploy/example.env").read_text().replace("MCP_AUTH_TOKEN=", "MCP_AUTH_TOKEN=a-token")
    settings = project.write(".env", settings + "SANDBOX_IMAGE_ALLOWLIST=mcpsidecar-base:bookworm   # a stand-in\n")

    name = docker(
        "run",
        "-d",
        "--label",
        TEST_LABEL,
        "-p",
        "127.0.0.1::8080",
        "-v",
        "/var/run/docker.sock:/var/run/docker.sock",
        "--env-file",
        settings,
        "mcpsidecar-test-serve",
    )
    try:
        port = int(inspect(name)["NetworkSettings"]["Ports"]["8080/tcp"][0]["HostPort"])
        server = Server(None, port, None, "a-token")

        def healthy():
            try:
                return server.request("GET", "/health").status == 200
            except OSError:
                return False

        wait_for(healthy, "the server")
        assert "BEGIN CERTIFICATE" in docker("exec", name, "head", "-1", "/etc/ssl/certs/ca-certificates.crt")
        session = server.session(image="mcpsidecar-base:bookworm", timeout=30)
        session.request("PUT", "/files/script.sh", b"echo deployed").json()
        assert (session.output(["sh", "script.sh"]), session.described["memory"]) == ("deployed\n", 512 << 20)
        docker("stop", "--time=60", name)
        assert inspect(name)["State"]["ExitCode"] == 0
        assert docker("ps", "-aq", "--filter", "name=" + session.described["container_name"].split("-session")[0]) == ""
    finally:
        docker("rm", "--force", "--volumes", name)
        docker("rmi", "mcpsidecar-test-serve", "mcpsidecar-test-client")
