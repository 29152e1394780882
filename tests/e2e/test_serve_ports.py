"""HTTP and WebSocket to a server in a session, directly and through nginx with client certificates."""

import http.client
import json
import shutil
import socket
import ssl
import subprocess
from dataclasses import replace

import pytest
from harness import FIXTURES, ROOT, wait_for
from playwright.sync_api import sync_playwright
from server import ALICE, BOB, Server
from websockets.sync.client import connect
from world import write_certificates

pytestmark = pytest.mark.docker


def start_listener(session):
    session.request("PUT", "/files/listener.py", (FIXTURES / "port_server.py").read_bytes()).json()
    command = session.start("python3 listener.py")
    wait_for(
        lambda: (
            session.run("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 8000))'")["exit_code"] == 0
        ),
        "it",
    )
    return command, session.request("GET", "/ports/8000").json()


@pytest.fixture(scope="module")
def listening(hosted):
    session = hosted.session()
    return session, *start_listener(session)


def visit(server, port, path="/", method="GET", body=None, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return replace(server, token="none").request(method, path, body, {"Host": port["url"].partition("//")[2]} | named)


def test_a_port_is_for_its_owner_alone_and_never_sees_their_token(hosted, listening):
    session, _, port = listening
    other_port = session.request("GET", "/ports/8001").json()
    bob = replace(hosted, token=BOB)
    bobs = bob.session().request("GET", "/ports/8000").json()
    assert visit(hosted, port).error == (401, "unauthorized")
    assert visit(hosted, port, Authorization="Bearer " + BOB).error == (404, "no_such_session")
    for foreign in (other_port, bobs):
        assert visit(hosted, port, x_mcpsidecar_token=foreign["token"]).status == 401
    assert replace(hosted, token=port["token"]).request("GET", session.path).status == 401

    cookie = f"a=1; mcpsidecar_token={port['token']}; b=2"
    for path, headers in [
        ("/x?y=1", {"Authorization": "Bearer " + ALICE}),
        ("/x?y=1", {"x_mcpsidecar_token": port["token"]}),
        ("/x?y=1", {"Cookie": cookie}),
        (f"/x?mcpsidecar_token={port['token']}&y=1", {}),
    ]:
        seen = visit(hosted, port, path, **headers)
        assert (seen.json()["path"], ALICE.encode() in seen.body, port["token"].encode() in seen.body) == (
            "/x?y=1",
            False,
            False,
        )
    own = visit(hosted, port, Cookie=cookie, Authorization="Basic apps-own").json()["headers"]
    assert (own["cookie"], own["authorization"]) == ("a=1; b=2", "Basic apps-own")
    assert visit(hosted, port, "/sessions", Authorization="Bearer " + ALICE).json()["path"] == "/sessions"
    assert visit(hosted, other_port, x_mcpsidecar_token=other_port["token"]).error == (502, "port_not_open")
    assert hosted.audit("port_request")[0]["path"] == "/x"
    assert port["token"] not in hosted.audit_log.read_text()


def test_bodies_stream_upgrades_pass_and_a_connection_carries_one_request(hosted, listening):
    session, command, port = listening
    large = visit(hosted, port, "/", "POST", b"x" * 20_000_000, x_mcpsidecar_token=port["token"])
    assert (large.json()["size"], large.headers["connection"], large.headers["x-accel-redirect"]) == (
        20_000_000,
        "close",
        None,
    )
    head = f"HTTP/1.1\r\nhost: {port['url'].partition('//')[2]}\r\nx-mcpsidecar-token: {port['token']}\r\n"
    with socket.create_connection(("127.0.0.1", hosted.port), 60) as raw:
        raw.sendall(f"GET /upgrade {head}connection: upgrade\r\nupgrade: websocket\r\n\r\n".encode())
        assert raw.recv(999).startswith(b"HTTP/1.1 101")
        raw.sendall(b"frame")
        assert raw.recv(999) == b"frame"
    with socket.create_connection(("127.0.0.1", hosted.port), 60) as raw:
        raw.sendall(f"GET /first {head}\r\n".encode())
        assert raw.recv(999).startswith(b"HTTP/1.1 200")
        raw.sendall(f"GET /second {head}\r\n".encode())
        assert visit(hosted, port, "/third", x_mcpsidecar_token=port["token"]).status == 200
    log = session.request("GET", command).json()["stderr"]
    assert ["/first" in log, "/second" in log, "/third" in log] == [True, False, True]


def test_in_a_browser_one_sandboxs_page_reaches_neither_anothers_port_nor_the_api(hosted, listening):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium")
    session, command, port = listening
    _, bobs = start_listener(replace(hosted, token=BOB).session())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--no-proxy-server", "--disable-background-networking"]
        )
        page = browser.new_page()
        page.goto(port["browser_url"])
        assert (page.url, page.evaluate("document.cookie")) == (port["url"] + "/", "")
        assert page.evaluate("fetch('/own', {method: 'POST'}).then(reply => reply.status)") == 200
        page.goto(bobs["browser_url"])
        for method in ("GET", "POST"):
            page.evaluate(
                "([url, method]) => fetch(url, {method, mode: 'no-cors', credentials: 'include'})",
                [port["url"] + "/foreign", method],
            )
        assert (
            page.evaluate(
                "url => fetch(url).then(() => 'read', () => 'refused')", f"http://localhost:{hosted.port}/metrics"
            )
            == "refused"
        )
        browser.close()
    log = session.request("GET", command).json()["stderr"]
    assert ("/own" in log, "/foreign" in log) == (True, False)


