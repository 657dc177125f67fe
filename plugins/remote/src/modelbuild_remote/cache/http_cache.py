"""The engine's `Cache` on a server that is not trusted to be there, or to be right."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator

from modelbuild import Blobs, MissingBlob, Result
from modelbuild_remote.cache import entries
from modelbuild_remote.cache.faults import Damaged, Fault, ResultRefused, Unusable, UploadRefused
from modelbuild_remote.cache.server import Server
from modelbuild_remote.trees import blob_sizes

# For a file of a result that an earlier command looked up, whose size this one has not been told.
_UNKNOWN_SIZE_LIMIT = 16 << 30


class HttpCache:
    """Lasts one command. Any fault is a miss, and only the first is reported."""

    def __init__(self, server: Server, warn: Callable[[str], None], *, read_only: bool) -> None:
        self._server = server
        self._warn = warn
        self._first_warning = threading.Lock()
        self._reads = True
        self._writes = not read_only
        #: If the engine offers one of these keys, the server's entry was absent or of no use.
        self._asked: set[str] = set()
        self._sizes: dict[str, int] = {}
        #: By digest, whether the server has the file; false also when its copy proved damaged.
        self._held: dict[str, bool] = {}

    def get(self, key: str) -> Result | None:
        self._asked.add(key)
        if self._reads:
            with self._faults_as_misses():
                return self._look_up(key)
        return None

    def fetch(self, digest: str, blobs: Blobs) -> bool:
        if self._reads and self._held.get(digest, True):
            with self._faults_as_misses():
                return self._download(digest, blobs)
        return False

    def put(self, key: str, result: Result, blobs: Blobs) -> None:
        sizes = blob_sizes(result.files)
        self._sizes.update(sizes)
        if self._writes and all(map(blobs.has, sizes)):
            with self._faults_as_misses(), contextlib.suppress(MissingBlob):
                if key in self._asked or not self._server.head(f"ac/{key}"):
                    self._upload(key, result, blobs)

    def _look_up(self, key: str) -> Result | None:
        body = self._server.get(f"ac/{key}", entries.MAX_BYTES, b"".join)
        if body is None:
            return None
        result = entries.decode(key, body)
        # A plain web server keeps an entry after its files have been evicted.
        if not all(self._holds(digest, size) for digest, size in result.files.values() if digest):
            return None
        self._sizes.update(blob_sizes(result.files))
        return result

    def _holds(self, digest: str, size: int) -> bool:
        if digest not in self._held or self._sizes.get(digest) != size:
            stored = self._server.head(f"cas/{digest}")
            if stored and stored.size not in (size, None):
                raise Damaged("has a file of the wrong size")
            self._held[digest] = stored is not None and self._held.get(digest, True)
        return self._held[digest]

    def _download(self, digest: str, blobs: Blobs) -> bool:
        def store(pieces: Iterable[bytes]) -> bool:
            try:
                blobs.write(digest, pieces)
            except MissingBlob:
                raise Damaged("sent a file that does not match its digest") from None
            return True

        arrived = False
        try:
            arrived = bool(
                self._server.get(f"cas/{digest}", self._sizes.get(digest, _UNKNOWN_SIZE_LIMIT), store)
            )
        finally:
            self._held[digest] = arrived
        return arrived

    def _upload(self, key: str, result: Result, blobs: Blobs) -> None:
        """Files go first, so that no reader finds an entry without them."""
        body = entries.encode(key, result)
        if len(body) > entries.MAX_BYTES:
            return
        for digest, size in blob_sizes(result.files).items():
            if self._lacks(digest, size):
                self._server.put(f"cas/{digest}", size, functools.partial(_verified, blobs, digest, size))
                self._held[digest] = True
        self._server.put(f"ac/{key}", len(body), lambda: [body])

    def _lacks(self, digest: str, size: int) -> bool:
        try:
            return not self._holds(digest, size)
        except Damaged:
            return True

    @contextlib.contextmanager
    def _faults_as_misses(self) -> Iterator[None]:
        try:
            yield
        except Unusable as fault:
            self._reads = self._writes = False
            self._report(fault, "building without it")
        except UploadRefused as fault:
            self._writes = False
            self._report(fault, "only reading from it, as with --remote-cache-read-only")
        except ResultRefused as fault:
            self._report(fault, "that result is not shared")
        except Damaged as fault:
            self._report(fault, "building that result instead")

    def _report(self, fault: Fault, consequence: str) -> None:
        if self._first_warning.acquire(blocking=False):
            self._warn(f"the remote cache {self._server.url} {fault}; {consequence}")


def _verified(blobs: Blobs, digest: str, size: int) -> Iterator[bytes]:
    """Holds back the last piece until all is verified, so that a damaged file never arrives whole."""
    last = b""
    for piece in blobs.read(digest):
        size -= len(piece)
        if size > 0:
            yield piece
        else:
            last = piece
    yield last
