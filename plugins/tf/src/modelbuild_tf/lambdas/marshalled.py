"""The bytes that `marshal.dumps` gives for a code object, from Python 2.7 to 3.14, as plain data.

Python's own reader takes only its own version's code, and is not safe on bytes from a stranger.
"""

from __future__ import annotations

import io
import struct
from dataclasses import dataclass
from typing import Any, Literal

from modelbuild_tf.lambdas.errors import Unreadable

_SINGLETONS = {"N": None, "T": True, "F": False, ".": Ellipsis}
_REMEMBERED = 0x80
_VARIABLE_ARGUMENTS = 0x0C

#: Which Pythons may have written a code object, judged by its fields.
Era = Literal["2.7", "3.5-3.10", "3.11+"]


@dataclass(frozen=True)
class Code:
    era: Era
    name: str
    instructions: bytes
    constants: tuple[Any, ...]
    #: Of globals, attributes and modules.
    names: tuple[str, ...]
    parameters: tuple[str, ...]
    has_other_parameters: bool
    #: Parameters first. From 3.11 the closure's names follow.
    local_names: tuple[str, ...]
    closure_names: tuple[str, ...]


def read_code(data: bytes) -> Code:
    try:
        code = _Reader(data).value()
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError, struct.error) as error:
        raise Unreadable("its bytecode is damaged") from error
    if not isinstance(code, Code):
        raise Unreadable("its bytecode is damaged")
    return code


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._stream = io.BytesIO(data)
        #: What later values may refer to: in Python 3 any flagged value, in 2 the interned strings.
        self._earlier: list[Any] = []

    def value(self) -> Any:
        tag = self._number("B")
        if not tag & _REMEMBERED:
            value = self._untagged(chr(tag))
            self._earlier += [value] * (chr(tag) == "t")
            return value
        place = len(self._earlier)
        self._earlier.append(None)
        self._earlier[place] = self._untagged(chr(tag - _REMEMBERED))
        return self._earlier[place]

    def _untagged(self, kind: str) -> Any:
        match kind:
            case "N" | "T" | "F" | ".":
                return _SINGLETONS[kind]
            case "i" | "I" | "g":
                return self._number({"i": "i", "I": "q", "g": "d"}[kind])
            case "y":
                return complex(self._number("d"), self._number("d"))
            case "l":
                count = self._number("i")
                size = sum(self._number("H") << 15 * place for place in range(min(abs(count), 16)))
                return -size if count < 0 else size
            case "s":
                return self._bytes("I")
            case "t" | "u" | "a" | "A" | "z" | "Z":
                return self._bytes("B" if kind in "zZ" else "I").decode("utf-8", "replace")
            case "(" | ")" | ">":
                return tuple(self.value() for _ in range(self._number("B" if kind == ")" else "I")))
            case ":":
                return slice(self.value(), self.value(), self.value())
            case "r" | "R":
                return self._earlier[self._number("I")]
            case "c":
                return self._code()
        raise ValueError(kind)

    def _code(self) -> Code:
        # Four to six counts come first, by the version, and then the instructions as a string.
        counts = [self._number("I") for _ in range(4)]
        while len(counts) < 6 and not self._at_instructions():
            counts.append(self._number("I"))
        instructions, constants, names, local_names, fifth = (self.value() for _ in range(5))
        era: Era = "3.11+" if isinstance(fifth, bytes) else "2.7" if len(counts) == 4 else "3.5-3.10"
        if era == "3.11+":
            closure_names = tuple(name for name, kind in zip(local_names, fifth, strict=True) if kind & 0x80)
        else:
            closure_names, _ = fifth, self.value()
        _, name, *_ = (self.value() for _ in range(3 if era == "3.11+" else 2))
        self._number("I")
        for _ in range(2 if era == "3.11+" else 1):  # The tables of lines and of exceptions.
            self.value()
        if not isinstance(instructions, bytes) or not isinstance(constants, tuple):
            raise TypeError(name)
        keyword_only = 0 if era == "2.7" else counts[2 if era == "3.11+" or len(counts) == 6 else 1]
        local_names = _texts(local_names)
        return Code(
            era,
            _texts([name])[0],
            instructions,
            constants,
            _texts(names),
            local_names[: counts[0]],
            bool(keyword_only or counts[-1] & _VARIABLE_ARGUMENTS),
            local_names,
            _texts(closure_names),
        )

    def _at_instructions(self) -> bool:
        """Flags can start with the same byte as a string, but a string of that length would not fit."""
        tag, length = struct.unpack_from("<BI", self._data, self._stream.tell())
        return bool(tag & ~_REMEMBERED == ord("s") and 0 < length < len(self._data))

    def _number(self, form: str) -> Any:
        return struct.unpack(f"<{form}", self._stream.read(struct.calcsize(f"<{form}")))[0]

    def _bytes(self, length_form: str) -> bytes:
        return self._stream.read(min(self._number(length_form), len(self._data)))


def _texts(names: Any) -> tuple[str, ...]:
    return tuple(name if isinstance(name, str) else name.decode() for name in names)
