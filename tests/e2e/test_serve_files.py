"""Files and folders, in and out of a session."""

import gzip
import io
import os
import socket
import tarfile

import pytest
from harness import wait_for

pytestmark = [pytest.mark.docker, pytest.mark.sessions]


@pytest.fixture(scope="module")
def session(server):
    return server.session(disk="8m")


@pytest.fixture(autouse=True)
def emptied(session):
    session.output("find /app -mindepth 1 -delete")


def tar_of(*entries):
    """Each entry is a name, and its bytes or the attributes of its header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            for attribute, value in (content if isinstance(content, dict) else {"size": len(content)}).items():
                setattr(info, attribute, value)
            archive.addfile(info, None if isinstance(content, dict) else io.BytesIO(content))
    return buffer.getvalue()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def paths(session):
    return [entry["path"] for entry in session.request("GET", "/files/?recursive=true").json()["entries"]]


def test_a_file_comes_back_byte_for_byte_whatever_its_name_or_type(session):
    content = os.urandom(3_000_000)
    for media in ("application/x-www-form-urlencoded", "multipart/form-data; boundary=b"):
        written = session.request("PUT", "/files/a%20b/%C3%A9%25+.bin", content, {"Content-Type": media}).json()
        assert written == {"path": "/app/a b/é%+.bin", "size": len(content)}
        assert session.request("GET", "/files/a%20b/%C3%A9%25+.bin").body == content
    session.request("PUT", "/files/empty?executable=False", b"").json()
    assert session.request("PUT", "/files/empty?executable=maybe", b"").error == (400, "bad_request")
    assert session.request("PUT", "/files/a%20b", b"").error == (409, "is_a_folder")
    session.request("PUT", "/files/run?executable=true", iter([b"#!/bin/sh\n", b"echo ran"])).json()
    assert (session.request("GET", "/files/empty").body, session.output(["./run"])) == (b"", "ran\n")
    assert [
        (entry["path"], entry["type"], entry["executable"])
        for entry in session.request("GET", "/files").json()["entries"]
    ] == [
        ("a b", "directory", False),
        ("empty", "file", False),
        ("run", "file", True),
    ]
    assert (session.request("DELETE", "/files/a%20b").status, paths(session)) == (204, ["empty", "run"])
    assert session.request("GET", "/files/a%20b").error == (404, "no_such_file")
    assert (
        session.server.audit("transfer_end")[-1].items()
        >= {"operation": "get", "path": "/app/a b", "success": False}.items()
    )


def test_no_path_or_link_leads_out_of_app(session):
    session.output("ln -s /etc/passwd file; ln -s /tmp folder; mkfifo pipe")
    for method, body in (("GET", None), ("PUT", b"x")):
        for path in ("../etc/passwd", "%2e%2e%2fetc/passwd", "a/../../x", "/etc/passwd"):
            assert session.request(method, "/files/" + path, body).error == (400, "path_traversal")
        for path in ("file", "folder/x"):
            assert session.request(method, "/files/" + path, body).error == (400, "symlink")
        assert session.request(method, "/files/a%00b", body).error == (400, "bad_path")
    assert session.request("GET", "/files/pipe").error == (400, "special_file")
    assert session.request("PUT", "/archive/", tar_of(("folder/x", b"x"))).error == (400, "symlink")
    assert session.output("ls /tmp") == "home\n"


def test_a_folder_goes_in_and_out_as_a_tar(session):
    session.request("PUT", "/files/project/kept", b"kept").json()
    entries = [
        ("./größe.txt", b"text"),
        ("bin/tool", {"mode": 0o4755}),
        ("bin/near", link("../größe.txt")),
        ("twin", link("größe.txt", tarfile.LNKTYPE)),
    ]
    session.request("PUT", "/archive/project", gzip.compress(tar_of(*entries))).json()
    assert session.output("cd project; cat bin/near twin kept; stat -c %a bin/tool") == "texttextkept755\n"
    with tarfile.open(fileobj=io.BytesIO(session.request("GET", "/archive/project").body)) as archive:
        assert archive.getnames() == ["bin", "bin/near", "bin/tool", "größe.txt", "kept", "twin"]
        assert (archive.extractfile("größe.txt").read(), archive.getmember("bin/near").linkname) == (
            b"text",
            "../größe.txt",
        )


@pytest.mark.parametrize(
    ("archive", "error"),
    [
        (lambda: tar_of(("ok", b"x"), ("../x", b"x")), (400, "path_traversal")),
        (lambda: tar_of(("ok", b"x"), ("/tmp/x", b"x")), (400, "path_traversal")),
        (lambda: tar_of(("out", link("/tmp")), ("out/x", b"x")), (400, "symlink")),
        (lambda: tar_of(("here", link(".")), ("out", link("here/.."))), (400, "symlink")),
        (lambda: tar_of(("twin", link("../etc/passwd", tarfile.LNKTYPE))), (400, "path_traversal")),
        (lambda: tar_of(("device", {"type": tarfile.CHRTYPE})), (400, "special_file")),
        (lambda: gzip.compress(tar_of(("ok", b"x"), ("bomb", bytes(100_000_000))), 1), (413, "archive_too_large")),
        pytest.param(
            lambda: tar_of(*[(str(number), b"") for number in range(2000)]),
            (413, "disk_full"),
            marks=pytest.mark.docker_only,
        ),
        (lambda: tar_of(("cut", bytes(5000)))[:3000], (400, "bad_archive")),
        (lambda: b"no archive" * 100, (400, "bad_archive")),
    ],
    ids=["dots", "absolute", "link", "link chain", "hard link", "device", "bomb", "many files", "cut short", "garbage"],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(session, archive, error):
    assert session.request("PUT", "/archive/", archive()).error == error
    assert paths(session) == []


def test_an_upload_that_fails_leaves_the_old_file(session):
    session.request("PUT", "/files/a", b"old" * 1_000_000).json()
    assert session.request("PUT", "/files/a", bytes(9 << 20)).error == (413, "too_large")
    assert session.request("PUT", "/files/a", bytes(7 << 20)).error == (413, "disk_full")
    earlier = len(session.server.audit("transfer_end"))
    with socket.create_connection(("127.0.0.1", session.server.port)) as client:
        client.sendall(
            f"PUT {session.path}/files/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {session.server.token}\r\nContent-Length: 9\r\n\r\nhalf".encode()
        )
    wait_for(lambda: len(session.server.audit("transfer_end")) > earlier, "the transfer to end")
    assert (paths(session), session.request("GET", "/files/a").body[:6]) == (["a"], b"oldold")


@pytest.mark.parametrize("route", ["/files/a", "/archive/"])
def test_an_upload_that_is_killed_leaves_no_draft(session, route):
    def body():
        yield tar_of(("a", bytes(200_000)))[:150_000]
        wait_for(lambda: paths(session), "the draft")
        # Killing its own parent has every process of the session killed.
        session.run("kill -KILL $PPID; sleep 5")

    assert (session.request("PUT", route, body()).status, paths(session)) == (409, [])


def test_slow_clients_are_cut_off_and_hold_up_nobody(session):
    address = ("127.0.0.1", session.server.port)
    with socket.create_connection(address, 1) as head, socket.create_connection(address, 60) as body:
        head.sendall(b"GET /health HTTP/1.1\r\nX-Slow: ")
        body.sendall(
            f"PUT {session.path}/files/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {session.server.token}\r\nContent-Length: 9\r\n\r\nhalf".encode()
        )
        assert session.output("echo served") == "served\n"

        def drip():
            try:
                head.sendall(b"x")
                return head.recv(12)
            except TimeoutError:
                return None

        assert wait_for(drip, "the server to give up") == b"HTTP/1.1 400"
        assert body.recv(12) == b"HTTP/1.1 408"
