import itertools

import pytest

from data.pipeline import run_stages
from modelbuild import BuildError


@pytest.fixture
def read(tmp_path_factory):
    """Reads a file or folder as a build would, for an input `x` of some shape."""
    numbers = itertools.count()
    return lambda *given, **keys: run_stages(tmp_path_factory.mktemp(f"read{next(numbers)}"), *given, **keys)


@pytest.fixture
def refusal(read):
    def message(*given, **keys):
        with pytest.raises(BuildError) as caught:
            read(*given, **keys)
        return f"{caught.value.message} | {caught.value.hint}"

    return message
