"""Writing to a terminal, or to whatever stands in its place."""

import os
import sys

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "blue": "34"}
# Names come from model files, and must not be able to drive the terminal.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}
# These reorder the text around them, or are no characters at all.
_CONTROLS |= {
    code: f"\\u{code:x}" for code in (*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0xFFFE, 0xFFFF)
}

has_printed_json = False


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def printable(text: str) -> str:
    """Control characters spelled out, but for tabs and newlines: fit for a terminal or XML."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def paint(text: str, style: str = "") -> str:
    text = printable(text)
    if style and is_terminal() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m"
    return text


def say(text: str) -> None:
    """Write a line to stderr. A closed pipe or a full disk there must not stop the build."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr.fileno())


def warn(message: str) -> None:
    say(f"{paint('warning:', 'yellow')} {paint(message)}")


def print_json(data: object) -> None:
    """Print a command's one JSON object on stdout."""
    import json

    global has_printed_json
    has_printed_json = True
    try:
        print(json.dumps(data, indent=2 if sys.stdout.isatty() else None), flush=True)
    except BrokenPipeError:
        _discard(sys.stdout.fileno())


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
