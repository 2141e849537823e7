"""Which proposals the search refines."""

import numpy as np
import pytest

from steadfit import SteadyRegressor
from steadfit.core.robust.proposals import PROPOSERS
from steadfit.core.robust.select import search


@pytest.fixture
def refinements(monkeypatch):
    """Counts the proposals that are refined, if a proposer gives those that `propose(state, x)` lists."""

    def count(propose):
        rng, refined, refine = np.random.default_rng(0), [], search.refine
        X = rng.random((400, 1))
        with monkeypatch.context() as patch:
            patch.setitem(PROPOSERS, "curve", (lambda sample, _, state: propose(state, sample.only_input),))
            patch.setattr(search, "refine", lambda *given: refined.append(given) or refine(*given))
            SteadyRegressor(seasons=None).fit(X, np.sin(3 * X[:, 0]) + rng.normal(0, 0.1, 400))
        return len(refined) - 1  # the first is the start

    return count


def with_a_gap(state, x, **fields):
    return state.with_trust(state.trust * (np.abs(x - 0.5) > 0.1))._replace(**fields)


def test_a_proposal_that_loses_on_the_priors_is_refined_only_if_likelihood_can_save_it(refinements):
    assert refinements(lambda state, x: [with_a_gap(state, x)]) == 0
    assert refinements(lambda state, x: [with_a_gap(state, x, changes_noise=True)]) == 1
    assert refinements(lambda state, x: [with_a_gap(state, x, changes_curve=True)]) == 1


@pytest.mark.parametrize(("other", "count"), [({}, 1), ({"drops_blocks": True}, 2), ({"normal_rounds": 4}, 2)])
def test_the_same_rows_are_refined_again_only_under_another_model(refinements, other, count):
    def propose(state, x):
        return [with_a_gap(state, x, changes_noise=True), with_a_gap(state, x, changes_noise=True, **other)]

    assert refinements(propose) == count


def test_a_proposal_that_trusts_no_row_is_passed_over(refinements):
    assert refinements(lambda state, x: [state.with_trust(0 * x)._replace(changes_noise=True)]) == 0
