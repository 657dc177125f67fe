"""Writing a `data.decoded` folder: a call for each sample, with its label as a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from modelbuild import BuildError, Context
from modelbuild_data.folders import Listing
from modelbuild_data.labels import plain_name
from modelbuild_data.reader import Example, Reader, ReadRequest
from modelbuild_data.sample import bad_samples
from modelbuild_formats import Call, CallWriter, counted, gist, listed, read_versioned, write_versioned

#: No input can have this name.
LABEL = ""
_VERSION = 1
# With more distinct numbers than this, they are a regression's targets.
_MOST_NUMBERS = 100_000
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Summary:
    """A data set's distinct labels, and what its files have in common: `summary.json`."""

    names: list[str]
    numbers: list[float]
    in_common: dict[str, str]

    def write(self, folder: Path) -> None:
        write_versioned(folder / "summary.json", _VERSION, vars(self))

    @classmethod
    def read(cls, path: Path) -> Summary:
        fields = read_versioned(path, _VERSION)
        return cls(fields["names"], fields["numbers"], fields["in_common"])


def decode(listing: Listing, request: ReadRequest, context: Context, warn: Callable[[str], None]) -> None:
    import numpy as np

    names, numbers = set(listing.classes), set[float]()
    warned: dict[str, list[Path]] = {}
    with CallWriter(context.output) as calls:
        for index, (path, folder) in enumerate(listing.files):
            if index % 200 == 199:
                context.progress(f"{index + 1:,} of {counted(len(listing.files), 'file')}")
            for example in _examples(listing.reader, path, request):
                label = folder if example.label is None else example.label
                if isinstance(label, str):
                    names.add(label := _class_name(label, path))
                elif label is not None and len(numbers) < _MOST_NUMBERS:
                    numbers.add(float(label))
                arrays = {**example.inputs, **({} if label is None else {LABEL: label})}
                calls.write(Call("", {name: np.asarray(array) for name, array in arrays.items()}))
            for warning in dict.fromkeys(request.warnings):
                warned.setdefault(warning, []).append(path)
            request.warnings.clear()
    Summary(sorted(names), sorted(numbers), request.in_common).write(context.output)
    for warning, paths in warned.items():
        warn(f"{'each of ' * (len(paths) > 1)}{listed(paths, 1, form='{}')} {warning}")


def _examples(reader: Reader, path: Path, request: ReadRequest) -> Iterator[Example]:
    try:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise bad_samples("it is a Git LFS pointer, not the data", "run `git lfs pull`")
        yield from reader.read(path, request)
    except BuildError as error:
        raise BuildError(f"{path}: {error.message}", hint=error.hint, code=error.code) from error
    except MemoryError:
        raise
    except Exception as error:
        cause = f"{path}: {type(reader).__name__} failed with {type(error).__name__}: {gist(error)}"
        raise bad_samples(cause, "replace or remove the file, if it is damaged") from error


def _class_name(label: str, path: Path) -> str:
    if any(char == "\ufffd" or "\ud800" <= char <= "\udfff" for char in label):
        raise bad_samples(f"{path}: the class {label!a} is not Unicode text", "save its name as UTF-8")
    return plain_name(label)
