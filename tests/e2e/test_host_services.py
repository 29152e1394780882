"""Ports of the host's loopback, and a company's proxy. The listeners are the tests' own."""

import base64
import http.server
import json
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager

import pytest
from world import write_certificates

pytestmark = pytest.mark.docker


@contextmanager
def listening(handler, tls=None):
    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with Server(("127.0.0.1", 0), handler) as server:
        server.heard = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.heard.append(self.client_address)
        self.request.sendall(b"hello ")
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b" bye")


class Web(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append((self.path, self.headers["Authorization"], self.headers["Proxy-Authorization"]))
        body = json.dumps({"usage": {"prompt_tokens": 1, "completion_tokens": 1}}).encode()
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )

    do_GET = do_POST

    def do_CONNECT(self):
        """As a proxy for which every name is the test's own TLS server."""
        self.server.heard.append((self.path, None, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", self.server.beyond)) as beyond:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([beyond, self.connection], [], [])[0][0]).recv(65536):
                (self.connection if ready is beyond else beyond).sendall(data)

    def log_message(self, *arguments):
        pass


def test_a_granted_port_carries_plain_tcp_and_no_other_port_is_reached(project):
    with listening(Echo) as granted, listening(Echo) as other, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = closed.getsockname()[1]
        project.spec(f'[[host_services]]\nname = "db"\nport = {granted.port}\nsandbox_port = 80')
        result = project.python(
            f"""
            from concurrent.futures import ThreadPoolExecutor
            def exchange(data, address=("db", 80)):
                with socket.create_connection(address) as link, ThreadPoolExecutor(1) as sender:
                    sender.submit(lambda: (link.sendall(data), link.shutdown(socket.SHUT_WR)))
                    return link.makefile("rb").read()
            large = os.urandom(20 << 20)
            with ThreadPoolExecutor(30) as pool:
                many = list(pool.map(exchange, [b"%d" % n for n in range(600)]))
            show(large=exchange(large) == b"hello " + large + b" bye", many=many == [b"hello %d bye" % n for n in range(600)],
                 dead=exchange(b"", ("localhost", {dead})).decode(), other=socket.socket().connect_ex(("127.0.0.1", {other.port})),
                 listen=attempt(lambda: socket.create_server(("127.0.0.1", 0))))
        """,
            "--host-port",
            dead,
        )
    assert result.value() == {"large": True, "many": True, "dead": "", "other": 111, "listen": "EPERM"}
    assert (len(granted.heard), other.heard) == (601, [])
    assert f"port {dead} of this machine can't be reached: Connection refused" in result.err
    events = [event for event in result.record.lines("events.jsonl") if event["event"] == "host_connection"]
    assert (len(events), max(event["bytes_sent"] for event in events)) == (602, 20 << 20)


def test_more_proxied_requests_than_the_limit_on_connections_all_reach_a_host_service(project):
    with listening(Web) as service:
        project.spec('profile = "development"\ncapabilities = ["network"]\nlimits.open_files = 1024')
        code = f"""
            waiting = [socket.create_connection(("egress-gateway", 3128), 60) for _ in range(200)]
            time.sleep(1)
            for each in waiting:
                each.sendall(b"GET http://localhost:{service.port}/ HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
            def status(each):
                with each, each.makefile("rb") as reply:
                    return reply.read().split()[1].decode()
            show(statuses=[status(each) for each in waiting])
        """
        assert project.python(code, "--host-port", service.port).value() == {"statuses": ["200"] * 200}


POST = """
    import urllib.request
    def post(url):
        return attempt(lambda: urllib.request.urlopen(urllib.request.Request(url, b'{"model": "m"}', {"Content-Type": "application/json"})))
"""


def test_a_model_on_the_hosts_loopback_is_reached_through_the_broker_alone(project):
    with listening(Web) as model:
        project.spec(f'[model]\nbase_url = "http://localhost:{model.port}/v1"\nkey_from_host = "KEY"')
        result = project.python(
            POST
            + f"""
    show(broker=post(os.environ["OPENAI_BASE_URL"] + "/chat/completions"), direct=socket.socket().connect_ex(("127.0.0.1", {model.port})))
        """,
            env={"KEY": "the-real-key"},
        )
    assert result.value() == {"broker": "ok", "direct": 111}
    assert model.heard == [("/v1/chat/completions", "Bearer the-real-key", None)]


def test_one_proxy_and_one_ca_serve_the_workload_and_the_sidecar(project, world):
    write_certificates(project.path, ["missing.example.com", "missing.model.test"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(project.path / "server.pem")
    project.spec(
        'capabilities = ["network"]\nallowed_domains = [".example.com"]\n[model]\nbase_url = "https://missing.model.test/v1"\nkey_from_host = false'
    )
    with listening(Web, tls) as beyond, listening(Web) as proxy:
        proxy.beyond = beyond.port
        # The world's resolver knows no name that starts with "missing", as is usual behind a proxy.
        result = project.python(
            POST
            + """
    urls = ["https://missing.example.com/a", "http://missing.example.com/b", os.environ["OPENAI_BASE_URL"] + "/chat/completions",
            "http://www.example.com/direct", "http://unlisted.test/", "http://loopback.example.com/"]
    show(found=[post(url) == "ok" for url in urls], leaked="p%40ss" in str(os.environ))
        """,
            "--egress-network",
            world.network,
            "--dns",
            world.address,
            "--ca-bundle",
            "ca.pem",
            "--proxy",
            f"http://me:p%40ss%20word@localhost:{proxy.port}",
            env={"no_proxy": "<local>, www.example.com,10.0.0.0/8"},
        )
    assert result.value() == {"found": [True, True, True, True, False, False], "leaked": False}
    login = "Basic " + base64.b64encode(b"me:p@ss word").decode()
    assert proxy.heard == [
        (target, None, login)
        for target in ("missing.example.com:443", "http://missing.example.com/b", "missing.model.test:443")
    ]
    assert [path for path, *_ in beyond.heard] == ["/a", "/v1/chat/completions"]
    assert not [path for path in result.record.path.rglob("*") if path.is_file() and b"ss%20word" in path.read_bytes()]