@pytest.mark.parametrize("through", ["nginx", "its own TLS"])
def test_rest_websockets_and_ports_work_over_tls_and_nginx_needs_a_client_certificate(project, through):
    if not (nginx := shutil.which("nginx", path="/usr/sbin:/usr/bin")):
        pytest.skip("there is no nginx")
    for folder in (project.path, project.path / "clients"):
        folder.mkdir(exist_ok=True)
        write_certificates(folder, ["*.sandboxes.example.com"])
    own_tls = {} if through == "nginx" else {"MCP_TLS_CERTIFICATE": "server.pem", "MCP_TLS_KEY": "server.pem"}
    server = Server.start(project, MCP_PORTS_URL="https://sandboxes.example.com", **own_tls)
    front = server.port
    if through == "nginx":
        with socket.create_server(("127.0.0.1", 0)) as free:
            front = free.getsockname()[1]
        recipe = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in {
            "listen 443": f"listen 127.0.0.1:{front}",
            "127.0.0.1:8080": f"127.0.0.1:{server.port}",
            "/etc/mcpsidecar/clients-ca.pem": f"{project.path}/clients/ca.pem",
            "/etc/mcpsidecar": str(project.path),
            "server.key": "server.pem",
        }.items():
            recipe = recipe.replace(old, new)
        folders = "".join(
            f"{kind}_temp_path {project.path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        whole = f"daemon off; master_process off; pid {project.path}/pid; events {{}} http {{ access_log off; {folders} {recipe} }}"
        project.started.append(subprocess.Popen([nginx, "-e", "stderr", "-c", project.write("nginx.conf", whole)]))
        wait_for((project.path / "pid").exists, "nginx")

    def context_with(certificate):
        context = ssl.create_default_context(cafile=project.path / "ca.pem")
        if certificate:
            context.load_cert_chain(project.path / certificate)
        return context

    def call(method, path, body=None, host="api.sandboxes.example.com", certificate="clients/server.pem"):
        connection = http.client.HTTPConnection(host)
        connection.sock = context_with(certificate).wrap_socket(
            socket.create_connection(("127.0.0.1", front)), server_hostname=host
        )
        connection.request(method, path, body, server.headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    if through == "nginx":
        assert [call("GET", "/sessions", certificate=other)[0] for other in (None, "server.pem")] == [400, 400]
    path = "/sessions/" + json.loads(call("POST", "/sessions", "{}")[1])["id"]
    assert call("PUT", path + "/files/large", b"x" * 20_000_000)[0] == 200
    call("PUT", path + "/files/listener.py", (FIXTURES / "port_server.py").read_bytes())
    command = json.loads(call("POST", path + "/commands", '{"command": "python3 listener.py"}')[1])["id"]
    host = json.loads(call("GET", path + "/ports/8000")[1])["url"].removeprefix("https://")
    wait_for(lambda: call("GET", "/", host=host)[0] == 200, "the port")
    assert json.loads(call("POST", "/page", b"x" * 3_000_000, host)[1])["size"] == 3_000_000
    with connect(
        f"wss://api.sandboxes.example.com{path}/commands/{command}",
        sock=socket.create_connection(("127.0.0.1", front)),
        ssl=context_with("clients/server.pem"),
        additional_headers=server.headers,
    ) as live:
        assert "POST /page" in json.loads(live.recv(60))["text"]
    call("DELETE", path)
    server.stop()
