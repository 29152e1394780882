"""What only a cluster does. The tests marked `sessions` run on it too."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import cluster
import pytest
from cluster import kubectl, pods
from harness import FIXTURES, wait_for
from server import TOKEN, Server

pytestmark = pytest.mark.cluster
NODE = "10.200.0.1"


def failure_of(reply, status):
    assert reply.status == status, reply.body
    return json.loads(reply.body)["error"]["message"]


def test_a_pod_is_restricted_and_has_no_network_although_no_policy_is_enforced(session):
    (pod,) = pods("--field-selector", "metadata.name=" + session.described["container_name"])
    assert pod["spec"]["activeDeadlineSeconds"] > 0
    assert [volume for volume in pod["spec"]["volumes"] if "emptyDir" not in volume] == []
    assert "restricted" in kubectl("get", "namespace", cluster.NAMESPACE, "--show-labels")
    with socket.create_server((NODE, 0)) as listener:
        port = listener.getsockname()[1]
        # The control: the pod's other container has no such filter.
        assert (
            kubectl(
                "exec",
                pod["metadata"]["name"],
                "-c",
                "door",
                "--",
                "bash",
                "-c",
                f": >/dev/tcp/{NODE}/{port} && echo ok",
            )
            == "ok"
        )
        seen = session.python(
            (FIXTURES / "attempts.py").read_text()
            + f"show(tcp=attempt(connect, {NODE!r}, {port}), six=attempt(socket.socket, socket.AF_INET6), unix=attempt(socket.socketpair),"
            "link=attempt(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect, b'\\0mcpsidecar-link'.ljust(108, b'\\0')),"
            "token=os.path.exists('/var/run/secrets'), api=[name for name in os.environ if 'KUBERNETES' in name])"
        )
    assert seen == {"tcp": "EPERM", "six": "EPERM", "unix": "ok", "link": "ECONNREFUSED", "token": False, "api": []}
    session.run("kill -9 -1")
    assert session.output("echo alive") == "alive\n"
    assert "Kubernetes have no network" in failure_of(
        session.server.request("POST", "/sessions", {"network": True}), 400
    )


def test_a_session_at_its_limit_of_processes_leaves_another_its_own(server):
    forks = "import os, time\nn = 0\ntry:\n while n < 50:\n  os.fork() or (time.sleep(50), os._exit(0)); n += 1\nexcept OSError: pass\nprint(n)"
    sessions = [server.session(pids=20) for _ in range(2)]
    assert [session.python(forks) for session in sessions] == [18, 18]


def test_each_failure_has_its_own_error_and_harms_no_other_session(project):
    server = Server.start(
        project,
        MAX_CONTAINER_MEMORY="900g",
        KUBERNETES_START_SECONDS="15",
        SANDBOX_IMAGE_ALLOWLIST="python,localhost:1/absent",
    )
    bystander, evicted = server.session(memory="64m"), server.session(memory="64m")

    def create(**terms):
        return failure_of(server.request("POST", "/sessions", {"memory": "64m"} | terms), 503)

    with ThreadPoolExecutor(9) as pool:
        waiting = [pool.submit(create, memory="900g") for _ in range(9)]
        wait_for(lambda: len(pods("--field-selector", "status.phase=Pending")) >= 9, "all of them to wait for a node")
    for each in waiting:
        assert "cannot schedule its pod: 0/1 nodes are available: 1 Insufficient memory" in each.result()
    assert create(image="localhost:1/absent").startswith("cannot pull localhost:1/absent: ")
    kubectl("create", "quota", "few", "--hard=pods=1")
    try:
        wait_for(lambda: kubectl("get", "quota", "few", "-o", "jsonpath={.status.used}"), "the quota")
        assert "the namespace's quota is used up" in create()
    finally:
        kubectl("delete", "quota", "few")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(evicted.run, "sleep 50")
        wait_for(lambda: evicted.request("GET").json()["state"] == "busy", "the command")
        name = evicted.described["container_name"]
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        kubectl(
            "create", "--raw", f"/api/v1/namespaces/{cluster.NAMESPACE}/pods/{name}/eviction", "-f", "-", input=eviction
        )
        assert running.result()["detail"].startswith("its pod was evicted")
    assert bystander.output("echo fine") == "fine\n"
    server.stop()


def test_a_session_that_was_idle_for_a_minute_ends_at_once(session):
    time.sleep(65)
    # A wait for kubectl would outlast this client.
    url = f"http://127.0.0.1:{session.server.port}{session.path}"
    request = urllib.request.Request(url, headers=session.server.headers, method="DELETE")
    with urllib.request.urlopen(request, timeout=40) as response:
        assert response.status == 204
    name = session.described["container_name"]
    wait_for(lambda: not pods("--field-selector", f"metadata.name={name}"), "its pod to go")


def test_a_server_keeps_the_namespace_that_it_started_with_and_health_needs_its_permissions(project):
    config = shutil.copy(cluster.server_settings()["KUBECONFIG"], cluster.HOME / "moving")

    def move_to(namespace):
        subprocess.run(
            ["kubectl", "--kubeconfig", config, "config", "set-context", "--current", "--namespace", namespace],
            check=True,
        )

    move_to(cluster.NAMESPACE)
    server = Server.start(project, KUBECONFIG=str(config), KUBERNETES_NAMESPACE="")
    move_to("default")
    assert server.session().output("echo here") == "here\n"
    server.stop()
    astray = Server.start(project, KUBECONFIG=str(config), KUBERNETES_NAMESPACE="")
    health = astray.request("GET", "/health")
    assert (health.status, b"forbidden" in health.body) == (503, True)


def test_a_runtime_class_is_asked_for(project):
    server = Server.start(project, "--runtime", "absent")
    assert 'RuntimeClass "absent" not found' in failure_of(server.request("POST", "/sessions", {}), 503)
    runtime = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "absent"},
        "handler": "runc",
    }
    kubectl("create", "-f", "-", input=json.dumps(runtime))
    name = server.session().described["container_name"]
    assert kubectl("get", "pod", name, "-o", "jsonpath={.spec.runtimeClassName}") == "absent"
    kubectl("delete", "runtimeclass", "absent")
    server.stop()


@pytest.fixture
def no_other_sweep(server):
    """Any server removes ended pods, so the module's own is paused."""
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


