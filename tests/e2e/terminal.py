"""The binary on a terminal of the test's own."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import tempfile
import termios
import time
from contextlib import contextmanager

from harness import wait_for


class Terminal:
    def __init__(self, project, *arguments, prefix=(), **options):
        self.master, self.slave = pty.openpty()
        self.resize(24, 80)
        self.usual = termios.tcgetattr(self.slave)
        self.screen = b""
        self.read_to = 0
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave} | options
        self.process = project.start(*arguments, prefix=["setsid", "--ctty", *prefix], **streams)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self, seconds=0.05):
        while select.select([self.master], [], [], seconds)[0]:
            self.screen += os.read(self.master, 65536)

    def expect(self, text):
        deadline = time.monotonic() + 300
        while (found := self.screen.find(text.encode(), self.read_to)) < 0:
            ended = self.process.poll() is not None
            self.read()
            assert text.encode() in self.screen[self.read_to :] or (not ended and time.monotonic() < deadline), (
                self.screen
            )
        self.read_to = found + len(text)

    def wait(self):
        while self.process.poll() is None:
            self.read()
        self.read()
        return self.process.returncode

    @property
    def restored(self):
        return termios.tcgetattr(self.slave) == self.usual


class Tmux:
    def __init__(self, project, socket):
        self.project = project
        self.socket = socket

    def __call__(self, *arguments):
        command = ["tmux", "-S", self.socket, "-f", "/dev/null", *arguments]
        return subprocess.check_output(command, cwd=self.project.path, env=self.project.environment, text=True)

    def wait_for(self, text, seconds=90):
        """Returns the screen that has it."""
        wait_for(lambda: text in (screen := self("capture-pane", "-p")) or "\nended " in screen, text, seconds)
        screen = self("capture-pane", "-p")
        assert text in screen, screen
        return screen

    def enter(self, text):
        self("send-keys", "-l", text)
        self.wait_for(text)
        # A program takes keys that come at once for a paste.
        time.sleep(1)
        self("send-keys", "Enter")


@contextmanager
def running_tmux(project, command, columns=80, rows=24):
    """Runs a shell command in tmux, and then prints "ended" and its exit code."""
    with tempfile.TemporaryDirectory() as folder:
        tmux = Tmux(project, folder + "/tmux")
        tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), f"{command}; echo ended $?; sleep 600")
        try:
            yield tmux
        finally:
            tmux("kill-server")
