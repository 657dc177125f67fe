"""A cache remembers targets under their workspace's path, so a fixture has to move them."""

import contextlib
import sqlite3
import zlib

#: Stands for the workspace's path in everything that is recorded.
ROOT = "<workspace>"


def move_history(cache, old_root, new_root):
    with contextlib.closing(sqlite3.connect(cache / "v1/index.sqlite")) as database, database:
        rows = database.execute("SELECT key, value FROM entries WHERE kind = 'history'").fetchall()
        for key, value in rows:
            moved = key.replace(str(old_root).encode(), str(new_root).encode())
            update = "UPDATE entries SET key = ?, checksum = ? WHERE kind = 'history' AND key = ?"
            database.execute(update, (moved, zlib.crc32(moved + value), key))
