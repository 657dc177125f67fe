"""What a plugin implements to read a new kind of data file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from modelbuild_data.preprocessing import Preprocessing
from modelbuild_data.sample import bad_samples
from modelbuild_formats import Tensor, listed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

EXTENSION_POINT = "data.readers"


@dataclass(frozen=True)
class Example:
    """One sample of a file."""

    #: By input name, in the input's layout, without the batch axis, and before `mean` and `std`.
    inputs: Mapping[str, ArrayLike]
    #: The name of its class, or a number. With None, the name of the file's folder serves.
    label: str | float | None = None


@dataclass(frozen=True)
class ReadRequest:
    """What the files of one data set are read for."""

    #: The model's inputs. A batch axis of length 1 is given as None.
    inputs: tuple[Tensor, ...]
    #: Its `mean` and `std` are left out, and applied later, so that targets share what is decoded.
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    #: For tables: the columns that the target names, each by name or by position.
    label_column: str | int | None = None
    columns: tuple[str | int, ...] = ()
    #: True when `label_column` was set for the target's other data, so that this table may lack it.
    label_column_is_optional: bool = False
    #: Add a remark on the current file, such as "is too short". Files with the same one share a warning.
    warnings: list[str] = field(default_factory=list)
    #: What `require_same` has been told so far.
    in_common: dict[str, str] = field(default_factory=dict, init=False)

    def only_input(self) -> Tensor:
        """The model's input. Raises `BuildError` if it has several."""
        if len(self.inputs) != 1:
            names = listed(tensor.name for tensor in self.inputs) or "no input"
            raise bad_samples(
                f"such a file fills one input, and the model takes {names}",
                "bind the others with `source.inputs.NAME.value`, or use `{python: data.py:samples}`",
            )
        return self.inputs[0]

    def require_same(self, what: str, value: str, *, hint: str) -> None:
        """Raise `BuildError` if an earlier file had another value, such as another sample rate."""
        if (first := self.in_common.setdefault(what, value)) != value:
            raise bad_samples(f"it has {what} {value}, but earlier files have {first}", hint)


@dataclass(frozen=True)
class Reader:
    """Offer an instance from `modelbuild_extensions("data.readers")`.

    It then reads its files wherever samples are named: alone, in a folder, or in a folder for each class.
    """

    #: The endings of its files' names, in lower case, such as ".png".
    suffixes: ClassVar[tuple[str, ...]]
    #: Distributions whose versions join the key.
    tools: ClassVar[tuple[str, ...]] = ()

    def read(self, path: Path, request: ReadRequest) -> Iterable[Example]:
        """The samples in one file. Import heavy libraries here. An error is shown with the file's name."""
        raise NotImplementedError(f"{type(self).__name__} defines no read()")
