"""With NUMBA_DISABLE_JIT=1 the kernels run as Python, and give the compiled answers."""

import os
import subprocess
import sys

import numpy as np
import pytest

import steadfit
from steadfit.audit import poisoning_range
from steadfit.core.passes import all_rows, sampling


def answers():
    rng = np.random.default_rng(0)
    X, junk = rng.random((160, 2)), rng.uniform(-9, 9, 160) * (rng.random(160) < 0.1)
    x, y = X[:, :1], np.sin(5 * X[:, 0]) + rng.normal(0, 0.1, 160) + junk
    curve = steadfit.SteadyRegressor().fit(x, y)
    found = [
        curve.predict(x),
        steadfit.SteadyRegressor().fit(X[:80], y[:80] + 4 * X[:80].prod(axis=1)).predict(X),
        steadfit.baseline(x[:60, 0], y[:60]),
        *poisoning_range(steadfit.HuberSplineRegressor(like=curve).fit(x, y), x[:5], 1),
    ]
    with pytest.MonkeyPatch.context() as patch:  # takes the path of large data: a sample, and then passes over all rows
        patch.setattr(sampling, "SAMPLE_ROWS", (80, 80, 80))
        patch.setattr(sampling, "LARGEST_LINE", 0)
        patch.setattr(sampling, "WHOLE", 0)
        patch.setattr(all_rows, "WORTH_A_TABLE", 0)
        found.append(steadfit.SteadyRegressor().fit(x, y).predict(x))
    return np.concatenate(found)


def test_interpreted_kernels_give_the_compiled_answers(tmp_path):
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path / "answers.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    assert np.load(tmp_path / "answers.npy") == pytest.approx(answers(), abs=1e-6)


if __name__ == "__main__":
    np.save(sys.argv[1], answers())
