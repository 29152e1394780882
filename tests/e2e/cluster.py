"""The cluster of scripts/cluster, with the shipped manifests, and stand-ins for the images of a registry."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import BINARY, ROOT, TEST_LABEL, Project, docker, wait_for

HOME = Path(os.environ["MCPSIDECAR_CLUSTER"]) if "MCPSIDECAR_CLUSTER" in os.environ else None
NAMESPACE = "mcpsidecar-sessions"
IMAGE = "mcpsidecar-serve:local"
STAND_INS = {
    "python:3.12-slim": '["python-is-python3", "python3-pip", "tzdata"]',
    "gcc:14": '["g++", "make"]',
    "python:3.12": '["curl", "git", "procps", "python-is-python3", "python3-venv"]',
    "data:test": '["python3-ipython", "python3-matplotlib", "python3-pandas"]',
}


def kubectl(*arguments, namespace=NAMESPACE, check=True, **options):
    done = subprocess.run(
        ["kubectl", "--namespace", namespace, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip()


def pods(*selection):
    return json.loads(kubectl("get", "pods", "-o", "json", *selection))["items"]


def load(image, name):
    subprocess.run(
        [
            "sh",
            "-ec",
            'docker save "$0" | ctr images import - && ctr images tag --force "$1$0" "$1$2"',
            image,
            "docker.io/library/",
            name,
        ],
        check=True,
        stdout=subprocess.DEVNULL,
    )


def load_server_image(project):
    for name, source in {"build/mcpsidecar": BINARY, "kubectl": shutil.which("kubectl")}.items():
        shutil.copy(source, project.write(name, ""))
    project.write("Client", "FROM scratch\nCOPY kubectl /bin/kubectl")
    build = ("build", "-q", "--label", TEST_LABEL, project.path, "-f")
    docker(*build, project.path / "Client", "-t", "mcpsidecar-test-kubectl")
    stand_ins = (
        "--build-arg=BASE=mcpsidecar-base:bookworm",
        "--build-arg=KUBECTL=mcpsidecar-test-kubectl",
        "--build-arg=PREBUILT=yes",
    )
    docker(*build, ROOT / "deploy/kubernetes/Dockerfile", "-t", "mcpsidecar-test-replica:latest", *stand_ins)
    load("mcpsidecar-test-replica:latest", IMAGE)


@functools.cache
def server_settings():
    """For a server outside the cluster that has only the rights of the shipped service account."""
    project = Project(HOME / "images")
    load_server_image(project)
    for name, packages in STAND_INS.items():
        project.spec(f'profile = "development"\nimage = {{ base = "mcpsidecar-base:bookworm", apt = {packages} }}')
        built = project.call("image", "build")
        assert built.code == 0, built.err
        load(built.out.strip(), name)
    shipped = kubectl("kustomize", ROOT / "deploy/kubernetes").replace("replicas: 2", "replicas: 0")
    subprocess.run(["kubectl", "apply", "-f", "-"], input=shipped, text=True, check=True, stdout=subprocess.DEVNULL)
    wait_for(lambda: kubectl("get", "serviceaccount", "default", check=False), "the namespace")
    config = shutil.copy(HOME / "kubeconfig", HOME / "limited")
    token = kubectl("create", "token", "mcpsidecar", "--duration=10h", namespace="mcpsidecar")
    kubectl("config", "--kubeconfig", config, "set-credentials", "admin", "--token", token)
    return {
        "SANDBOX_ENGINE": "kubernetes",
        "KUBERNETES_NAMESPACE": NAMESPACE,
        "KUBERNETES_SUPERVISOR_IMAGE": IMAGE,
        "KUBECONFIG": str(config),
    }
