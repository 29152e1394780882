"""A session's Python interpreter: an IPython shell that runs one cell for each line of JSON on descriptor 3.

It answers in lines of JSON on descriptor 4: `begin`, any number of `result` and `error`, and `end`. What a cell prints
stays on stdout and stderr, so that the output of its child processes and of C code is there too.
"""

# IPython is only partly annotated.
# pyright: standard

from __future__ import annotations

import base64
import contextlib
import fcntl
import json
import os
import signal
import sys
import termios
import threading
import time
import traceback
from typing import Any, cast

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# The host reads lines of up to 16 MiB.
LARGEST_FORMAT = 10 << 20
LARGEST_TABLE_SIZE = 4 << 20
LONGEST_TEXT = 1 << 19
LARGEST_TABLE = 100_000
LONGEST_WAIT_FOR_OUTPUT = 30


class Host:
    """The link to the host, and the interrupts that come from it."""

    def __init__(self) -> None:
        # Copies, which child processes don't inherit, and which stay if a cell redirects its own streams.
        self.requests, self.replies = os.fdopen(os.dup(3), "rb"), os.fdopen(os.dup(4), "wb")
        self.outputs = [os.dup(1), os.dup(2)]
        os.closerange(3, 5)
        self.pid = os.getpid()
        # What IPython has caught during this cell, such as while it drew a figure.
        self.caught: list[BaseException] = []
        self.lock = threading.Lock()
        self.in_cell = self.is_sending = self.is_interrupted = False

    def on_interrupt(self, *_: object) -> None:
        if self.is_sending:
            self.is_interrupted = True
        elif self.in_cell:
            raise KeyboardInterrupt

    def await_output(self) -> None:
        """Waits until the supervisor has taken what was printed, so that it reaches the host before our next line."""
        for stream in (sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(ValueError, OSError):
                if stream:
                    stream.flush()
        deadline = time.monotonic() + LONGEST_WAIT_FOR_OUTPUT
        for pipe in self.outputs:
            while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))) and time.monotonic() < deadline:
                time.sleep(0.0001)

    def send(self, kind: str, **fields: object) -> None:
        if os.getpid() != self.pid:
            return
        line = json.dumps({"type": kind, **fields}, default=str, ensure_ascii=False).encode(errors="replace")
        self.await_output()
        # An interrupt must not cut a line in two.
        is_main_thread = threading.current_thread() is threading.main_thread()
        with self.lock:
            self.is_sending = is_main_thread
            self.replies.write(line + b"\n")
            self.replies.flush()
            self.is_sending = False
        if is_main_thread and self.is_interrupted:
            self.is_interrupted = False
            self.on_interrupt()

    def send_result(self, formats: dict[str, Any], value: object = None, *, is_main: bool = False) -> None:
        data = {kind: as_json(each) for kind, each in formats.items()}
        note = "".join(
            f"\n[Its {kind} is too large]"
            for kind in data
            if size_of(data[kind]) > LARGEST_FORMAT and kind != "text/plain"
        )
        text = shortened(str(data.get("text/plain", ""))) + note
        data = {kind: each for kind, each in data.items() if size_of(each) <= LARGEST_FORMAT} | (
            {"text/plain": text} if text else {}
        )
        # These two only add to the formats, so a value that doesn't convert goes without them.
        more = {}
        with contextlib.suppress(Exception):
            if type(value) in (dict, list) and len(json.dumps(value)) <= LONGEST_TEXT:
                data.setdefault("application/json", as_json(value))
            if (table := table_of(value)) and size_of(table) <= LARGEST_TABLE_SIZE:
                more["table"] = table
        self.send("result", is_main=is_main, data=data, **more)

    def send_error(self, error: BaseException) -> None:
        # The frames before the first cell's are ours and IPython's.
        frames = error.__traceback__
        while frames and (
            frames.tb_frame.f_globals is globals() or frames.tb_frame.f_globals.get("__name__") != "__main__"
        ):
            frames = frames.tb_next
        summary = traceback.TracebackException(type(error), error, frames)
        summary.stack[:] = [frame for frame in summary.stack if frame.filename != "<string>"]
        self.send(
            "error",
            name=type(error).__name__,
            value=shortened(str(error)),
            traceback=shortened("".join(summary.format())),
        )


def size_of(value: object) -> int:
    return len(json.dumps(value))


def shortened(text: str) -> str:
    half = LONGEST_TEXT // 2
    return (
        text
        if len(text) <= LONGEST_TEXT
        else f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
    )


def as_json(value: object) -> object:
    """Bytes become base64, NaN becomes null, and an integer past 64 bits becomes text."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return json.loads(
        json.dumps(value, default=str),
        parse_constant=lambda _: None,
        parse_int=lambda digits: int(digits) if len(digits) < 19 or abs(int(digits)) < 1 << 63 else digits,
    )


def table_of(value: object) -> object:
    pandas: Any = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.DataFrame):
        return None
    frame = cast(Any, value)
    shown = frame.head(LARGEST_TABLE // max(len(frame.columns), 1))
    rows = shown.astype(object).where(shown.notna(), None).to_numpy().tolist()
    return as_json(
        {"columns": shown.columns.tolist(), "index": shown.index.tolist(), "rows": rows, "row_count": len(frame)}
    )


def ignore(*_: object, **__: object) -> None:
    pass


def make_shell(host: Host) -> InteractiveShell:
    """One that sends results and errors to the host, and prints neither."""

    class LastExpression(DisplayHook):
        write_output_prompt = write_format_data = ignore

        def compute_format_data(self, result: object) -> tuple[dict[str, Any], dict[str, Any]]:
            formats, metadata = super().compute_format_data(result)
            if formats:
                host.send_result(formats, result, is_main=True)
            return formats, metadata

        def finish_displayhook(self) -> None:
            self._is_active = False

    class Displays(DisplayPublisher):
        clear_output = ignore

        def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
            host.send_result(data)

    class Shell(InteractiveShell):
        showsyntaxerror = showindentationerror = enable_gui = init_virtualenv = ignore

        def showtraceback(self, *_: object, **__: object) -> None:
            if (error := sys.exc_info()[1]) and not host.caught:
                host.caught.append(error)

        def ask_exit(self) -> None:
            raise SystemExit

    config = Config({"HistoryManager": {"enabled": False}})
    return Shell.instance(config=config, displayhook_class=LastExpression, display_pub_class=Displays)


def run_cell(host: Host, shell: InteractiveShell, code: str, variables: dict[str, str]) -> None:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    count = shell.execution_count
    host.caught.clear()
    try:
        host.in_cell = True
        host.send("begin")
        result = shell.run_cell(code, store_history=True)
        host.in_cell = False
        error = result.error_before_exec or result.error_in_exec or next(iter(host.caught), None)
    except KeyboardInterrupt as interrupt:
        host.in_cell = False
        error = interrupt
    for name, value in before.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    if error is not None:
        host.send_error(error)
    host.send("end", execution_count=count)


def main() -> None:
    host = Host()
    signal.signal(signal.SIGINT, host.on_interrupt)
    shell = make_shell(host)
    # It starts in /, so that a file such as random.py can't take the place of a module that IPython needs.
    os.chdir(sys.argv.pop())
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    for line in host.requests:
        request = json.loads(line)
        run_cell(host, shell, request["code"], request["env"])


main()
