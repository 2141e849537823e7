import pytest

from steadfit.audit.certificates import ranges


@pytest.fixture(autouse=True)
def _trust_made_up_surfaces(monkeypatch):
    """Their model predicts its surface and nothing else, as steadfit's own do."""
    monkeypatch.setattr(ranges, "OWN_CODE", (*ranges.OWN_CODE, "made_up_surfaces"))
