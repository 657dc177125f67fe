"""Each Python's numbers for the instructions of straight-line code. No other instruction is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from modelbuild_tf.lambdas.errors import Unreadable
from modelbuild_tf.lambdas.marshalled import Code

#: An instruction's name, or for a binary operator its symbol, and its argument.
Instruction = tuple[str, int]


def _numbered(text: str) -> dict[int, str]:
    pairs = (pair.partition("=") for pair in text.split())
    return {int(number): name for number, _, name in pairs}


@dataclass(frozen=True)
class Python:
    """One family of versions whose instructions have the same numbers."""

    version: tuple[int, int]
    names: Mapping[int, str]
    #: How many blank entries follow an instruction. Only these tell 3.11 from 3.12.
    blanks: Mapping[str, int] = field(default_factory=dict)


# On Windows, Keras turned each byte 92 into 47, taking it for a backslash in a path.
_UP_TO_3_12 = _numbered(
    "1=POP_TOP 9=NOP 10=NOP 11=UNARY_NEGATIVE 15=UNARY_INVERT 25=[] 47=UNPACK_SEQUENCE 83=RETURN_VALUE "
    "92=UNPACK_SEQUENCE 100=LOAD_CONST 102=BUILD_TUPLE 103=BUILD_LIST 106=LOAD_ATTR 107=COMPARE_OP "
    "108=IMPORT_NAME 109=IMPORT_FROM 116=LOAD_GLOBAL 124=LOAD_FAST 125=STORE_FAST 133=BUILD_SLICE"
)
_UP_TO_3_10 = _UP_TO_3_12 | _numbered(
    "2=ROT_TWO 3=ROT_THREE 16=@ 17=@ 19=** 20=* 22=% 23=+ 24=- 26=// 27=/ 28=// 29=/ 55=+ 56=- 57=* 59=% "
    "64=& 65=^ 66=| 67=** 77=& 78=^ 79=| 131=CALL 136=LOAD_DEREF"
)
_FROM_3_11 = _UP_TO_3_12 | _numbered(
    "2=NOP 99=SWAP 122=BINARY_OP 137=LOAD_DEREF 144=EXTENDED_ARG 149=NOP 151=RESUME 162=LIST_EXTEND "
    "171=CALL 172=KW_NAMES"
)
_PYTHONS = {
    "2.7": [
        Python((2, 7), _UP_TO_3_10 | _numbered("21=DIVIDE 58=DIVIDE 30=SLICE0 31=SLICE1 32=SLICE2 33=SLICE3"))
    ],
    "3.5-3.10": [
        Python(
            (3, 6),
            _UP_TO_3_10 | _numbered("141=CALL_KW 144=EXTENDED_ARG 160=LOAD_ATTR 161=CALL 162=LIST_EXTEND"),
        ),
        Python((3, 5), _UP_TO_3_10),
    ],
    "3.11+": [
        Python(
            (3, 11),
            _FROM_3_11 | _numbered("160=LOAD_METHOD 166=NOP"),
            {"LOAD_ATTR": 4, "LOAD_GLOBAL": 5, "COMPARE_OP": 2, "CALL": 4},
        ),
        Python(
            (3, 12),
            _FROM_3_11 | _numbered("26=BINARY_SLICE 121=RETURN_CONST"),
            {"LOAD_ATTR": 9, "LOAD_GLOBAL": 4, "COMPARE_OP": 1, "CALL": 3},
        ),
        Python(
            (3, 13),
            _numbered(
                "4=BINARY_SLICE 5=[] 30=NOP 32=POP_TOP 34=NOP 36=RETURN_VALUE 41=UNARY_INVERT "
                "42=UNARY_NEGATIVE 45=BINARY_OP 47=BUILD_LIST 50=BUILD_SLICE 52=BUILD_TUPLE 53=CALL "
                "57=CALL_KW 58=COMPARE_OP 62=NOP 71=EXTENDED_ARG 74=IMPORT_FROM 75=IMPORT_NAME "
                "81=LIST_EXTEND 82=LOAD_ATTR 83=LOAD_CONST 84=LOAD_DEREF 85=LOAD_FAST "
                "88=LOAD_FAST+LOAD_FAST 91=LOAD_GLOBAL 103=RETURN_CONST 110=STORE_FAST "
                "111=STORE_FAST+LOAD_FAST 112=STORE_FAST+STORE_FAST 115=SWAP 117=UNPACK_SEQUENCE 149=RESUME"
            ),
        ),
        Python(
            (3, 14),
            _numbered(
                "1=BINARY_SLICE 27=NOP 31=POP_TOP 33=NOP 35=RETURN_VALUE 40=UNARY_INVERT 41=UNARY_NEGATIVE "
                "44=BINARY_OP 46=BUILD_LIST 49=BUILD_SLICE 51=BUILD_TUPLE 52=CALL 55=CALL_KW 56=COMPARE_OP "
                "60=NOP 69=EXTENDED_ARG 72=IMPORT_FROM 73=IMPORT_NAME 79=LIST_EXTEND 80=LOAD_ATTR "
                "82=LOAD_CONST 83=LOAD_DEREF 84=LOAD_FAST 86=LOAD_FAST 87=LOAD_FAST+LOAD_FAST "
                "89=LOAD_FAST+LOAD_FAST 92=LOAD_GLOBAL 94=LOAD_SMALL_INT 112=STORE_FAST "
                "113=STORE_FAST+LOAD_FAST 114=STORE_FAST+STORE_FAST 117=SWAP 119=UNPACK_SEQUENCE 128=RESUME"
            ),
        ),
    ],
}
#: By the argument of BINARY_OP. The forms that work in place follow the plain ones.
_OPERATORS = (*"+ & // << @ * % | ** >> - / ^".split() * 2, "[]")  # noqa: SIM905


def read_instructions(code: Code) -> tuple[tuple[int, int], list[Instruction]]:
    """The first Python whose numbers fit all of the code, and the code in its terms.

    A code object does not name its version. The instructions come in one spelling for all versions.
    """
    for python in _PYTHONS[code.era]:
        split = _words if python.version >= (3, 6) else _bytes_and_arguments
        try:
            found = list(split(code.instructions, python))
            names = [name for name, _ in found]
            if names[-1].startswith("RETURN") and (code.era != "3.11+" or "RESUME" in names[:2]):
                return python.version, [each for pair in found for each in _plain(*pair, python.version)]
        except (KeyError, IndexError):
            continue
    raise Unreadable("it has a branch, a loop, an inner function or something else beyond a formula")


def _words(data: bytes, python: Python) -> Iterator[Instruction]:
    position = high = 0
    while position < len(data):
        name, argument = python.names[data[position]], high | data[position + 1]
        start = position = position + 2
        while python.version >= (3, 11) and data[position : position + 1] == b"\0":
            position += 2
        if python.blanks.get(name, (position - start) // 2) != (position - start) // 2:
            raise KeyError(name)
        high = argument << 8 if name == "EXTENDED_ARG" else 0
        if name != "EXTENDED_ARG":
            yield name, argument


def _bytes_and_arguments(data: bytes, python: Python) -> Iterator[Instruction]:
    position = 0
    while position < len(data):
        size = 3 if data[position] >= 90 else 1
        yield python.names[data[position]], int.from_bytes(data[position + 1 : position + size], "little")
        position += size


def _plain(name: str, argument: int, version: tuple[int, int]) -> list[Instruction]:
    """Undo what a version packs into an argument. The marks that calls put on the stack are left out."""
    match name:
        case "NOP" | "RESUME":
            return []
        case "BINARY_OP":
            return [(_OPERATORS[argument], 0)]
        case "LOAD_GLOBAL" if version >= (3, 11):
            return [(name, argument >> 1)]
        case "LOAD_ATTR" if version >= (3, 12):
            return [(name, argument >> 1)]
        case "LOAD_METHOD":
            return [("LOAD_ATTR", argument)]
        case "COMPARE_OP" if version >= (3, 12):
            return [(name, argument >> (4 if version == (3, 12) else 5))]
        case "RETURN_CONST":
            return [("LOAD_CONST", argument), ("RETURN_VALUE", 0)]
        case "ROT_TWO":
            return [("SWAP", 2)]
        case "ROT_THREE":
            return [("SWAP", 3), ("SWAP", 2)]
        case _ if "_FAST+" in name:
            return list(zip(name.split("+"), divmod(argument, 16), strict=True))
    return [(name, argument)]
