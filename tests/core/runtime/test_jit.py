"""A kernel compiles again whatever has happened to its cache."""

import errno
import os
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pytest

from steadfit.core.runtime import cache
from steadfit.core.runtime.jit import kernel


def twice(x):
    return 2 * x


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def comes_from_the_cache():
    compiled = kernel(twice)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_cache_is_replaced(tmp_path, suffix, kept):
    assert not comes_from_the_cache()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(file, int(kept * file.stat().st_size))
    assert not comes_from_the_cache()
    assert comes_from_the_cache()


def test_a_full_disk_only_costs_the_cache(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert not comes_from_the_cache()
    assert not comes_from_the_cache()
    assert comes_from_the_cache()


def test_a_cache_is_read_by_a_user_who_may_write_nowhere(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    assert not comes_from_the_cache()
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Numba's test of a folder
    assert comes_from_the_cache()
    assert kernel(twice)(0.25) == 0.5


def test_a_file_that_holds_other_types_is_not_used(tmp_path):
    assert (kernel(twice)(21), kernel(twice)(0.25)) == (42, 0.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert kernel(twice)(0.25) == 0.5


def first_of_pair(pair):
    return pair[0][1] + pair[1]


def test_read_only_arrays_run_the_code_for_writable_ones():
    compiled, values = kernel(first_of_pair), np.arange(3.0)
    assert compiled((values, 2)) == 3
    values.flags.writeable = False
    assert (compiled((values, 4)), len(compiled.signatures)) == (5, 1)


def test_compiling_is_announced_once_and_loading_never(caplog):
    for announced in ([cache.NOTICE], []):
        cache._give_notice.cache_clear()
        caplog.clear()
        assert (kernel(twice)(21), kernel(twice)(0.25)) == (42, 0.5)
        assert caplog.messages == announced


def test_a_cached_kernel_runs_without_loading_the_compiler(tmp_path):
    (tmp_path / "made.py").write_text(
        "import sys, numpy as np\n"
        "from steadfit.core.runtime.jit import kernel\n"
        "@kernel\n"
        "def ranks(x): return np.argsort(np.exp(x))\n"
        "print(ranks(np.array([3.0, 1.0])), 'numba.np.polynomial.polynomial_functions' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, tmp_path / "made.py"], text=True).strip() for _ in range(2)]
    assert runs == ["[1 0] True", "[1 0] False"]


@pytest.mark.parametrize(("old", "new"), [("FACTOR = 2", "FACTOR = 3"), ("x * FACTOR", "x * (FACTOR + 1)")])
def test_a_change_in_another_file_reaches_the_cached_caller(tmp_path, old, new):
    part = "from steadfit.core.runtime.jit import formula\nFACTOR = 2\n@formula\ndef scaled(x): return x * FACTOR\n"
    (tmp_path / "whole.py").write_text(
        "from part import scaled\n"
        "from steadfit.core.runtime.jit import loop\n"
        "@loop\n"
        "def whole(x): return scaled(x)\n"
        "print(whole(7), sum(whole.stats.cache_hits.values()))"
    )
    runs = []
    for text in (part, part, part.replace(old, new)):
        (tmp_path / "part.py").write_text(text)
        runs.append(subprocess.check_output([sys.executable, "-B", tmp_path / "whole.py"], text=True).strip())
    assert runs == ["14 0", "14 1", "21 0"]
