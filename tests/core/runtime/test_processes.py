"""Helper processes leave the caller's process as they found it."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="they send POSIX signals")

PATIENCE = 120  # seconds, only so that a hang ends: far less than helpers wait for work
PROGRAM = """
import multiprocessing, os, signal, sys
from concurrent.futures import ProcessPoolExecutor
from steadfit.core.runtime import processes, threads

def helpers():
    threads._cores, processes.WORTH_STARTING, processes.WORTH_SENDING = lambda: 2, 0, 0
    found = set(processes.map_fits(lambda _: os.getpid(), range(9), 9)) - {os.getpid()}
    assert found
    return found

if __name__ == "__main__":
"""


def run(tmp_path, body):
    """It returns only once every process that holds the program's output has ended."""
    (path := tmp_path / "program.py").write_text(PROGRAM + body)
    return subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=PATIENCE, check=False)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_can_end(tmp_path, method):
    body = f"""
    context = multiprocessing.get_context({method!r})
    child = context.Process(target=helpers)
    child.start()
    child.join()
    with ProcessPoolExecutor(1, context) as pool:
        pool.submit(helpers).result()
    sys.exit(child.exitcode)
    """
    assert (ran := run(tmp_path, body)).returncode == 0, ran.stderr


def test_helpers_outlast_ctrl_c_at_a_prompt_and_are_replaced_if_killed(tmp_path):
    body = """
    (helper,) = helpers()
    os.kill(helper, signal.SIGINT)
    assert helpers() == {helper}
    os.kill(helper, signal.SIGKILL)
    assert list(processes.map_fits(abs, range(9), 9)) == list(range(9))
    assert helpers() != {helper}
    """
    ran = run(tmp_path, body)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_helpers_end_with_a_caller_that_is_killed(tmp_path):
    body = """
    helpers()
    os.kill(os.getpid(), signal.SIGKILL)
    """
    assert run(tmp_path, body).returncode == -signal.SIGKILL
