"""For `build init`: the data that lies beside a model."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modelbuild import Suggestion
from modelbuild_data.folders import TEST_SPLITS, TRAINING_SPLITS, is_litter, reader_for
from modelbuild_data.reader import Reader
from modelbuild_data.readers import BUILT_IN, AudioReader, ImageReader, TableReader

_DATA_NAMES = ("data", "dataset", "samples", "images", "clips", "audio")
_NOT_DATA = ("build-out", "node_modules", "venv", "docs", "assets")
_LABEL_FILES = ("labels.txt", "classes.txt")
#: Of each folder's entries, only this many are looked at.
_MOST_ENTRIES = 200


@dataclass(frozen=True)
class _DataSet:
    path: Path
    reader: Reader

    @property
    def words(self) -> set[str]:
        return set(self.path.stem.lower().replace("-", "_").split("_"))

    @property
    def written(self) -> str:
        return _written(self.path)


def suggest_keys(source: Path) -> Iterator[Suggestion]:
    """Only a folder whose name says that it is data is put to use; the rest is written commented out."""
    source = Path(os.path.abspath(source))
    places = list(dict.fromkeys([source.parent, Path.cwd()]))
    found = [each for place in places for each in _data_sets(place, source)]
    if not found:
        return
    test, training = _best(found, TEST_SPLITS), _best(found, TRAINING_SPLITS)
    is_sure = test.path.is_dir() and bool(
        test.words.intersection(TEST_SPLITS + TRAINING_SPLITS + _DATA_NAMES)
    )
    if isinstance(test.reader, ImageReader):
        about = "(pixel - mean) / std, as in training; without this, pixels are 0 to 255"
        yield Suggestion("preprocessing", {"mean": 0, "std": 255}, about, enabled=False)
    elif isinstance(test.reader, AudioReader):
        yield Suggestion("preprocessing", {"sample_rate": 16000}, "the model's rate", enabled=False)
    files = (place / name for place in (test.path.parent, *places) for name in _LABEL_FILES)
    if labels := next(filter(Path.is_file, files), None):
        yield Suggestion("labels", _written(labels), "class names, in the model's order", is_sure)
    quantization = {"mode": "int8", "calibration": training.written}
    yield Suggestion("quantization", quantization, "about four times smaller", enabled=False)
    if test.path.is_dir():
        yield Suggestion("check", {"data": test.written}, "found beside the model", is_sure)
    else:
        data = {"path": test.written, "label_column": -1}
        yield Suggestion("check", {"data": data}, "name the labels' column; -1 is the last", enabled=False)


def _best(found: list[_DataSet], splits: tuple[str, ...]) -> _DataSet:
    return min(found, key=lambda each: (each.words.isdisjoint(splits), each.words.isdisjoint(_DATA_NAMES)))


def _data_sets(place: Path, source: Path) -> Iterator[_DataSet]:
    for entry in _entries(place):
        if entry == source or entry.name in _NOT_DATA:
            continue
        splits = [each for each in _entries(entry) if each.stem.lower() in TEST_SPLITS + TRAINING_SPLITS]
        for path in splits or [entry]:
            reader = _reader_of(path, depth=2)
            # A lone picture is no data set, and a folder that holds some table need not be one.
            if reader and isinstance(reader, TableReader) == path.is_file():
                yield _DataSet(path, reader)


def _reader_of(path: Path, depth: int) -> Reader | None:
    if path.is_file():
        return reader_for(path.suffix, BUILT_IN)
    return (
        next(filter(None, (_reader_of(each, depth - 1) for each in _entries(path))), None) if depth else None
    )


def _entries(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in itertools.islice(entries, _MOST_ENTRIES)]
    except OSError:
        return []
    return [folder / name for name in sorted(names) if not is_litter(name)]


def _written(path: Path) -> str:
    text = Path(os.path.relpath(path)).as_posix()
    return f"./{text}" if text.startswith((":", "~")) else text
