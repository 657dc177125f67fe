"""A sample as the user gave it, before it meets a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from modelbuild import BuildError

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: The name of the array that holds a sample's right answer.
LABELS = "labels"
#: What NumPy calls an array that was saved with no name.
UNNAMED = "arr_0"


@dataclass(frozen=True)
class Sample:
    """Arrays by name."""

    arrays: Mapping[str, NDArray[Any]]
    #: The signature that a function yielded it for, if it said.
    signature: str | None = None
    #: How many samples its file or folder holds. None for a function's, which may be a whole batch.
    out_of: int | None = None


def bad_samples(cause: str, hint: str | None) -> BuildError:
    return BuildError(cause, hint=hint, code="bad_samples")
