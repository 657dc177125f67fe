"""Telling StableHLO and HLO from other files, by their first bytes."""

from __future__ import annotations

import re
import struct
from pathlib import Path
from typing import BinaryIO

from modelbuild_formats import decode_text

BYTECODE_MAGIC = b"ML\xefR"
_HEAD_BYTES = 2**20

_HLO_TEXT = re.compile(r"\A(?:\s|//[^\n]*\n)*HloModule\s")
# Its name, its entry computation's name, and then a computation.
_HLO_PROTO = re.compile(rb"\x0a([\x01-\x7f])(?=[\w.\-<>]+\x12[\x01-\x7f][\w.\-]+\x1a)")
_STABLEHLO_OP = re.compile(
    r"""(?:=|^)\s*"?(?:stablehlo|mhlo|chlo|vhlo)\.\w+(?=["\s(])(?!\s*=)""", re.MULTILINE
)
# All that marks a function which returns its arguments.
_JAX_MODULE = "mhlo.num_replicas"
_TENSORFLOW_OP = re.compile(r'"tf\w*\.\w+"\(|\btf_executor\.')

#: Where the table of a `jax.export.Exported` flatbuffer lists its platforms and its module.
_JAX_PLATFORMS_SLOT, _JAX_MODULE_SLOT = 22, 30


def recognise(path: Path) -> str | None:
    """`stablehlo` for text, bytecode or a serialized JAX export; `hlo` for text or a proto."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if head.startswith(BYTECODE_MAGIC) or find_jax_module(file):
            return "stablehlo"
    if is_hlo_proto(head):
        return "hlo"
    text = decode_text(head)
    if is_hlo_text(text):
        return "hlo"
    is_marked = _JAX_MODULE in text or _STABLEHLO_OP.search(text)
    return "stablehlo" if "func" in text and is_marked and not _TENSORFLOW_OP.search(text) else None


def is_hlo_text(text: str) -> bool:
    return _HLO_TEXT.match(text) is not None


def is_hlo_proto(data: bytes) -> bool:
    found = _HLO_PROTO.match(data)
    return found is not None and data[2 + data[1] :].startswith(b"\x12")


def find_jax_module(file: BinaryIO) -> slice | None:
    """The place of the module in what `jax.export.Exported.serialize` wrote, which has no magic number."""
    try:
        start, size = _field(file, _JAX_MODULE_SLOT)
    except (struct.error, OSError, ValueError):
        return None
    return slice(start, start + size) if file.read(4) == BYTECODE_MAGIC else None


def find_jax_platforms(file: BinaryIO) -> list[bytes]:
    """Those that a serialized JAX export was made for. Other files do not say."""
    if not find_jax_module(file):
        return []
    try:
        start, count = _field(file, _JAX_PLATFORMS_SLOT)
        return [file.read(_vector(file, start + 4 * index)[1]) for index in range(count)]
    except (struct.error, OSError, ValueError):
        return []


def _field(file: BinaryIO, slot: int) -> tuple[int, int]:
    """A vector in the root table of a flatbuffer."""
    table = _number(file, "<I", 0)
    return _vector(file, table + _number(file, "<H", table - _number(file, "<i", table) + slot))


def _vector(file: BinaryIO, reference: int) -> tuple[int, int]:
    """Where its elements start, which is where the file is left, and their count."""
    header = reference + _number(file, "<I", reference)
    return header + 4, _number(file, "<I", header)


def _number(file: BinaryIO, layout: str, position: int) -> int:
    file.seek(position)
    return int(struct.unpack(layout, file.read(struct.calcsize(layout)))[0])
