"""A kernel compiles again whatever has happened to its cache."""

import errno
import os
import subprocess
import sys

import numba
import pytest

from steadfit.core.jit import kernel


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


def test_a_cached_kernel_runs_without_loading_the_compiler(tmp_path):
    (tmp_path / "made.py").write_text(
        "import sys, numpy as np\n"
        "from steadfit.core.jit import kernel\n"
        "@kernel\n"
        "def ranks(x): return np.argsort(np.exp(x))\n"
        "print(ranks(np.array([3.0, 1.0])), 'numba.np.polynomial.polynomial_functions' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, tmp_path / "made.py"], text=True).strip() for _ in range(2)]
    assert runs == ["[1 0] True", "[1 0] False"]
