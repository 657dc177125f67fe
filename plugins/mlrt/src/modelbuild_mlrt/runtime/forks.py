"""A forked child has none of TensorFlow's threads, and would wait for them for ever."""

from __future__ import annotations

import os

from modelbuild_mlrt import tf_internals

_is_forked = False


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


os.register_at_fork(after_in_child=_note_fork)
