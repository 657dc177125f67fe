"""The names of a model's classes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from modelbuild import BuildError
from modelbuild_formats import Tensor, decode_text, listed

MOST_BYTES = 16 * 2**20
_ONE_A_LINE = "write one name on each line, in the model's order"
_NUMBERED = re.compile(r"(\d+)[\s:,]+(\S.*)")


def read_labels(path: Path) -> tuple[str, ...]:
    """The names in the output of `plan_labels`, in the model's order. There may be none."""
    return tuple(path.read_text(encoding="utf-8").split("\n")[:-1])


def write_labels(path: Path, names: Sequence[str]) -> None:
    path.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def plain_name(text: str) -> str:
    """One spelling for names that look alike: macOS, for one, stores accents apart from their letters."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def parse_labels(path: Path) -> list[str]:
    """The names in a user's file."""

    def refusal(cause: str, hint: str = _ONE_A_LINE) -> BuildError:
        return BuildError(f"{path} {cause}", hint=hint, code="bad_labels", key="labels")

    if path.is_dir():
        raise refusal("is a folder", "name a text file, or leave `labels` out to take the data's classes")
    if path.stat().st_size > MOST_BYTES:
        raise refusal(f"is over {MOST_BYTES >> 20} MiB")
    text = decode_text(path.read_bytes()).strip()
    if not text:
        raise refusal("is empty")
    if re.match(r'[\[{]\s*"|item\s*{|{\s*\d+\s*:', text):
        raise refusal("holds JSON or another structure, not plain names")
    names = [plain_name(line) for line in text.split("\n")]
    for line, name in enumerate(names, 1):
        if not name:
            raise refusal(f"has no name on line {line}", "remove the line, or name that class")
        if "\ufffd" in name or "\0" in name:
            raise refusal(f"is not Unicode text at line {line}", "save it as UTF-8")
    # Teachable Machine, among others, writes "0 cat".
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if [match[1] for match in numbered] == [str(index) for index in range(len(names))]:
        return [match[2] for match in numbered]
    return names


def sorted_classes(
    names: Collection[str], outputs: Sequence[Tensor], warn: Callable[[str], None]
) -> list[str]:
    """The data's classes in the order that Keras and torchvision give them, if they can be the model's."""
    ordered = sorted(names)
    if not fits_an_output(len(ordered), outputs):
        warn(
            f"the data's classes ({listed(ordered)}) go unused: no output has {len(ordered):,} scores; "
            "list all the model's classes in a `labels` file"
        )
        return []
    if all(name.isdecimal() for name in ordered) and ordered != sorted(ordered, key=int):
        warn(f"the classes are sorted as text: {listed(ordered, 4)}; for another order, give a `labels` file")
    return ordered


def sorted_numbers(numbers: Collection[float], outputs: Sequence[Tensor]) -> list[str]:
    """Names for classes such as 1, 2 and 3 of a model with three. Classes from 0 need none."""
    are_whole = all(float(number).is_integer() for number in numbers)
    if are_whole and set(numbers) != set(range(len(numbers))) and len(numbers) in _class_counts(outputs):
        return [number_name(number) for number in sorted(numbers)]
    return []


def number_name(number: float) -> str:
    return str(number).removesuffix(".0")


def fits_an_output(count: int, outputs: Sequence[Tensor]) -> bool:
    return bool({count, None} & _class_counts(outputs))


def _class_counts(outputs: Sequence[Tensor]) -> set[int | None]:
    """A lone score divides two classes. None is for an output that does not say, such as a class's number."""
    counts: set[int | None] = set()
    for tensor in outputs:
        holds_scores = "float" in tensor.dtype or tensor.scale is not None
        if tensor.shape is None or not holds_scores:
            counts.add(None)
        else:
            last = tensor.shape[-1] if len(tensor.shape) > 1 else tensor.shape[0] or 1 if tensor.shape else 1
            counts.add(2 if last == 1 else last)
    return counts
