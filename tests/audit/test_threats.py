import numpy as np
import pytest
from naive import threat_points

from steadfit.audit import Ball, Segment

THREATS = [
    *(Ball([0.3, 0.1], p, domain) for p in (0.4, 1, 2, 7, np.inf) for domain in (None, (0, 1))),
    Segment([3, -1], 0.3),
    Segment([1, 2], 0.4, (0, 1)),
    Segment([0, 1], [0.1, 0.2], ([0, 0.1], [1, 0.8])),
]


@pytest.mark.parametrize("threat", THREATS, ids=str)
def test_sets_hold_their_points_and_no_others(threat):
    rng = np.random.default_rng(0)
    for x in rng.random((5, 2)):
        points = threat_points(threat, x, 15)
        assert threat.contains(np.tile(x, (len(points), 1)), points).all()
        free = threat_points(threat.changed(domain=None), x, 15)
        far = x + (free - x)[np.isclose(threat.size(threat.towards(x, free)), 1)] * 1.001
        assert len(far)
        assert not threat.contains(np.tile(x, (len(far), 1)), far).any()


@pytest.mark.parametrize("threat", THREATS, ids=str)
def test_samples_stay_in_the_set(threat):
    X = np.random.default_rng(1).uniform(0.1, 0.8, (500, 2))
    moved = threat.sample(X, 0)
    assert threat.contains(X, moved).all()
    assert (moved != X).any(axis=1).mean() > 0.99
    if isinstance(threat, Ball):
        assert np.linalg.norm((moved - X) / threat.radius, threat.p, axis=1).max() == pytest.approx(1, abs=1e-9)


def test_a_segment_stops_at_the_domain_and_does_not_slide_along_it():
    threat = Segment([1, 1], 1, (0, 1))
    assert threat.contains([[0.9, 0.5]] * 3, [[1, 0.6], [1, 0.7], [1.1, 0.7]]).tolist() == [True, False, False]


def test_a_row_outside_the_domain_may_stay_or_come_closer():
    threat = Ball(0.2, domain=(0, 1))
    assert threat.contains([[1.5]] * 3, [[1.5], [1.35], [1.6]]).tolist() == [True, True, False]


@pytest.mark.parametrize("p", [1e-3, 1e4])
def test_extreme_powers_do_not_overflow(p):
    X = np.zeros((50, 4))
    threat = Ball(1e6, p)
    assert threat.contains(X, threat.sample(X, 0)).all()
    assert threat.contains(X[:1], [[1e6, 0, 0, 0]])[0]


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (lambda: Ball(-1), "radius"),
        (lambda: Ball(np.inf), "radius"),
        (lambda: Ball("wide"), "radius"),
        (lambda: Ball(None), "radius"),
        (lambda: Ball(1, p=0), "p must"),
        (lambda: Ball(1, p=np.nan), "p must"),
        (lambda: Ball(1, domain=(1, 0)), "domain"),
        (lambda: Ball(1, domain=3), "domain"),
        (lambda: Segment([0, 0], 1), "direction"),
        (lambda: Ball([1, 2, 3]).sample([[0, 0]]), "radius has 3 entries"),
        (lambda: Segment([1], 1).sample([[0, 0]]), "direction has 1 entries"),
    ],
)
def test_bad_settings_are_named(make, word):
    with pytest.raises(ValueError, match=word):
        make()
