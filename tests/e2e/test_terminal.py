"""Runs at a terminal: the workload's own, and the question about a spec's reach."""

import shlex
import shutil
import signal
import subprocess

import pytest
from harness import BINARY, wait_for
from terminal import Terminal, running_tmux

pytestmark = pytest.mark.docker


def test_a_shell_has_job_control_ctrl_c_and_the_windows_size(project):
    project.spec("")
    terminal = Terminal(project, "shell")
    terminal.expect("$ ")
    assert not terminal.restored
    terminal.type("sh -c 'echo started-$((1+1)); exec sleep 600'\n")
    terminal.expect("started-2")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\n")
    terminal.expect("exec sleep 600")
    terminal.read(0.3)
    terminal.type("\x03")
    terminal.expect("$ ")
    terminal.type("echo status-$?; stty size\n")
    terminal.expect("status-130\r\n24 80")
    terminal.resize(40, 132)
    terminal.type("until [ \"$(stty size)\" = '40 132' ]; do sleep 0.1; done; exit 7\n")
    assert (terminal.wait(), terminal.restored) == (7, True)
    record = project.records()[-1]
    assert (record.metadata["terminal"], record.json("resolved-profile.json")["limits"]["timeout_ms"]) == (True, None)
    assert "status-130" in record.text("stdout.txt")


@pytest.mark.parametrize(
    ("ending", "code"), [("timeout", 124), ("escape", 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_the_terminal_is_restored_however_the_run_ends(project, ending, code):
    project.spec("")
    program = r"import time, tty; tty.setraw(0); print('\x1b[?1049h\x1b[?25l\x1b[?1000;1006h\x1b[?1000l' + 'rea' + 'dy'); time.sleep(600)"
    terminal = Terminal(
        project, "run", *(["--timeout=1s"] if ending == "timeout" else []), "--", "python", "-c", program
    )
    terminal.expect("ready")
    if ending == "escape":
        terminal.type("\x1d" * 3)
    elif ending != "timeout":
        terminal.process.send_signal(ending)
    assert terminal.wait() == code
    if ending == signal.SIGKILL:
        wait_for(lambda: terminal.restored and not project.records()[-1].containers(), "the guard and the container")
        terminal.read()
    assert terminal.restored
    assert b"\x1b[?1049l\x1b[?25h\x1b[?1006l" in terminal.screen


def test_a_redirected_stream_stays_exact_and_no_tty_leaves_the_terminal_alone(project):
    project.spec("")
    program = (
        "--",
        "python",
        "-c",
        "import os, sys; print([os.isatty(fd) for fd in range(3)]); print('to-' + 'stderr', file=sys.stderr)",
    )
    terminal = Terminal(project, "run", *program, stdout=subprocess.PIPE)
    terminal.expect("to-stderr\r")
    assert (terminal.wait(), terminal.process.stdout.buffer.read()) == (0, b"[True, False, True]\n")
    Terminal(project, "run", "--no-tty", *program).expect("[False, False, False]")


FULL_SCREEN = """
import curses
def main(screen):
    key = "none"
    while key != "q":
        rows, columns = screen.getmaxyx()
        screen.erase(); screen.border(); screen.addstr(rows - 2, 2, f"{rows} by {columns}, {key}")
        key = screen.getkey()
curses.wrapper(main)
"""


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_a_full_screen_program_works_under_tmux_and_survives_a_resize(project):
    def shows(row, text):
        wait_for(lambda: text in "".join(tmux("capture-pane", "-p").splitlines()[row : row + 1]), text)

    project.spec("")
    command = shlex.join([str(BINARY), "run", "--", "python", "-c", FULL_SCREEN])
    with running_tmux(project, command) as tmux:
        shows(22, "24 by 80, none")
        tmux("resize-window", "-x", "120", "-y", "40")
        shows(38, "40 by 120, KEY_RESIZE")
        tmux("send-keys", "Up")
        shows(38, "40 by 120, KEY_UP")
        tmux("send-keys", "q")
        wait_for(lambda: "\nended 0" in tmux("capture-pane", "-p"), "the end")
        assert tmux("display-message", "-p", "#{alternate_on}") == "0\n"


def test_new_reach_into_the_host_is_asked_about_once(project):
    def run(answer, *flags):
        terminal = Terminal(project, "run", *flags, "--", "python", "-c", "", env={"TOKEN": "t", "OTHER": "o"})
        if answer:
            terminal.expect("Allow this? [y/N]")
            terminal.type(answer)
        terminal.expect("exited with code 0" if answer != "\n" else "nothing ran")
        terminal.wait()
        return terminal.screen.decode()

    reach = '[[environment_variables]]\nname = "TOKEN"\nfrom_host = true\n'
    project.spec(reach)
    assert ("the workload gets $TOKEN" in run("\n"), project.records()) == (True, [])
    run("y\n")
    run(None, "--env=OTHER")
    project.spec(reach + "[[host_services]]\nport = 5432")
    run(None, "--yes")
    assert "may connect to port 5432 of this machine  (new)" in run("\n")


def test_a_diff_on_a_terminal_has_no_escapes_of_the_workloads_and_honours_no_color(project):
    project.shell(r"printf '\033]0;title\007\n' >a")
    for variables, coloured in (({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)):
        terminal = Terminal(project, "runs", "diff", env=variables | {"TERM": "xterm"})
        terminal.expect("+\\x1b]0;title\\x07")
        assert (b"\x1b" in terminal.screen) == coloured
