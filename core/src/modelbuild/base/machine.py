"""How much this machine, or this container, has to give."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    amounts = [_physical_memory(), _unused_memory()]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            amounts.append(int(Path(path).read_text()))
    return min(amounts)


def memory_is_short() -> bool:
    return _unused_memory() < _physical_memory() / 10


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _unused_memory() -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text()):
            return int(found[1]) << 10
    return _physical_memory()
