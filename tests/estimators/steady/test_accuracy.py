"""Each kind of honest structure is kept, and each kind of fault is rejected. Errors are in units of the noise."""

import numpy as np
import pytest

from steadfit import SteadyRegressor

ROWS, NOISE = 3000, 0.1
seeds = pytest.mark.parametrize("seed", range(3))


def wave(x):
    return np.sin(6 * x)


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2)) / NOISE


CURVES = {
    "narrow peak": lambda x: 10 / (1 + ((x - 0.4) / 0.004) ** 2),
    "steep end": lambda x: 0.2 / (x + 0.005),
    "jump": lambda x: x + 2 * (x > 0.6),
    "stairs": lambda x: np.floor(6 * x),
    "square wave": lambda x: 2 * (np.floor(6 * x) % 2),
    "chirp": lambda x: np.sin(30 * x**2),
}
NOISES = {  # each gives labels whose mean is `mean`
    "exponential": lambda rng, mean: rng.exponential(mean),
    "lognormal": lambda rng, mean: mean * rng.lognormal(-0.32, 0.8, len(mean)),
    "counts": lambda rng, mean: rng.poisson(mean),
    "many zeros": lambda rng, mean: (rng.random(len(mean)) < 0.4) * rng.gamma(2, mean / 0.8),
    "heavy tails": lambda rng, mean: mean + 0.3 * rng.standard_t(3, len(mean)),
    "pass or fail": lambda rng, mean: 4 * (rng.random(len(mean)) < mean / 4),
}
FAULTS = {  # which rows, from x and a uniform draw; and their labels, from y and that draw
    "scattered": (lambda x, u: u < 0.3, lambda y, u: y + 2 + 30 * u),
    "block": (lambda x, u: np.abs(x - 0.4) < 0.04, lambda y, u: y + 2),
    "local majority": (lambda x, u: (np.abs(x - 0.6) < 0.08) & (u < 0.8), lambda y, u: y - 3),
    "stuck": (lambda x, u: u < 0.3, lambda y, u: 0.3),
    "code": (lambda x, u: u < 0.6, lambda y, u: -200.0),
    "gain": (lambda x, u: u < 0.3, lambda y, u: 0.4 * y),
    "mirror": (lambda x, u: u < 0.3, lambda y, u: -y),
}


