"""What one command saw and concluded, kept for the next time that it is given."""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from _blake2 import blake2b  # `hashlib` has it too, but loads OpenSSL.

from modelbuild.base.stamps import Stamp, import_path, listing, stamp, unchanged, value_digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: The folder, within the cache, of this version's layout.
LAYOUT = "v1"
_VERSION = 3

#: A target's warnings, and the rest of its summary, which a large build seldom needs to load.
PackedSummary = tuple[list[str], bytes]


class CommandRecord:
    """Observations that hold for the whole command, and each target's own with its outcome."""

    def __init__(self, fields: dict[str, Any] | None = None) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.exists: dict[str, bool] = {}
        self.listings: dict[tuple[str, str], tuple[Stamp, list[str]]] = {}
        #: The digest of each one's value.
        self.variables: dict[str, str] = {}
        #: Kept apart from `stamps`, since a change to one leaves most targets as they were.
        self.build_files: dict[str, Stamp] = {}
        #: The root and its settings.
        self.workspace = ""
        #: What only a rebuild needs, marshalled apart so that the short path does not load it.
        self.planning = b""
        #: By label: the stamps of its inputs and outputs and, if it succeeded, its summary.
        self.targets: dict[str, tuple[dict[str, Stamp], PackedSummary | None]] = {}
        self.warnings: list[str] = []
        #: False when repeating the command must do the work again, whatever the stamps say.
        self.reusable = True
        #: The socket of a server that can take over a rebuild, if one is running.
        self.server: str | None = None
        #: That of the command which named the server.
        self.process_limits: list[object] = []
        vars(self).update(fields or {})

    def setting_holds(self) -> bool:
        """Whether the code, the tools and the variables are as they were."""
        return (
            unchanged(self.stamps)
            and all(value_digest(os.environ.get(name)) == seen for name, seen in self.variables.items())
            and all(os.path.exists(path) == existed for path, existed in self.exists.items())
            and self._listings_hold(of_packages=False)
        )

    def packages_hold(self) -> bool:
        return unchanged(self.build_files) and self._listings_hold(of_packages=True)

    def stale_targets(self) -> list[str] | None:
        """The targets that failed or whose files changed, or None if nothing here can be trusted."""
        if not (self.reusable and self.setting_holds()):
            return None
        return [label for label, (stamps, entry) in self.targets.items() if not (entry and unchanged(stamps))]

    def inherit(self, earlier: CommandRecord) -> None:
        """Take over the setting of an earlier record, in order to renew only some of its targets."""
        self.stamps.update(earlier.stamps)
        self.exists.update(earlier.exists)
        self.variables.update(earlier.variables)
        for key, (seen, names) in earlier.listings.items():
            if key[0] != "packages" or stamp(key[1]) == seen:
                self.listings.setdefault(key, (seen, names))

    def _listings_hold(self, *, of_packages: bool) -> bool:
        return all(
            stamp(folder) == seen or listing(kind, folder) == names
            for (kind, folder), (seen, names) in self.listings.items()
            if (kind == "packages") == of_packages
        )


def cache_dir(arguments: list[str]) -> str:
    """The cache folder, found before the arguments can be parsed: plugins add to the parser."""
    chosen = os.environ.get("MODELBUILD_CACHE_DIR")
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument == "--cache-dir":
            chosen = following
        elif argument.startswith("--cache-dir="):
            chosen = argument.partition("=")[2]
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    named = os.environ.get("XDG_CACHE_HOME", "")  # Its standard says to ignore a relative one.
    chosen = chosen or os.path.join(named if os.path.isabs(named) else default, "modelbuild")
    return os.path.abspath(os.path.expanduser(chosen))


def load(arguments: list[str]) -> CommandRecord | None:
    try:
        with open(_path(arguments), "rb") as file:
            checksum, body = file.read(4), file.read()
    except OSError:
        return None
    return CommandRecord(marshal.loads(body)) if body and checksum == _checksum(body) else None


def save(arguments: list[str], record: CommandRecord) -> None:
    """Failing to save only costs the next command its short path, so it is not an error."""
    path, body = _path(arguments), marshal.dumps(vars(record))
    partial = f"{path}.{os.getpid()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(partial, "wb") as file:
            file.write(_checksum(body) + body)
        os.replace(partial, path)
    except OSError:
        if os.path.exists(partial):
            os.unlink(partial)


def _path(arguments: list[str]) -> str:
    """Named by a digest, because arguments can hold a password."""
    command = [_VERSION, sys.version, sys.executable, import_path(), os.getcwd(), arguments]
    name = blake2b(ascii(command).encode(), digest_size=16).hexdigest()
    return os.path.join(cache_dir(arguments), LAYOUT, "records", name)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
