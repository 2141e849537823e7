import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from steadfit import SteadyRegressor
from steadfit.core.model.mixture import REASONS
from steadfit.files.bundle import Bundle, Column
from steadfit.files.verdicts import Tally
from steadfit.views.digest import WORST_ROWS, Digest
from steadfit.views.pages.report import MEANINGS, write_report


@pytest.fixture(scope="module")
def fit():
    random = np.random.default_rng(0)
    X = random.random((1500, 1))
    y = np.sin(4 * X[:, 0]) + random.normal(0, 0.05, 1500) + 2 * (np.abs(X[:, 0] - 0.5) < 0.04)
    y[1233] = -77.25
    return SteadyRegressor().fit(X, y), X, y


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    model, X, y = fit
    digest, total, path = Digest(model), Tally(), tmp_path_factory.mktemp("report") / "page.html"
    digest.add(X, y)
    total.add(model.screen(X, y).reason)
    bundle = Bundle({None: model}, (Column("wind"),), Column("power"))
    write_report(path, bundle, {None: digest}, 0.9, command="steadfit fit 'a&b'", source="a&b", total=total, notes=[])
    return path.read_text(encoding="utf-8")


def test_the_page_explains_the_fit(page, fit):
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    for part in ("power against wind", f"Flagged {fit[0].n_flagged_} ", "90% of the time", "fit &#39;a&amp;b&#39;"):
        assert part in text
    assert re.search(r"Suspect regions .* 0\.4\d+ to 0\.5\d+ ", text)
    assert re.search(r"The worst rows .* 1234 below [\d.]+ -77\.25 ", text)


def test_the_page_needs_nothing_else(page):
    links = re.findall(r'(?:src|srcset|href)="([^"]*)"', page)
    assert all(link.startswith("data:") for link in links)
    assert not re.search(r"<script|url\(|@import", page)
    pictures = [Image.open(io.BytesIO(base64.b64decode(link.split(",")[1]))) for link in links if "png" in link[:20]]
    assert [picture.width > 1000 for picture in pictures] == [False, True] * 2  # fit and residuals, narrow and wide


def test_every_reason_has_a_meaning():
    assert set(MEANINGS) == set(REASONS) - {"", "missing"}


def test_a_digest_does_not_depend_on_the_batches(fit):
    model, X, y = fit
    whole, parts = Digest(model), Digest(model)
    whole.add(X, y)
    for start in range(0, len(y), 211):
        parts.add(X[start : start + 211], y[start : start + 211])
    assert (parts.used, parts.flagged, parts.reasons) == (1500, model.n_flagged_, whole.reasons)
    assert parts.worst().number.tolist() == whole.worst().number.tolist()
    found = model.screen(X, y)
    assert whole.worst().p_value[:WORST_ROWS].tolist() == np.sort(found.p_value[found.flagged])[:WORST_ROWS].tolist()
    assert set(whole.worst().reason) == set(whole.reasons)
