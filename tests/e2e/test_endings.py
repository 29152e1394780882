"""Each way of ending has its own outcome, keeps the output so far, and leaves nothing behind.

The `project` fixture checks the last of these for every test.
"""

import os
import secrets
import shutil
import signal
import textwrap

import pytest
from harness import FOUR_LINE_SPEC, docker, docker_shim, inspect, processes_naming, python_command, wait_for

pytestmark = pytest.mark.docker
PARTIAL = "write('/sandbox-output/answer.txt', 'so far')\n"


@pytest.fixture
def flags(project, world):
    project.spec(FOUR_LINE_SPEC)
    project.environment["OPENAI_API_KEY"] = "unused"
    return world.flags


def assert_ended(result, code, outcome):
    assert (result.code, result.record.metadata["exit_code"], result.record.metadata["outcome"]) == (
        code,
        code,
        outcome,
    ), result.err
    assert result.record.text("answer.txt") == result.record.text("output/answer.txt") == "so far"
    assert result.record.lines("events.jsonl")[-1]["outcome"] == outcome


def test_timeout_ends_a_tree_that_ignores_sigterm(project, flags):
    project.spec(FOUR_LINE_SPEC.replace('"network"', '"network", "shell_access"') + '[limits]\ntimeout = "3s"')
    code = """
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print("started")
        if os.fork() == 0:
            os.setsid()
        while True:
            pass
    """
    result = project.python(PARTIAL + textwrap.dedent(code), *flags)
    assert_ended(result, 124, "timeout")
    assert result.out == result.record.text("stdout.txt") == "started\n"


@pytest.mark.parametrize(
    ("megabytes", "code", "outcome"), [(60, 0, "exited"), (200, 137, "out_of_memory"), (8000, 137, "out_of_memory")]
)
def test_memory_is_held_to_the_limit(project, flags, megabytes, code, outcome):
    project.spec(FOUR_LINE_SPEC + '[limits]\nmemory = "128m"')
    assert_ended(project.python(PARTIAL + f"held = b'x' * ({megabytes} << 20); time.sleep(1)", *flags), code, outcome)


def test_shared_memory_counts_and_files_do_not(project):
    project.spec('[limits]\nmemory = "64m"')
    fill = "\nfor _ in range(300): target.write(bytes(1 << 20))\ntime.sleep(0.5)"
    assert_ended(project.python(PARTIAL + "target = open('/sandbox-work/file', 'wb')" + fill), 0, "exited")
    assert_ended(
        project.python(PARTIAL + "import mmap; target = mmap.mmap(-1, 300 << 20)" + fill), 137, "out_of_memory"
    )


def test_the_kernels_own_kill_is_out_of_memory_too(project):
    project.spec()
    # The cgroup's limit is put below the supervisor's.
    shim = docker_shim(
        project, 'set -- "${@/#--memory=*/--memory=64m}"; set -- "${@/#--memory-swap=*/--memory-swap=64m}"'
    )
    assert_ended(project.python(PARTIAL + "held = b'x' * (300 << 20)", env=shim), 137, "out_of_memory")


