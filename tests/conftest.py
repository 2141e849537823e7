import sys

import pytest
from kernel_list import line_for
from numba.core.dispatcher import Dispatcher

from steadfit.core.runtime import processes, threads
from steadfit.core.runtime.precompile import listed


@pytest.fixture(autouse=True, scope="session")
def only_listed_kernels_run():
    """Nothing may compile after `steadfit compile`. So its list must hold every call that the package makes."""
    known, unlisted = {f'"{name}" = "{signature}"' for name, signature in listed()}, set()
    first_call = Dispatcher._compile_for_args  # with these types, whether or not the cache holds them

    def watched(kernel, *arguments):
        caller = sys._getframe(2).f_globals["__name__"]  # of the kernel, which comes here through jit.py
        if caller.startswith("steadfit.") and kernel.py_func.__module__.startswith("steadfit."):
            unlisted.update({line_for(kernel, map(kernel.typeof_pyval, arguments))} - known)
        return first_call(kernel, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "_compile_for_args", watched)
        yield
    if unlisted:
        advice = "Put these lines in core/runtime/signatures.toml, or call the kernels with the types that it lists:"
        pytest.fail("\n".join([advice, *sorted(unlisted)]), pytrace=False)


@pytest.fixture
def with_helpers(monkeypatch):
    """Each series is a task, and any work goes to a second process too."""
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    for name in ("WORTH_STARTING", "WORTH_SENDING", "TASK_ROWS"):
        monkeypatch.setattr(processes, name, 0)
