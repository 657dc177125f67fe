"""CSV files: a sample in each row, or a whole file as one window of a time series."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelbuild import did_you_mean
from modelbuild_data.reader import Example, Reader, ReadRequest
from modelbuild_data.readers.sheet import Row, Sheet, is_number, open_sheet
from modelbuild_data.sample import bad_samples
from modelbuild_formats import Tensor, counted, gist, listed, shape_text

_LABEL_NAMES = ("label", "labels", "class")
_COLUMNS_HINT = "name the labels' column with `label_column`, and the inputs' with `columns`"


@dataclass(frozen=True)
class TableReader(Reader):
    suffixes = (".csv", ".tsv")

    def read(self, path: Path, request: ReadRequest) -> Iterator[Example]:
        named = [each for each in (request.label_column, *request.columns) if isinstance(each, str)]
        with open_sheet(path, [*named, *_LABEL_NAMES, *(tensor.name for tensor in request.inputs)]) as sheet:
            label, columns = _choose_columns(sheet, request)
            if sheet.names:
                names = ", ".join(sheet.names[index].casefold() for index in itertools.chain(*columns))
                request.require_same("the columns", names, hint="list them in order under `columns`")
            yield from _Table(sheet, request.inputs, columns, label).examples()


def _choose_columns(sheet: Sheet, request: ReadRequest) -> tuple[int | None, list[list[int]]]:
    """The labels' column, and each input's."""
    chosen = [_position(sheet, column, "columns") for column in request.columns]
    label = _label_column(sheet, request, chosen)
    if len(request.inputs) != 1:
        return label, [[_column_of(sheet, tensor)] for tensor in request.inputs]
    (tensor,) = request.inputs
    if chosen:
        fitting = [chosen]
    else:
        others = [index for index in range(sheet.width) if index != label and not sheet.holds_nothing(index)]
        # Names, notes and times are no features, and nor is the unnamed index that pandas writes.
        wanted = [
            index
            for index in others
            if sheet.holds_numbers(index) != (tensor.dtype == "string")
            and sheet.names[index : index + 1] != [""]
        ]
        namesake = sheet.find(tensor.name)
        fitting = [wanted, others, *([] if namesake is None else [[namesake]])]
    for columns in fitting:
        if _fills(len(columns), tensor) or _is_window(len(columns), tensor):
            return label, [columns]
    found = f"it has {counted(len(fitting[0]), 'column')} for `{tensor.name}`"
    raise bad_samples(f"{found}, which is {shape_text(tensor.shape)}", _COLUMNS_HINT)


def _label_column(sheet: Sheet, request: ReadRequest, features: Sequence[int]) -> int | None:
    if request.label_column is not None:
        if request.label_column_is_optional and _has_only_features(sheet, request):
            return None
        return _position(sheet, request.label_column, "label_column")
    inputs = {tensor.name for tensor in request.inputs}
    found = (sheet.find(name) for name in _LABEL_NAMES if name not in inputs)
    return next((index for index in found if index is not None and index not in features), None)


def _has_only_features(sheet: Sheet, request: ReadRequest) -> bool:
    if isinstance(request.label_column, str):
        return sheet.find(request.label_column) is None
    return len(request.inputs) == 1 and _fills(sheet.width, request.inputs[0])


def _position(sheet: Sheet, column: str | int, key: str) -> int:
    if (index := sheet.find(str(column))) is not None:
        return index
    if isinstance(column, int):
        if -sheet.width <= column < sheet.width:
            return column % sheet.width
        cause = f"`{key}` has {column}, but there are {counted(sheet.width, 'column')}"
        raise bad_samples(cause, "the first column is 0, and the last is -1")
    if not sheet.names:
        cause = f"it has no header that names `{column}`"
        raise bad_samples(cause, f"add one, or give `{key}` as a position: 0 is the first, and -1 the last")
    raise bad_samples(f"it has no column `{column}`", did_you_mean(column, sheet.names))


def _column_of(sheet: Sheet, tensor: Tensor) -> int:
    if (index := sheet.find(tensor.name)) is None or not _fills(1, tensor):
        raise bad_samples(
            f"the model has several inputs, and no column fills `{tensor.name}` {shape_text(tensor.shape)}",
            "name a column after each input; inputs of several values need an .npz or a function",
        )
    return index


def _row_shape(tensor: Tensor) -> tuple[int, ...]:
    """One sample's, with -1 for an unknown size."""
    shape = tensor.shape if tensor.shape is not None else (None, None)
    has_batch = len(shape) > 1 or shape[:1] == (None,)
    return tuple(size or -1 for size in shape[has_batch:])