def test_the_timeout_holds_while_mcpsidecar_is_suspended(project):
    project.spec('[limits]\ntimeout = "2s"')
    process = project.start_waiting(PARTIAL + "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)")
    process.send_signal(signal.SIGSTOP)
    try:
        name = project.records()[0].metadata["container_name"]
        wait_for(lambda: "python" not in docker("top", name, "-o", "pid,comm"), "the supervisor's own deadline")
    finally:
        process.send_signal(signal.SIGCONT)
    assert_ended(project.finish(process), 124, "timeout")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_reaches_the_workload_and_its_last_words_are_kept(project, flags, number):
    code = f"import signal; signal.signal({number:d}, lambda *_: ({PARTIAL.strip()}, print('bye'), os._exit(0)))"
    process = project.start_waiting(
        code, *flags, start_new_session=True, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    os.killpg(process.pid, number)
    result = project.finish(process)
    assert_ended(result, 128 + number, "interrupted")
    assert result.record.text("stdout.txt") == "waiting\nbye\n"


def test_many_ctrl_cs_still_tear_down_in_order(project, flags):
    process = project.start_waiting(
        PARTIAL + "import signal; signal.signal(2, signal.SIG_IGN)", *flags, start_new_session=True
    )
    wait_for(lambda: process.poll() is not None or os.killpg(process.pid, signal.SIGINT), "the end")
    assert_ended(project.finish(process), 130, "interrupted")


@pytest.mark.parametrize("moment", ["network create", "network connect"])
def test_ctrl_c_during_start_up(project, flags, moment):
    shim = docker_shim(project, f'[ "$1 $2" = "{moment}" ] && kill -INT $PPID')
    result = project.python("print('ran')", *flags, env=shim)
    assert (result.code, result.out, result.record.metadata["outcome"]) == (130, "", "interrupted")


def test_after_sigkill_the_containers_end_and_the_next_command_finishes_the_record(project, flags, world):
    query = "hang-" + secrets.token_hex(4)
    code = (
        PARTIAL
        + f"import threading; threading.Thread(target=lambda: call_sidecar('microsoft_docs_search', query='{query}')).start()"
    )
    process = project.start_waiting(code, *flags)
    record = project.records()[0]
    wait_for((record.path / "output/answer.txt").exists, "a sync")
    wait_for(lambda: query in [entry["query"] for entry in world.heard("tool")], "the call to reach its upstream")
    process.kill()
    process.communicate()
    wait_for(lambda: not record.containers(), "the containers to end themselves")
    assert (record.metadata["outcome"], len(record.networks())) == (None, 1)

    following = project.python("pass", *flags)
    assert following.code == 0
    assert "finished the record of a run that was killed" in following.err
    assert (record.metadata["outcome"], record.metadata["exit_code"], record.networks()) == ("interrupted", None, [])
    assert (record.text("answer.txt"), record.text("stdout.txt")) == ("so far", "waiting\n")
    (call,) = record.lines("mcp-sidecar-tool-calls.jsonl")
    assert (call["arguments"], call["success"], call["error_type"]) == ({"query": query}, False, "Unfinished")


@pytest.mark.serial
def test_clean_spares_a_live_run_and_finds_a_dead_one_by_its_labels_alone(project, flags):
    live = project.start_waiting("", *flags)
    # Killed after Squid's container is created, and before it starts.
    dead = project.start(
        "run",
        *flags,
        *python_command("pass"),
        env=docker_shim(project, '[ "$2" = connect ] && kill -KILL $PPID && exit'),
    )
    assert project.finish(dead).code == -signal.SIGKILL
    live_record, dead_record = project.records()
    wait_for(lambda: not processes_naming(str(dead_record.path)), "its Docker clients to end")
    assert dead_record.metadata["gateway_container_name"] in dead_record.containers()

    assert project.call("clean", env={"XDG_STATE_HOME": str(project.path / "elsewhere")}).code == 0
    assert dead_record.containers() + dead_record.networks() == []
    assert "Finished 1 record" in project.call("clean").out
    assert (live.poll(), len(live_record.containers()), live_record.metadata["outcome"]) == (None, 3, None)


@pytest.mark.parametrize(
    ("victim", "words"),
    [
        ("container_name", "sandbox lost"),
        ("gateway_container_name", "Squid stopped"),
        ("mcp_sidecar_container_name", "sidecar stopped"),
    ],
)
def test_a_lost_container_is_never_a_success(project, flags, victim, words):
    process = project.start_waiting(PARTIAL, *flags)
    record = project.records()[0]
    wait_for((record.path / "output/answer.txt").exists, "a sync")
    docker("kill", record.metadata[victim])
    result = project.finish(process)
    assert_ended(result, 125, "sandbox_lost")
    assert words in result.err


def test_the_timeout_holds_when_the_sandbox_is_frozen(project):
    project.spec('[limits]\ntimeout = "4s"')
    process = project.start_waiting(PARTIAL)
    record = project.records()[0]
    wait_for((record.path / "output/answer.txt").exists, "a sync")
    docker("pause", record.metadata["container_name"])
    assert_ended(project.finish(process), 124, "timeout")


def test_a_helper_that_fails_to_start_is_explained_and_the_workload_never_runs(project, flags):
    # Squid gets another address than its configuration names, so it can't listen.
    shim = docker_shim(
        project,
        'if [ "$2" = connect ]; then exec $DOCKER network connect "--ip=$(echo "${3#*=}" | awk -F. -v OFS=. \'{$4+=8}1\')" "$4" "$5"; fi',
    )
    result = project.python("print('ran')", *flags, env=shim)
    assert (result.code, result.out, result.record.metadata["outcome"]) == (125, "", "setup_failed")
    assert "cannot start Squid" in result.err
    assert "Unable to open HTTP Socket" in result.err
    assert "Unable to open HTTP Socket" in result.record.json("gateway-logs.json")["stderr"]
    assert result.record.json("gateway-logs.json")["returncode"] != 0


def test_a_call_is_not_made_once_the_record_is_full(project, flags, world):
    project.spec(FOUR_LINE_SPEC + '[limits]\nlogs = "1m"')
    tag = secrets.token_hex(4)
    result = project.python(
        f"for n in range(20): call_sidecar('microsoft_docs_search', query=f'{tag}-{{n}}' + 'x' * 300_000)", *flags
    )
    assert (result.code, result.record.metadata["outcome"]) == (125, "limit_exceeded")
    made = [entry["query"] for entry in world.heard("tool") if entry["query"].startswith(tag)]
    recorded = [entry["arguments"]["query"] for entry in result.record.lines("mcp-sidecar-tool-calls.jsonl")]
    assert 0 < len(made) < 20
    assert set(made) <= set(recorded)


def test_a_full_disk_stops_the_run_and_the_outcome_is_still_written(project):
    if os.getuid() != 0 or not shutil.which("unshare"):
        pytest.skip("a small tmpfs needs root")
    project.spec()
    script = (
        'mkdir small && mount -t tmpfs -o size=1m none small && "$@"; code=$?; cp -r small .docker_sandbox; exit $code'
    )
    result = project.call(
        "run", "--base-directory", "small", "--", "yes", prefix=["unshare", "--mount", "sh", "-c", script, "sh"]
    )
    assert (result.code, result.record.metadata["outcome"]) == (125, "limit_exceeded")
    assert "No space left on device" in result.record.metadata["detail"]


@pytest.mark.serial
def test_keep_container_leaves_the_stopped_container_until_clean(project):
    project.spec()
    name = project.python("pass", "--keep-container").record.metadata["container_name"]
    assert project.python("pass").code == 0
    assert inspect(name)["State"]["Status"] == "exited"
    assert project.call("clean").code == 0
