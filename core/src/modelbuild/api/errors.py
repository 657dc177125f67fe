"""Failures that are the user's to fix. They print as a few lines, never as a traceback."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar


class BuildError(Exception):
    """A failure with its cause and, in `hint`, its fix.

    It exits 2 when raised while planning and 1 when raised by a running stage. `code` is a stable
    snake_case word for programs. `key` is the dotted target key at fault, such as `options.opset`;
    the error then points at that line of BUILD.yaml.
    """

    exit_code: ClassVar[int] = 1
    default_code: ClassVar[str] = "stage_failed"

    def __init__(
        self, message: str, *, hint: str | None = None, code: str | None = None, key: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.default_code
        self.key = key
        self.location: str | None = None
        self.log: str | None = None

    def at(self, location: object) -> BuildError:
        """Point this error at a place, unless it already has one."""
        self.location = self.location or (None if location is None else str(location))
        return self

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("code", "message", "hint", "location", "log")}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> BuildError:
        error = cls(data["message"], hint=data["hint"], code=data["code"], key=data.get("key"))
        error.location, error.log = data["location"], data["log"]
        return error


class UsageError(BuildError):
    """A mistake in BUILD.yaml or on the command line. Exits 2 wherever it is raised."""

    exit_code = 2
    default_code = "usage"


class CheckError(BuildError):
    """The artifact was made, but is not good enough. Exits 3."""

    exit_code = 3
    default_code = "check_failed"


def error_class(exit_code: int) -> type[BuildError]:
    return {error.exit_code: error for error in (UsageError, CheckError)}.get(exit_code, BuildError)


def storage_error(error: OSError) -> BuildError:
    """A failure of the file system, as an error for the user."""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return BuildError(
        f"{error.strerror or error}" + (f": {error.filename}" if error.filename and not full else ""),
        hint="free some disk space (`build cache gc`), or use another --cache-dir" if full else None,
        code="disk_full" if full else "io_error",
    )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint for an unknown name: the nearest choice, or else what there is."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in sorted(choices)}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"did you mean `{by_folded[nearest[0]]}`?"
    if not by_folded:
        return "there are none to choose from"
    names = list(by_folded.values())
    return "choose from " + ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")