def _fills(count: int, tensor: Tensor) -> bool:
    shape = _row_shape(tensor)
    if shape.count(-1) == 1 and not _is_window(count, tensor):
        return count > 0 and count % math.prod(shape) == 0
    return -1 not in shape and count == math.prod(shape)


def _is_window(count: int, tensor: Tensor) -> bool:
    """Whether rows of this width are the steps of the input."""
    steps, *features = _row_shape(tensor) or (1,)
    return steps != 1 and bool(features) and -1 not in features and count == math.prod(features)


@dataclass(frozen=True)
class _Table:
    sheet: Sheet
    inputs: Sequence[Tensor]
    columns: Sequence[Sequence[int]]
    label: int | None

    def examples(self) -> Iterator[Example]:
        import numpy as np

        width = self.sheet.width
        for rows in self._rows_of_each_sample():
            for row in rows:
                if len(row.cells) > width:
                    raise bad_samples(
                        f"line {row.line} has {len(row.cells)} cells, and the table has {width}",
                        "put quotes around a cell that holds the separator",
                    )
            inputs = {
                tensor.name: np.reshape(
                    [self._value(row, index, tensor) for row in rows for index in columns], _row_shape(tensor)
                )
                for tensor, columns in zip(self.inputs, self.columns, strict=True)
            }
            yield Example(inputs, self._label(rows))

    def _rows_of_each_sample(self) -> Iterator[list[Row]]:
        tensor = self.inputs[0]
        if not _is_window(len(self.columns[0]), tensor):
            yield from ([row] for row in self.sheet.rows())
            return
        rows, steps = list(self.sheet.rows()), _row_shape(tensor)[0]
        steps = len(rows) if steps == -1 else steps
        if len(rows) % steps:
            raise bad_samples(
                f"it has {counted(len(rows), 'row')}, and a sample of `{tensor.name}` takes {steps:,}",
                "give whole samples, one after the other",
            )
        yield from (rows[start : start + steps] for start in range(0, len(rows), steps))

    def _value(self, row: Row, index: int, tensor: Tensor) -> float | str:
        cell = row.cells[index] if index < len(row.cells) else ""
        if tensor.dtype == "string":
            return cell
        if (number := self.sheet.number(cell)) is not None and math.isfinite(number):
            return number
        if is_number(cell):
            hint = "write all numbers with one decimal mark, and with no mark between thousands"
            raise bad_samples(f"{self._place(row, index)} has `{gist(cell, 40)}`, which is ambiguous", hint)
        found = f"has `{gist(cell, 40)}`, which is not a number" if cell else "is empty"
        raise bad_samples(f"{self._place(row, index)} {found}", "correct the cell, or remove its row")

    def _label(self, rows: Sequence[Row]) -> str | float | None:
        if (index := self.label) is None:
            return None
        cells = [row.cells[index] if index < len(row.cells) else "" for row in rows]
        if not cells[0]:
            raise bad_samples(f"{self._place(rows[0], index)} is empty", "give every row a label")
        if len(set(cells)) > 1:
            cause = f"the sample that starts at line {rows[0].line} has the labels {listed(cells)}"
            raise bad_samples(cause, "give all its rows the same one")
        number = self.sheet.number(cells[0])
        return cells[0] if number is None else number

    def _place(self, row: Row, index: int) -> str:
        return f"line {row.line}, column {f'`{self.sheet.names[index]}`' if self.sheet.names else index}"
