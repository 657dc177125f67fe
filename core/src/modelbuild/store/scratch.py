"""A command's private folder. A lock marks it as in use, so that what a killed one left is swept."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import threading
import time
from pathlib import Path

_NAME = re.compile(r"\d+\.\d{3}-[0-9a-f]{8}")


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


class Scratch:
    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._held: tuple[Path, int] | None = None
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._removals: list[threading.Thread] = []

    def new_path(self) -> Path:
        with self._lock:
            self._held = self._held or self._create()
            return self._held[0] / str(next(self._numbers))

    def discard(self, path: Path) -> None:
        """Remove it while the build goes on. Some disks take milliseconds to free each folder."""
        removal = threading.Thread(target=remove, args=[path], daemon=True)
        removal.start()
        with self._lock:
            self._removals = [removal, *(each for each in self._removals if each.is_alive())]

    def sweep(self) -> list[float]:
        """Remove abandoned folders. Return when each of the other running commands began its own."""
        started = []
        for folder in self._parent.iterdir() if self._parent.is_dir() else ():
            if not _NAME.fullmatch(folder.name) or (self._held and folder == self._held[0]):
                continue
            try:
                descriptor = _lock(folder)
            except BlockingIOError:
                started.append(float(folder.name.partition("-")[0]))
            except OSError:
                continue
            else:
                remove(folder)
                os.close(descriptor)
        return started

    def close(self) -> None:
        with self._lock:
            held, self._held = self._held, None
        for removal in self._removals:
            removal.join()
        if held:
            remove(held[0])
            os.close(held[1])

    def _create(self) -> tuple[Path, int]:
        while True:
            folder = self._parent / f"{time.time():.3f}-{os.urandom(4).hex()}"
            folder.mkdir(parents=True)
            # Another command's sweep can take the folder before the lock is on it.
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                descriptor = _lock(folder)
                if folder.exists():
                    return folder.resolve(), descriptor
                os.close(descriptor)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
