"""fit --link and --wrap."""

import json

import numpy as np

from steadfit import load

X = np.linspace(0, 1, 300)
NOISE = np.random.default_rng(0).normal(size=300)


def test_a_named_link_is_reported_and_saved(cli, write):
    write("data.csv", {"x": X, "y": np.exp(3 * X + 0.1 * NOISE)})
    assert "the effects multiply" in cli("fit data.csv --x x --y y --link log --model model")[1]
    assert load("model").link_ == "log"
    assert json.loads(cli("fit data.csv --x x --y y --link identity --json")[1])["link"] == "identity"
    code, _, error = cli("fit data.csv --x x --y y --link logit")
    assert code == 2
    assert "needs labels from 0 to 1" in " ".join(error.split())


def test_angles_are_doubted_until_their_turn_is_given(cli, write):
    write("data.csv", {"x": X, "y": (340 + 40 * X + 4 * NOISE) % 360})
    assert "--wrap" in cli("fit data.csv --x x --y y")[1]
    assert "--wrap" not in cli("fit data.csv --x x --y y --wrap 360 --model model")[1]
    np.testing.assert_allclose(load("model").predict([[0.25], [0.75]]), [350, 10], atol=2)
