"""Files named by their SHA-256, verified whenever they are read."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from modelbuild.api.execution import Blobs, MissingBlob, Tree

_PIECE_BYTES = 1 << 20


def read_pieces(path: str | Path) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


def file_digest(path: str | Path) -> str:
    digest = hashlib.sha256()
    for piece in read_pieces(path):
        digest.update(piece)
    return digest.hexdigest()


def data_digest(data: object) -> str:
    """The digest of JSON data. The order of keys counts."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def tree_digest(tree: Tree) -> str:
    return tree[""][0] if "" in tree else data_digest(sorted(tree.items()))


def tree_size(tree: Tree) -> int:
    return sum(size for _, size in tree.values())


def tree_blobs(tree: Tree) -> list[str]:
    return [digest for path, (digest, _) in tree.items() if not path.endswith("/")]


def subtree(tree: Tree, path: str) -> Tree:
    """The file or folder at `path`. It is empty if there is none."""
    if not path:
        return tree
    if path in tree:
        return {"": tree[path]}
    prefix = path + "/"
    return {
        name[len(prefix) :]: blob for name, blob in tree.items() if name.startswith(prefix) and name != prefix
    }


def nested(tree: Tree, path: str) -> Tree:
    """The tree that has this file or folder at `path`."""
    return {f"{path}/{name}" if name else path: blob for name, blob in tree.items()} or {f"{path}/": ("", 0)}


def write_tree(tree: Tree, blobs: Blobs, destination: Path, *, durable: bool = False) -> None:
    """Copy a tree out of the store. Copies, not links: whoever gets them may write to them."""
    if "" not in tree:
        destination.mkdir(parents=True, exist_ok=True)
    for name, (digest, _) in tree.items():
        path = destination / name
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, blobs.read(digest), durable=durable)


def write_file(path: Path, pieces: Iterable[bytes], *, durable: bool) -> None:
    with open(path, "wb") as file:
        file.writelines(pieces)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def store_tree(folder: Path, blobs: Blobs) -> Tree:
    """Put a folder's files into the store, which may take them away."""
    tree: dict[str, tuple[str, int]] = {}
    paths: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        relative = Path(parent).relative_to(folder)
        if not folders and not files and relative.parts:
            tree[f"{relative.as_posix()}/"] = ("", 0)
        for name in files:
            path = Path(parent, name)
            digest = file_digest(path)
            tree[(relative / name).as_posix()] = (digest, path.stat().st_size)
            paths[digest] = path
    # Links go first, while what they point to is still there.
    for digest, path in sorted(paths.items(), key=lambda item: _is_own_file(item[1])):
        if isinstance(blobs, BlobStore) and _is_own_file(path):
            blobs.adopt(digest, path)
        else:
            blobs.write(digest, read_pieces(path))
    return dict(sorted(tree.items()))


def _is_own_file(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and os.path.realpath(path) == str(path)


class BlobStore:
    """`Blobs` in a folder. `new_path` names a fresh place on the same file system."""

    def __init__(self, folder: Path, new_path: Callable[[], Path]) -> None:
        self.folder = folder
        self.added_bytes = 0
        self._new_path = new_path

    def path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest

    def has(self, digest: str) -> bool:
        return self.path(digest).is_file()

    def is_intact(self, digest: str) -> bool:
        try:
            for _ in self.read(digest):
                pass
        except MissingBlob:
            return False
        return True

    def read(self, digest: str) -> Iterator[bytes]:
        try:
            yield from _verified(digest, read_pieces(self.path(digest)))
        except (OSError, MissingBlob):
            with contextlib.suppress(OSError):
                self.path(digest).unlink()
            raise MissingBlob(digest) from None

    def write(self, digest: str, pieces: Iterable[bytes]) -> None:
        partial = self._new_path()
        try:
            write_file(partial, _verified(digest, pieces), durable=False)
            self.adopt(digest, partial)
        finally:
            partial.unlink(missing_ok=True)

    def adopt(self, digest: str, file: Path) -> None:
        """Move in a file whose digest is known. It replaces any other copy, which may be damaged."""
        with open(file, "rb") as opened:
            os.fsync(opened.fileno())
            # A server made the file. This command made the scratch folder, so that shows its umask.
            os.fchmod(opened.fileno(), self._new_path().parent.stat().st_mode & 0o666)
            self.added_bytes += os.fstat(opened.fileno()).st_size
        self.path(digest).parent.mkdir(parents=True, exist_ok=True)
        os.replace(file, self.path(digest))


def _verified(digest: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    actual = hashlib.sha256()
    for piece in pieces:
        actual.update(piece)
        yield piece
    if actual.hexdigest() != digest:
        raise MissingBlob(digest)
