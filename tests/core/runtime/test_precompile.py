"""`steadfit compile` leaves nothing to compile. tests/conftest.py also checks the types of every call in every test."""

import os
import subprocess
import sys

from kernel_list import all_kernels, line_for, name_of
from numba.extending import is_jitted

from steadfit.cli.app import run
from steadfit.core.runtime import cache, precompile
from steadfit.core.runtime.precompile import listed

# With a list of four quick kernels, of which the last three may go to a helper.
COMPILE = """
import sys
from steadfit.cli.app import run
from steadfit.core.runtime import precompile, processes
names = "hashing._mix", "labels.scale_labels", "lipschitz_chain._backward", "noise._between"
few = [each for each in precompile.listed() if each.name.endswith(names)]
precompile.listed, processes.WORTH_STARTING = lambda: few, 0
sys.exit(run(["compile"]))
"""
USE = """
import numpy as np
from steadfit.papers.zhao_wan.lipschitz_chain import _backward
_backward(np.zeros(1), np.zeros(0))
print(len(_backward.stats.cache_hits), len(_backward.stats.cache_misses))
"""


def with_those_called(kernel):
    function = kernel.py_func
    called = filter(is_jitted, map(function.__globals__.get, function.__code__.co_names))
    return {kernel}.union(*map(with_those_called, called))


def test_every_kernel_is_listed_or_called_by_a_listed_one():
    covered = set().union(*(with_those_called(each.kernel) for each in listed()))
    assert sorted(map(name_of, all_kernels() - covered)) == []


def test_each_line_gives_a_type_for_each_argument_of_its_kernel():
    for each in listed():
        assert len(each.argument_types) == each.kernel.py_func.__code__.co_argcount, each.name
        assert line_for(each.kernel, each.argument_types) == f'"{each.name}" = "{each.signature}"'


def test_a_later_process_only_loads_what_was_compiled(tmp_path):
    def output(code):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-W", "error", "-c", code], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip(), done.stderr.decode().strip()

    assert output(COMPILE) == ("All 4 kernels are cached. This run compiled 4.", cache.NOTICE)
    assert output(USE) == ("1 0", "")


def test_a_cache_that_cannot_be_filled_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(precompile, "listed", lambda: listed()[:1])
    monkeypatch.setattr(cache.KernelCache, "holds", lambda *_: False)
    assert run(["compile"]) == 2
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err