@seeds
@pytest.mark.parametrize("curve", CURVES)
def test_an_honest_curve_is_kept(curve, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((ROWS, 1))
    truth = CURVES[curve](X[:, 0])
    model = SteadyRegressor().fit(X, rng.normal(truth, NOISE))
    assert error(model, X, truth) < 0.4
    assert model.inlier_mask_.mean() > 0.99


@seeds
@pytest.mark.parametrize("noise", NOISES)
def test_honest_noise_is_kept_and_its_mean_fitted(noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((ROWS, 1))
    truth = 2 + wave(X[:, 0])
    y = NOISES[noise](rng, truth)
    model = SteadyRegressor().fit(X, y)
    fitted, spread = model.predict(X), np.std(y - truth)
    assert abs(np.mean(fitted - y)) < 0.04 * spread
    assert np.sqrt(np.mean((fitted - truth) ** 2)) < 0.08 * spread  # a constant is off by 0.2 or more
    assert model.inlier_mask_.mean() > 0.99


@seeds
@pytest.mark.parametrize("inputs", [1, 2, 6])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_rejected(fault, inputs, seed):
    rng = np.random.default_rng(seed)
    X, draw, (which, label) = rng.random((ROWS, inputs)), rng.random(ROWS), FAULTS[fault]
    truth = wave(X[:, 0]) + X[:, -1] ** 2 * (inputs > 1)
    y, bad = rng.normal(truth, NOISE), which(X[:, 0], draw)
    y = np.where(bad, label(y, draw), y)
    model = SteadyRegressor().fit(X, y)
    assert error(model, X, truth) < 0.4
    assert model.inlier_mask_[~bad].mean() > 0.97
    assert model.inlier_mask_[np.abs(y - truth) > 6 * NOISE].mean() < 0.02


@seeds
def test_several_plateaus_are_rejected(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((2 * ROWS, 1))
    truth = 6 / (1 + np.exp(6 - 12 * X[:, 0]))
    y, caps = rng.normal(truth, NOISE), rng.choice([1.5, 3, 4.5], len(X))
    y = np.where((rng.random(len(X)) < 0.4) & (y > caps), rng.normal(caps, 0.02), y)
    assert error(SteadyRegressor().fit(X, y), X, truth) < 0.3


def block_among_strays(rows, inputs, share, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    truth = wave(X[:, 0])
    y = rng.normal(truth, NOISE) + 2.5 * (np.abs(X - 0.45).max(axis=1) < 0.06 * inputs**1.5)
    return X, np.where(rng.random(rows) < share, rng.uniform(-5, 5, rows), y), truth


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("inputs", [1, 2])
def test_scattered_rows_do_not_bridge_the_cliff_of_a_block(inputs, seed):
    X, y, truth = block_among_strays(ROWS, inputs, 0.3, seed)
    assert error(SteadyRegressor().fit(X, y), X, truth) < 0.5


@seeds
def test_strays_that_lie_near_the_curve_under_a_block_do_not_pull_it_when_rows_are_many(seed):
    X, y, truth = block_among_strays(1_000_000, 1, 0.3, seed)
    assert np.abs(SteadyRegressor().fit(X, y).predict(X) - truth).max() < 0.1 * NOISE


@seeds
def test_shuffled_labels_are_no_long_tail_where_neighbours_lie_far_apart(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((4000, 3))
    truth = 12 * X[:, 0] ** 2 - 6 * X[:, 0] * X[:, 1] + X[:, 2]
    y = rng.normal(truth, NOISE)
    y = np.where(rng.random(len(y)) < 0.25, rng.permutation(y), y)
    assert error(SteadyRegressor().fit(X, y), X, truth) < 0.25


@seeds
@pytest.mark.parametrize(("zeros", "shape"), [(0, 0.5), (0.6, 1)])
def test_a_spike_of_honest_noise_at_zero_is_not_taken_for_the_surface(zeros, shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((4000, 3))
    truth = 3 + wave(X[:, 0]) * X[:, 1]
    y = (rng.random(len(X)) >= zeros) * rng.gamma(shape, truth / shape / (1 - zeros))
    level = SteadyRegressor().fit(X, y).predict(X).mean()
    assert level > 2  # the truth averages 3, and the spike is at 0
    assert level == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("seed", range(8))
def test_a_gap_on_a_slope_is_no_cliff(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((6000, 1))
    X = X[(np.abs(X - rng.random(12)) > 0.006).all(axis=1)]
    assert SteadyRegressor().fit(X, rng.normal(wave(20 * X[:, 0]), NOISE / 2)).inlier_mask_.mean() > 0.99


def test_the_curve_is_held_far_past_its_trusted_rows():
    rng = np.random.default_rng(0)
    X = 8 * rng.weibull(2, (8000, 1))
    y = np.where(X[:, 0] < 13.5, 2000 / (1 + np.exp(7.2 - 0.8 * X[:, 0])), 0) + rng.normal(0, 30, 8000)
    assert SteadyRegressor().fit(X, y).predict([[18], [22]]) == pytest.approx(2000, abs=300)


def test_a_daily_cycle_makes_no_jumps():
    rng, hour = np.random.default_rng(0), np.arange(6000.0)
    day = np.interp(hour % 24, [0, 2, 6, 24], [0, 0.8, 1, 0])  # a quick rise in the morning
    y = 8 * np.sin(hour / 900) + rng.uniform(3, 12, 250).repeat(24) * day + rng.normal(0, 0.3, 6000)
    fitted = SteadyRegressor().fit(hour[:, None], y).predict(np.r_[hour - 0.499, hour - 0.501][:, None])
    assert np.abs(fitted[:6000] - fitted[6000:]).max() < 0.1


@pytest.mark.parametrize("half_width", [0.005, 0.025])
def test_a_planted_peak_raises_a_doubt_that_a_slope_limit_settles(half_width):
    rng = np.random.default_rng(0)
    X = rng.random((ROWS, 1))
    away, truth = np.abs(X[:, 0] - 0.4) / half_width, wave(X[:, 0])
    y = rng.normal(truth, NOISE) + 30 * (away < 1) * np.cos(np.pi / 2 * away) ** 2
    model = SteadyRegressor().fit(X, y)
    assert error(model, X, truth) < 0.4 or "lipschitz" in [doubt.hint for doubt in model.doubts_]
    assert error(SteadyRegressor(lipschitz=7).fit(X, y), X, truth) < 0.4


@pytest.mark.parametrize("seed", range(10))
def test_a_slope_limit_drops_a_narrow_peak_and_not_the_curve_beside_it(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((ROWS, 1))
    away = np.abs(X[:, 0] - 0.4) / 0.005
    y = rng.normal(wave(X[:, 0]), NOISE) + 30 * (away < 1) * np.cos(np.pi / 2 * away) ** 2
    assert SteadyRegressor(lipschitz=7).fit(X, y).inlier_mask_[away > 1].mean() > 0.98


@seeds
def test_a_wandering_series_is_kept_and_its_shifted_block_is_not(seed):
    rng, time = np.random.default_rng(seed), np.arange(10_000.0)
    bad = np.abs(time - 4000) < 50
    y = np.cumsum(rng.normal(0, 0.05, len(time))) + rng.normal(0, 0.02, len(time)) + 8 * bad
    trusted = SteadyRegressor().fit(time[:, None], y).inlier_mask_
    assert trusted[~bad].mean() > 0.995
    assert not trusted[bad].any()


@seeds
def test_a_peak_too_narrow_for_the_first_sample_is_found(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((200_000, 1))
    truth = X[:, 0] + 2 * np.exp(-(((X[:, 0] - 0.3) / 0.002) ** 2))
    assert error(SteadyRegressor().fit(X, rng.normal(truth, NOISE)), X, truth) < 0.1


def test_hundreds_of_waves_are_not_taken_for_noise():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 1))
    truth = np.sin(2500 * X[:, 0])
    assert error(SteadyRegressor().fit(X, rng.normal(truth, NOISE)), X, truth) < 0.5


@seeds
def test_stray_rows_do_not_drag_a_thin_tail_when_the_noise_has_long_tails(seed):
    rng = np.random.default_rng(seed)
    X = 6 * rng.weibull(2, (15_000, 1))
    truth = 2000 / (1 + np.exp(7.2 - 0.8 * X[:, 0]))
    y = truth + (2 + 0.03 * truth) * rng.standard_t(3, len(X))
    y = np.where((X[:, 0] > 13) & (rng.random(len(X)) < 0.2), y * rng.random(len(X)), y)
    assert SteadyRegressor().fit(X, y).predict([[14], [16]]) == pytest.approx([1964, 1993], abs=100)


def test_detail_grows_with_the_rows():
    rng, errors = np.random.default_rng(0), []
    for rows in (2000, 20_000, 200_000):
        X = rng.random((rows, 1))
        truth = CURVES["chirp"](X[:, 0])
        y = rng.normal(truth, NOISE) + 5 * (rng.random(rows) < 0.1)
        errors.append(error(SteadyRegressor().fit(X, y), X, truth))
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


@pytest.mark.parametrize("step", [5, 10, 17, 40])
@pytest.mark.parametrize("height", [5, 7, 30])
def test_spikes_at_a_fixed_step_are_no_season(step, height):
    X = np.linspace(0, 1, 1000)[:, None]
    y = np.random.default_rng(step).normal(wave(X[:, 0]), NOISE)
    y[::step] += height * NOISE
    model = SteadyRegressor().fit(X, y)
    assert model.seasons_ == []
    assert error(model, X, wave(X[:, 0])) < 0.4


@pytest.mark.parametrize(
    ("levels", "repeats"),
    [((6,), 1), ((7,), 1), ((4,), 2), ((6,), 2), ((6,), 3), ((4, 4), 1), ((7, 7), 1), ((3, 3, 3), 1)],
)
def test_a_small_designed_experiment_keeps_its_rows_and_loses_a_wild_one(levels, repeats):
    rng = np.random.default_rng(0)
    X = (np.indices(levels).reshape(len(levels), -1).T / max(levels)).repeat(repeats, axis=0)
    labels, wild = X.sum(axis=1) + NOISE * rng.normal(size=(30, len(X))), np.arange(len(X)) == len(X) // 2
    assert np.mean([SteadyRegressor().fit(X, y).inlier_mask_ for y in labels]) > 0.98
    assert np.mean([SteadyRegressor().fit(X, y + 50 * wild).inlier_mask_ == ~wild for y in labels]) > 0.95


@seeds
@pytest.mark.parametrize("shift", [3, -2])
def test_with_a_known_slope_both_sides_together_outweigh_a_block(shift, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(1000)
    truth, bad = np.sin(2 * np.pi * x), np.abs(x - 0.5) < 0.2
    model = SteadyRegressor(lipschitz=8).fit(x[:, None], truth + shift * bad + rng.normal(0, NOISE, 1000))
    assert np.mean(model.inlier_mask_ == bad) < 0.01


@seeds
def test_a_tenth_of_the_rows_shifted_by_four_noise_scales_are_a_second_curve(seed):
    rng = np.random.default_rng(seed)
    x, bad = rng.random(ROWS), rng.random(ROWS) < 0.1
    model = SteadyRegressor().fit(x[:, None], wave(x) + NOISE * (4 * bad + rng.normal(size=ROWS)))
    assert model.inlier_mask_[bad].mean() < 0.15
    assert error(model, x[:, None], wave(x)) < 0.4 / 3  # a third of their pull on the mean
