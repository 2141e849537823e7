import pickle

import numpy as np
import pytest
from made_up_surfaces import unit_model, wavy_term
from naive import sampled_range, transport_by_linear_program
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from steadfit.audit import (
    Ball,
    Segment,
    adversarial_risk,
    adversarial_scorer,
    distributional_risk,
    output_aware_risk,
    swing,
    trades_risk,
)
from steadfit.audit.risks import best_transport


def problem(seed, rows=40):
    """A model near a truth, and a threat. Noise comes in pairs, so that it is exactly orthogonal to the error."""
    rng = np.random.default_rng(seed)
    inputs = 1 + seed % 2
    main, error = (wavy_term(rng, range(inputs), 5) for _ in range(2))
    error.coef[:] *= 10 ** rng.uniform(-2, 0)
    truth, model = unit_model([main], inputs).predict, unit_model([main, error], inputs)
    X, noise = np.tile(rng.random((rows, inputs)), (2, 1)), rng.normal(0, 10 ** rng.uniform(-2, 0), rows)
    radius = 10 ** rng.uniform(-2.5, -0.5)
    threat = Ball(radius, rng.choice([0.5, 2, np.inf]), (0, 1)) if seed % 3 else Segment(np.ones(inputs), radius)
    return model, X, truth, truth(X) + np.concatenate([noise, -noise]), threat


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("proved", [False, True])
def test_risks_match_their_formulas(seed, proved):
    model, X, truth, y, threat = problem(seed, rows=10)
    low, high = sampled_range(model.predict, X, threat, 61)
    options, predicted = {"proved": proved}, model.predict(X)

    def sup(target):
        return np.maximum(np.abs(low - target), np.abs(high - target))

    pairs = [
        (adversarial_risk(model, X, truth, threat, 3, **options) ** (1 / 3), np.mean(sup(truth(X)) ** 3) ** (1 / 3)),
        (adversarial_risk(model, X, truth(X), threat, np.inf, **options), sup(truth(X)).max()),
        (output_aware_risk(model, X, y, threat, 1, **options), sup(y).mean()),
        (
            trades_risk(model, X, y, threat, 1, balance=4, **options),
            np.mean(np.abs(predicted - y) + sup(predicted) / 4),
        ),
        (swing(model, X, threat, **options), np.sqrt(np.mean((high - low) ** 2)) / 2),
        (swing(model, X, threat, np.inf, **options), (high - low).max() / 2),
    ]
    for ours, naive in pairs:
        assert ours == pytest.approx(naive, rel=0.025)
        assert ours >= naive or not proved


@pytest.mark.parametrize("seed", range(12))
def test_the_papers_inequalities(seed):
    model, X, truth, y, threat = problem(seed)
    noise, slack = y - truth(X), 1 + 1e-12
    risk_1, risk_2 = (adversarial_risk(model, X, truth, threat, power) for power in (1, 2))
    assert output_aware_risk(model, X, y, threat, 1) <= slack * (risk_1 + np.abs(noise).mean())  # (2.3)
    excess = trades_risk(model, X, y, threat) - np.mean(noise**2)
    assert excess / 5 <= risk_2 <= 2 * excess * slack  # section 2.3.1
    assert swing(model, X, threat) ** 2 <= risk_2 * slack  # (A.4)
    assert risk_2 <= adversarial_risk(model, X, truth, threat, proved=True)


def test_no_radius_gives_the_ordinary_risk():
    model, X, truth, _, _ = problem(1)
    ordinary = np.mean((model.predict(X) - truth(X)) ** 2)
    assert adversarial_risk(model, X, truth, Ball(0)) == pytest.approx(ordinary)
    assert distributional_risk(model, X, truth, Ball(0, domain=(0, 1))) == pytest.approx(ordinary)


@pytest.mark.parametrize("seed", range(10))
def test_transport_matches_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    gains, costs = rng.exponential(size=(7, 5)), rng.exponential(10 ** rng.uniform(-1, 1.5), size=(7, 5))
    costs[:, 0] = 0
    assert best_transport(gains, costs) == pytest.approx(transport_by_linear_program(gains, costs), rel=1e-9)


def test_a_line_has_the_known_distributional_risk():
    """With travelling labels and order 2, the root of the risk grows by exactly slope * radius."""
    rng = np.random.default_rng(0)
    X = rng.random((200, 1))
    y = 3 * X[:, 0] + rng.normal(0, 0.5, 200)
    exact = (np.sqrt(np.mean((3 * X[:, 0] - y) ** 2)) + 3 * 0.1) ** 2
    assert 0.99 * exact < distributional_risk(lambda Z: 3 * Z[:, 0], X, y, Ball(0.1)) <= exact


def test_a_shifted_distribution_takes_the_truth_along():
    X, threat = np.linspace(0, 0.5, 20)[:, None], Ball(0.1, domain=(0, 1))
    assert distributional_risk(np.sin, X, np.sin, threat) == 0
    risk = distributional_risk(lambda Z: np.sin(Z) + Z, X, np.sin, threat, power=1, order=1)
    assert risk == pytest.approx(X.mean() + 0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_wasserstein_ball_holds_the_output_aware_attack(seed):
    model, X, _, y, threat = problem(seed, rows=8)
    risks = [distributional_risk(model, X, y, threat, order=order) for order in (np.inf, 2, 1)]
    assert risks[0] == pytest.approx(output_aware_risk(model, X, y, threat))
    assert risks[0] < risks[1] < risks[2]


def test_the_scorer_prefers_a_flatter_model_under_a_larger_threat():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 1))
    y = 2 * X[:, 0] + rng.normal(0, 0.1, 90)

    def chosen(radius):
        scorer = pickle.loads(pickle.dumps(adversarial_scorer(Ball(radius))))
        return GridSearchCV(Ridge(), {"alpha": [0.01, 100]}, scoring=scorer, cv=3).fit(X, y).best_params_["alpha"]

    assert (chosen(0.01), chosen(2)) == (0.01, 100)


def test_bad_settings_are_named():
    model, X, truth, y, threat = problem(0, rows=2)
    with pytest.raises(ValueError, match="power"):
        adversarial_risk(model, X, truth, threat, power=0.5)
    with pytest.raises(ValueError, match="balance"):
        trades_risk(model, X, y, threat, balance=0)
    with pytest.raises(ValueError, match="order"):
        distributional_risk(model, X, truth, threat, order=0)
    with pytest.raises(ValueError, match="y contains NaN"):
        output_aware_risk(model, X, y * np.nan, threat)
