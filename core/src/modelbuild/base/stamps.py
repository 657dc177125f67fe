"""Cheap evidence that a file, a listing or this process's setting is what it was."""

from __future__ import annotations

import os
import sys
from _blake2 import blake2b

#: Size, mtime, ctime and inode, or None for what is not there. No program can set a ctime back.
Stamp = tuple[int, int, int, int] | None

BUILD_FILE = "BUILD.yaml"
OUTPUT_FOLDER = "build-out"
_NEVER_PACKAGES = (OUTPUT_FOLDER, "__pycache__", "node_modules")


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def unchanged(stamps: dict[str, Stamp]) -> bool:
    return all(stamp(path) == seen for path, seen in stamps.items())


def value_digest(value: str | None) -> str:
    """Of a variable, which may hold a password."""
    return "unset" if value is None else blake2b(os.fsencode(value), digest_size=16).hexdigest()


def listing(kind: str, folder: str) -> list[str]:
    """The names in a folder that matter to one `kind` of search, so that others can come and go."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    if kind == "entries":
        return sorted(entry.name for entry in entries)
    if kind == "distributions":
        return sorted(e.name for e in entries if e.name.endswith((".dist-info", ".egg-info")))
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return []
    return sorted(
        entry.name
        for entry in entries
        if entry.name == BUILD_FILE
        or (
            entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and entry.name not in _NEVER_PACKAGES
        )
    )


def import_path() -> list[str]:
    """Where packages are installed: `sys.path` without the folder that the command started from."""
    return [os.path.abspath(folder) for folder in (sys.path if sys.flags.safe_path else sys.path[1:])]


def process_limits() -> list[object]:
    """What a process hands down to all that it starts. A server must not outlive one command's `ulimit`."""
    import resource

    kinds = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
    inherited: list[object] = [os.nice(0), os.getgid(), *map(resource.getrlimit, kinds)]
    if sys.platform == "linux":
        mounts = stamp("/proc/self/ns/mnt")
        inherited += [sorted(os.sched_getaffinity(0)), mounts and mounts[3]]
    return inherited
