"""A forked child has none of TensorFlow's threads, and would wait for them for ever."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from modelbuild_mlrt import tf_internals

# Among Linux's flags of a process: it was forked, and has started no other program since.
_FORKED_WITHOUT_EXEC = 0x40


def is_forked() -> bool:
    """Whether TensorFlow had started in a process that this one was forked from."""
    return _is_forked


def refuse_after_fork() -> None:
    if _is_forked:
        raise RuntimeError(
            "TensorFlow was started before this process was forked, and cannot run in it: "
            "load models only after the fork, as in gunicorn without --preload"
        )


def _note_fork() -> None:
    global _is_forked
    _is_forked = tf_internals.has_started()


def _was_forked_before_this_import() -> bool:
    """Only Linux can tell: TensorFlow has started, yet this process has no thread with one of its names."""
    if not tf_internals.has_started() or not (status := Path("/proc/self/stat")).exists():
        return False
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # A thread may end meanwhile.
            if name.read_bytes().startswith(b"tf_"):
                return False
    flags = int(status.read_bytes().rpartition(b")")[2].split()[6])
    return bool(flags & _FORKED_WITHOUT_EXEC)


_is_forked = _was_forked_before_this_import()
os.register_at_fork(after_in_child=_note_fork)
