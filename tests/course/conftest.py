import sys

import pytest

from companion.course import guard


@pytest.fixture(autouse=True)
def forked_children(monkeypatch):
    """As in marking, which spares each child its imports. A notebook starts its children anew."""
    monkeypatch.setattr(guard, "_forks", sys.platform == "linux")
