"""A table as a spreadsheet saves it: finding its separator, its header and its way of writing numbers."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from modelbuild import BuildError
from modelbuild_data.labels import plain_name
from modelbuild_data.sample import bad_samples
from modelbuild_formats import open_text

#: The form of a table is judged by this many rows.
_HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


class Row(NamedTuple):
    line: int
    #: Without spaces around them, and without the empty cells at the row's end.
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    #: Empty if the table has no header.
    names: list[str]
    #: The first rows of data.
    head: list[Row]
    rest: Iterator[Row]
    decimal_mark: str

    @property
    def width(self) -> int:
        return len(self.names) or max(statistics.multimode(len(row.cells) for row in self.head))

    def rows(self) -> Iterator[Row]:
        return itertools.chain(self.head, self.rest)

    def find(self, name: str) -> int | None:
        """The column of this name, in any letter case."""
        exact = [index for index, each in enumerate(self.names) if each == plain_name(name)]
        found = exact or [index for index, each in enumerate(self.names) if _folded(each) == _folded(name)]
        if len(found) > 1:
            raise bad_samples(f"{len(found)} columns are named `{name}`", "rename all but one")
        return found[0] if found else None

    def holds_numbers(self, column: int) -> bool:
        return any(is_number(cell) for row in self.head for cell in row.cells[column : column + 1])

    def holds_nothing(self, column: int) -> bool:
        return not any(cell for row in self.head for cell in row.cells[column : column + 1])

    def number(self, cell: str) -> float | None:
        if not is_number(cell) or ("," if self.decimal_mark == "." else ".") in cell:
            return None
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return None


@contextlib.contextmanager
def open_sheet(path: Path, known_names: Collection[str]) -> Iterator[Sheet]:
    """A row that has one of `known_names` is the header, whatever else it holds."""
    separator = _separator(path)
    with contextlib.closing(_rows(path, separator)) as rows:
        head = list(itertools.islice(rows, _HEAD_ROWS))
        names, head = _split_header(head, {_folded(name) for name in known_names}) if head else ([], [])
        if not head:
            raise bad_samples("it has no rows of data", "give at least one sample")
        yield Sheet([plain_name(name) for name in names], head, rows, _decimal_mark(head, separator))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _rows(path: Path, separator: str) -> Generator[Row, None, None]:
    with open_text(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                stripped = [cell.strip() for cell in cells]
                while stripped and not stripped[-1]:
                    stripped.pop()
                if stripped:
                    yield Row(reader.line_num, stripped)
        except csv.Error as error:
            raise bad_samples(f"line {reader.line_num}: {error}", "save the table as CSV") from error


def _separator(path: Path) -> str:
    """The comma comes last, since it also occurs inside numbers."""
    for separator in "\t;":
        with contextlib.suppress(BuildError), contextlib.closing(_rows(path, separator)) as rows:
            below_titles = list(itertools.islice(rows, 30))[-10:]
            if 2 * sum(len(row.cells) > 1 for row in below_titles) >= len(below_titles):
                return separator
    return ","


def _split_header(head: list[Row], known_names: Collection[str]) -> tuple[list[str], list[Row]]:
    """The columns' names and the rows of data. Titles and notes above the table are narrower than it."""
    width = max(statistics.multimode(sum(map(bool, row.cells)) for row in head))
    for index, (_, cells) in enumerate(head):
        numbers = sum(map(is_number, cells))
        # pandas leaves the name of its index empty.
        if sum(map(bool, cells[1:])) + 1 < width and 2 * numbers <= width:
            continue
        is_header = _are_positions(cells) or any(_folded(cell) in known_names for cell in cells)
        if is_header or (not numbers and any(map(is_number, head[-1].cells))):
            return cells, head[index + 1 :]
        return [], head[index:]
    return [], []


def _are_positions(cells: list[str]) -> bool:
    """Whether they are the names that pandas gives to unnamed columns, perhaps beside a label's."""
    numbers = [cell for cell in cells if is_number(cell)]
    return len(numbers) > 3 and numbers == [str(index) for index in range(len(numbers))]


def _decimal_mark(head: list[Row], separator: str) -> str:
    numbers = [cell for row in head for cell in row.cells if is_number(cell)]
    with_comma = [cell for cell in numbers if "," in cell]
    if separator == ";" and not any("." in cell for cell in numbers):
        return ","
    return "." if all("." in cell or _MAYBE_THOUSANDS.fullmatch(cell) for cell in with_comma) else ","


def _folded(name: str) -> str:
    return plain_name(name).casefold()
