"""What planning must know of an ONNX file, without parsing it or importing onnx."""

from __future__ import annotations

import mmap
import os
import re
from pathlib import Path

from modelbuild import UsageError

# The IR's version, and then a producer's name or version, a domain, a number, a description or the graph.
_START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]")
# An entry of a tensor's `external_data` is field 13, a length, this key, and a value with its length.
_KEY = b"\x0a\x08location\x12"
_FIELD = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\Z")


def is_onnx(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_START.match(file.read(3)))


def external_files(model: Path) -> dict[str, Path]:
    """The files that hold a model's weights, by the names that it has for them."""
    files = {name: model.parent / name for name in sorted(_locations(model))}
    # A hub's cache links the model and its weights into one folder of blobs.
    folders = (model.parent.resolve(), model.resolve().parent)
    for name, file in files.items():
        is_relative = not os.path.isabs(name) and os.pardir not in Path(name).parts and "\0" not in name
        if not is_relative or not any(map(file.resolve().is_relative_to, folders)):
            raise UsageError(
                f"{model} keeps weights in {name!r}, which is outside its folder",
                hint="save the model again, with its external data beside it",
                code="external_data",
                key="source",
            )
        if not file.is_file():
            raise missing_weights(name)
    return files


def missing_weights(name: str) -> UsageError:
    return UsageError(
        f"the model keeps weights in {name!r}, and there is no such file beside it",
        hint="copy that file into the model's folder",
        code="external_data",
        key="source",
    )


def _locations(model: Path) -> set[str]:
    names: set[str] = set()
    if not model.stat().st_size:
        return names
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        at = 0
        while (at := content.find(_KEY, at + 1)) > 0:
            start = at + len(_KEY)
            if _FIELD.search(content[max(at - 3, 0) : at]) and start + 1 < len(content):
                low, high = content[start : start + 2]
                start, length = (start + 1, low) if low < 0x80 else (start + 2, low - 0x80 + (high << 7))
                names.add(os.fsdecode(content[start : start + length]))
    return names
