"""Gets content into the store when it is first needed, from a source file or another cache."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from modelbuild.api.execution import Cache, MissingBlob, Tree
from modelbuild.store.blobs import BlobStore, read_pieces, tree_blobs
from modelbuild.tracker import ChangedWhileRead, Snapshot


class Fetcher:
    def __init__(self, blobs: BlobStore, caches: Sequence[Cache]) -> None:
        self.blobs = blobs
        self._caches = caches

    def take_sources(self, snapshots: Iterable[Snapshot], *, verify: bool) -> None:
        """Copy the user's files into the store. From then on, no edit can reach this build."""
        for snapshot in snapshots:
            for name, (digest, _) in (snapshot.tree or {}).items():
                if not name.endswith("/") and not self._holds(digest, verify):
                    try:
                        self.blobs.write(digest, read_pieces(snapshot.files[name]))
                    except (MissingBlob, FileNotFoundError):
                        raise ChangedWhileRead(snapshot.files[name]) from None

    def fetch(self, tree: Tree, *, verify: bool = False) -> None:
        """Raises `MissingBlob` for content that is nowhere to be had."""
        for digest in tree_blobs(tree):
            if not self._holds(digest, verify) and not any(c.fetch(digest, self.blobs) for c in self._caches):
                raise MissingBlob(digest)

    def _holds(self, digest: str, verify: bool) -> bool:
        return self.blobs.is_intact(digest) if verify else self.blobs.has(digest)
