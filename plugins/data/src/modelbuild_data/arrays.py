"""Reading .npy and .npz files, a sample at a time and without ever unpickling."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError
from modelbuild_data.sample import LABELS, UNNAMED, Sample, bad_samples
from modelbuild_formats import Tensor, listed, shape_text

#: A sample of an array is read past this size only for an input that can hold it.
_MOST_ROW_BYTES = 16 * 2**20
_SAVE_HINT = "save plain arrays by input name: `np.savez(path, NAME=array)`"


class StoredArray:
    """An array in a file, of which only the header has been read. Its content can be read once."""

    def __init__(self, name: str, stream: IO[bytes], stored_bytes: int) -> None:
        layout = np.lib.format
        first_version = layout.read_magic(stream) == (1, 0)
        read_header = layout.read_array_header_1_0 if first_version else layout.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read_header(stream)
        self._name, self._stream = name, stream
        if (
            not self.dtype.hasobject
            and math.prod(self.shape) * self.dtype.itemsize > stored_bytes - stream.tell()
        ):
            raise EOFError(f"`{name}` is cut short")

    def whole(self) -> NDArray[Any]:
        """All of it."""
        return self._read(self.shape)

    def rows(self) -> Iterator[NDArray[Any]]:
        """Its parts along axis 0."""
        if self._by_column:  # Fortran order scatters each row through the file.
            return map(np.asarray, self.whole())
        return (self._read(self.shape[1:]) for _ in range(self.shape[0]))

    def _read(self, shape: tuple[int, ...]) -> NDArray[Any]:
        if self.dtype.hasobject:
            raise bad_samples(
                f"`{self._name}` holds pickled objects, which are never loaded because they can run code",
                f"{_SAVE_HINT}; samples of several shapes need `{{python: data.py:samples}}`",
            )
        with _refusing_damage():
            content = self._stream.read(math.prod(shape) * self.dtype.itemsize)
            return np.frombuffer(content, self.dtype).reshape(shape, order="F" if self._by_column else "C")


def read_arrays(path: Path, inputs: Sequence[Tensor]) -> Iterator[Sample]:
    """The samples along axis 0, for a model with these inputs."""
    with open_arrays(path) as arrays:
        names = {*(tensor.name for tensor in inputs), LABELS, UNNAMED}
        known = {name: array for name, array in arrays.items() if name in names}
        count = _common_length(known or dict(list(arrays.items())[:1]))
        for name, array in known.items():
            _refuse_huge_rows(name, array, [tensor for tensor in inputs if name in (tensor.name, UNNAMED)])
        # Others, such as the classes' names or the files' paths, are no part of the samples.
        extras = {
            name: array
            for name, array in arrays.items()
            if array.shape[:1] == (count,) and not array.dtype.hasobject and not _has_huge_rows(array)
        }
        columns = {name: array.rows() for name, array in (extras | known).items()}
        for _ in range(count):
            yield Sample({name: next(rows) for name, rows in columns.items()}, out_of=count)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """The arrays of a file by name. Its content tells its kind, since a snapshot has no extension."""
    if path.is_dir():
        raise bad_samples("it is a folder, not an .npz or .npy file", _SAVE_HINT)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.read(64)
        file.seek(0)
        with _refusing_damage():
            if start.startswith(np.lib.format.MAGIC_PREFIX):
                arrays = {UNNAMED: StoredArray("the array", file, path.stat().st_size)}
            elif start.startswith(b"PK"):
                arrays = _members(stack.enter_context(zipfile.ZipFile(file)))
            else:
                raise _not_arrays(start)
        yield arrays


def _common_length(arrays: Mapping[str, StoredArray]) -> int:
    lengths = {name: array.shape[0] if array.shape else None for name, array in arrays.items()}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        found = (f"`{name}` {'is a scalar' if n is None else f'has {n}'}" for name, n in lengths.items())
        raise BuildError(
            f"the arrays need the same number of samples, but {listed(found, form='{}')}",
            hint="put the samples along axis 0 of every array",
            code="bad_samples",
        )
    return next(iter(lengths.values()), 0) or 0


def _has_huge_rows(array: StoredArray) -> bool:
    return math.prod(array.shape[1:]) * int(array.dtype.itemsize) > _MOST_ROW_BYTES


def _refuse_huge_rows(name: str, array: StoredArray, takers: Sequence[Tensor]) -> None:
    """A small file can declare rows that fill the memory. Smaller misfits are found when they are bound."""
    if takers and _has_huge_rows(array) and not any(_can_hold(each, array.shape[1:]) for each in takers):
        found, wanted = shape_text(array.shape), shape_text(takers[0].shape)
        raise bad_samples(
            f"`{name}` has shape {found}, but the model takes {wanted}",
            "each sample needs the input's shape, with or without the batch axis",
        )


def _can_hold(tensor: Tensor, row: tuple[int, ...]) -> bool:
    if tensor.shape is None:
        return True
    return any(
        len(reading) == len(wanted)
        and all(w in (None, size) for size, w in zip(reading, wanted, strict=True))
        for reading, wanted in ((row, tensor.shape), (row, tensor.shape[1:]), ((*row, 1), tensor.shape[1:]))
    )


def _members(archive: zipfile.ZipFile) -> dict[str, StoredArray]:
    arrays = {}
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        if name != member.filename and not name.startswith("__MACOSX/"):
            arrays[name] = StoredArray(name, archive.open(member), member.file_size)
    return arrays


def _not_arrays(start: bytes) -> BuildError:
    if start.startswith(b"version https://git-lfs"):
        return BuildError(
            "it is a Git LFS pointer, not the data", hint="run `git lfs pull`", code="bad_samples"
        )
    kinds = {b"": "empty", b"\x80": "a pickle, which is never loaded because it can run code"}
    return BuildError(
        f"it is {kinds.get(start[:1], 'not an .npz or .npy file')}", hint=_SAVE_HINT, code="bad_samples"
    )


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for an encrypted member or an unknown compression.
    except (EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise BuildError(f"the file is damaged: {error}", hint="save it again", code="bad_samples") from error
