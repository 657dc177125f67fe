from pathlib import Path

import pytest

# The tests of released plugins run in an environment that has those plugins.
collect_ignore = ["releases"]


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("releases/*")), ids=lambda path: path.name
)
def release(request):
    """The folder of each release in turn."""
    return request.param
