"""`samples` and `results`: a sequence of calls, streamed so that its length costs no memory."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from modelbuild_formats.records import known_fields
from modelbuild_formats.versioned import read_versioned, write_versioned

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION = 1


@dataclass(frozen=True)
class Call:
    """The whole input tensors of one call to a signature or, in results, its outputs."""

    signature: str
    tensors: Mapping[str, NDArray[Any]]
    #: Whether the model's state returns to its saved values before this call.
    reset: bool = False


@dataclass(frozen=True)
class CallsHeader:
    """What is said of a folder of calls. A plugin that writes more keys reads them with a subclass."""

    count: int = 0
    #: Why nothing can be run.
    unchecked: str | None = None
    #: In samples: a call that fails gives no tensors, and does not fail the stage.
    keep_going: bool = False
    #: In samples: leave quantized outputs as integers.
    raw: bool = False
    #: In samples: also time the first call.
    timed: bool = False
    #: In samples: a runner that can measure its ops adds `costs.json` to the results.
    record_costs: bool = False
    #: In results: the message of each call that failed, by its index as text.
    errors: Mapping[str, str] = field(default_factory=dict)
    #: In results: the median time of the first call.
    seconds: float | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**known_fields(cls, read_header(folder)))


class CallWriter:
    """Writes calls into a folder. Use it in a `with` block; `header` may change until that ends."""

    def __init__(self, folder: Path, **header: Any) -> None:
        self.header = header
        self._folder = folder
        self._index = (folder / "calls.jsonl").open("w", encoding="utf-8")
        self._tensors = (folder / "tensors.bin").open("wb")
        self._count = 0

    def write(self, call: Call) -> None:
        arrays = {name: _storable(tensor) for name, tensor in call.tensors.items()}
        layouts = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
        self._index.write(
            json.dumps({"signature": call.signature, "reset": call.reset, "tensors": layouts}) + "\n"
        )
        for array in arrays.values():
            self._tensors.write(array.reshape(-1).view("u1").data)
        self._count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._index.close()
        self._tensors.close()
        write_versioned(self._folder / "header.json", VERSION, {**self.header, "count": self._count})


def read_header(folder: Path) -> dict[str, Any]:
    """The `count` of calls, and whatever else the writer said of them. The file may stand for its folder."""
    return read_versioned(folder / "header.json" if folder.is_dir() else folder, VERSION)


def read_calls(folder: Path) -> Iterator[Call]:
    import numpy as np

    with (
        (folder / "calls.jsonl").open(encoding="utf-8") as index,
        (folder / "tensors.bin").open("rb") as data,
    ):
        for entry in map(json.loads, index):
            tensors = {name: np.empty(shape, dtype) for name, (dtype, shape) in entry["tensors"].items()}
            for array in tensors.values():
                data.readinto(array.reshape(-1).view("u1").data)
            yield Call(entry["signature"], tensors, entry["reset"])


def _storable(tensor: Any) -> NDArray[Any]:
    """Strings become bytes and bfloat16 becomes float32, which NumPy holds as plain memory."""
    import numpy as np

    array = np.asarray(tensor, order="C")
    if array.dtype.kind in "OU":
        items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
        return np.array(items, dtype=np.bytes_).reshape(array.shape)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array
