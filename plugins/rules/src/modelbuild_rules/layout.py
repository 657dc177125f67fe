"""Gathers a stage's inputs in one folder, each at its path from the workspace's root."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from modelbuild import Context, UsageError


def is_inside(path: str) -> bool:
    """Whether it names something strictly within the folder that it starts from."""
    parts = PurePosixPath(path).parts
    return bool(parts) and not path.startswith("/") and ".." not in parts and "\0" not in path


def files_below(path: Path) -> Iterator[Path]:
    """Itself, if it is a file."""
    yield from (each for each in (path, *sorted(path.rglob("*"))) if each.is_file())


def lay_out(context: Context, places: tuple[str, ...], root: Path, key: str) -> None:
    """Move the input named `0` to the first of `places`, and so on. Folders are merged."""
    for number, place in enumerate(places):
        source = context.inputs[str(number)]
        for each in (source, *sorted(source.rglob("*"))):
            destination = Path(os.path.normpath(root / place / each.relative_to(source)))
            try:
                (destination if each.is_dir() else destination.parent).mkdir(parents=True, exist_ok=True)
                if each.is_file() and not (destination.is_file() and _are_equal(each, destination)):
                    destination.touch(exist_ok=False)
                    each.replace(destination)
            except (FileExistsError, NotADirectoryError):
                raise UsageError(
                    f"two entries of `{key}` have different files for {os.path.relpath(destination, root)}",
                    hint="rename the target or the file",
                    key=key,
                ) from None


def _are_equal(one: Path, other: Path) -> bool:
    import filecmp

    return filecmp.cmp(one, other, shallow=False)
