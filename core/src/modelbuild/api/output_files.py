"""Flags that name a file to write."""

from __future__ import annotations

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

_HEAD_BYTES = 4096


def output_folder(text: str) -> Path:
    path = Path(text)
    if blocker := next((each for each in (path, *path.parents) if each.is_file()), None):
        raise ArgumentTypeError(f"{blocker} is a file, where a folder is needed")
    return path


def output_file(marker: str) -> Callable[[str], Path]:
    """The `type` of such a flag, which refuses a file of the user's before any work is done.

    Write `marker` within the file's first 4 KiB: it shows that the next run may overwrite the file.
    """

    def checked(text: str) -> Path:
        path = Path(text)
        if path.is_dir():
            raise ArgumentTypeError(f"{text} is a folder; name a file")
        output_folder(str(path.parent))
        if path.is_file() and not str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
            with open(path, "rb") as file:
                head = file.read(_HEAD_BYTES)
            if head and marker.encode() not in head:
                raise ArgumentTypeError(f"{text} exists, and this flag did not write it; name another file")
        return path

    return checked