@pytest.mark.usefixtures("no_other_sweep")
def test_a_pod_whose_link_closes_or_never_comes_ends_and_the_next_server_removes_it(project):
    server = Server.start(project, KUBERNETES_START_SECONDS="15")
    name = server.session().described["container_name"]
    (pod,) = pods("--field-selector", f"metadata.name={name}")
    del pod["spec"]["nodeName"]
    twin = pod | {"metadata": {"name": "never-linked", "labels": pod["metadata"]["labels"]}}
    server.process.kill()
    kubectl("create", "-f", "-", input=json.dumps(twin))
    wait_for(
        lambda: sorted(each["status"]["phase"] for each in server.leftovers()) == ["Failed", "Succeeded"], "both to end"
    )
    assert "its link never came" in kubectl("logs", "never-linked", "-c", "sandbox")
    successor = Server.start(project)
    wait_for(lambda: server.leftovers() == [], "the sweep")
    successor.stop()


def test_the_shipped_replicas_answer_behind_one_service(project):
    def own(*arguments):
        return kubectl(*arguments, namespace="mcpsidecar")

    own(
        "create",
        "secret",
        "generic",
        "mcpsidecar",
        f"--from-literal=MCP_AUTH_TOKEN={TOKEN}",
        "--from-literal=POOL_SIZE=0",
    )
    own("scale", "deployment/mcpsidecar", "--replicas=2")
    try:
        own("rollout", "status", "deployment/mcpsidecar")
        service = own("get", "service/mcpsidecar", "-o", "jsonpath={.spec.clusterIP}")
        replicas = own("get", "pods", "-o", "jsonpath={.items[*].status.podIP}").split()

        def ask(address, path, body=None, method=None):
            request = urllib.request.Request(
                f"http://{address}:8080{path}",
                body and json.dumps(body).encode(),
                {"Authorization": f"Bearer {TOKEN}"},
                method=method,
            )
            with urllib.request.urlopen(request, timeout=120) as response:
                return json.loads(response.read() or "null")

        session = ask(replicas[0], "/sessions", {"image": "python"})["id"]
        for address in [*replicas, service, service]:
            result = ask(address, f"/sessions/{session}/exec", {"command": "echo >>count; wc -l <count"})
        assert (len(replicas), result["stdout"]) == (2, "4\n")
        ask(replicas[1], f"/sessions/{session}", method="DELETE")
    finally:
        own("scale", "deployment/mcpsidecar", "--replicas=0")
        own("delete", "secret", "mcpsidecar")


def test_a_restart_of_the_api_server_ends_the_links_and_the_server_carries_on(project):
    server = Server.start(project)
    session = server.session()
    os.kill(int((cluster.HOME / "kube-apiserver.pid").read_text()), signal.SIGKILL)
    assert "cannot reach the cluster's API server" in failure_of(server.request("POST", "/sessions", {}), 503)
    wait_for(lambda: session.request("GET").json()["state"] == "lost", "the link to close")
    assert "API server broke" in failure_of(session.request("POST", "/exec", {"command": "true"}), 410)
    wait_for(lambda: server.request("GET", "/health").status == 200, "the API server")
    wait_for(lambda: session.request("POST", "/reset").status == 200, "a new sandbox")
    assert session.output("echo back") == "back\n"
    wait_for(lambda: len(server.leftovers()) == 1, "the old pod to go")
    server.stop()
