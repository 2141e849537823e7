import pytest

from steadfit.core.runtime import processes, threads


@pytest.fixture
def with_helpers(monkeypatch):
    """Each series is a task, and any work goes to a second process too."""
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    for name in ("WORTH_STARTING", "WORTH_SENDING", "TASK_ROWS"):
        monkeypatch.setattr(processes, name, 0)
