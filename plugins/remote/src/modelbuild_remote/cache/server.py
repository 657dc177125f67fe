"""HEAD, GET and PUT on one server, with TLS, deadlines and retries. Every failure is a `Fault`."""

from __future__ import annotations

import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from http.client import responses
from typing import TypeVar

import urllib3
from urllib3 import exceptions

from modelbuild import File, UsageError
from modelbuild_remote.cache.address import Address
from modelbuild_remote.cache.deadline import Deadline
from modelbuild_remote.cache.faults import Damaged, ResultRefused, Temporary, Unusable, UploadRefused
from modelbuild_remote.options import RemoteCache

T = TypeVar("T")

_RETRY_PAUSES = (0.1, 0.4)
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_NO_ROOM = 507
# Bazel takes 204 for a miss. S3 answers 403 to a reader who may not list the bucket.
_MISS_STATUSES = (204, 403, 404)
_NO_HEAD_STATUSES = (405, 501)
# bazel-remote answers 400 for a file over its limit.
_TOO_LARGE_STATUSES = (400, 413)
# How many timeouts the delays of a slow server, which never quite times out, may add up to.
_MOST_TIMEOUTS = 3
_CONNECTIONS = 64
_PIECE_BYTES = 1 << 16


class _NoRoom(Temporary):
    """The server is full of uploads in progress, or too small for this one."""


@dataclass(frozen=True)
class Stored:
    #: None if the server does not say.
    size: int | None


class Server:
    """Paths are `ac/<key>` and `cas/<digest>`. Redirects are not followed: they would carry credentials."""

    def __init__(self, options: RemoteCache) -> None:
        address = Address.parse(options.url)
        self.url = address.url
        self._headers = {"Authorization": address.authorization} if address.authorization else {}
        self._timeout = options.timeout
        self._delay = 0.0
        self._head_method = "HEAD"
        tls = _tls(options.ca) if self.url.startswith("https:") else None
        self._pool = urllib3.PoolManager(maxsize=_CONNECTIONS, retries=False, ssl_context=tls)

    def head(self, path: str) -> Stored | None:
        def request(deadline: Deadline) -> Stored | None:
            response = self._open(self._head_method, path)
            _discard(response)
            if response.status in _NO_HEAD_STATUSES:  # Bazel itself needs only GET and PUT.
                self._head_method = "GET"
                response = self._open("GET", path)
                _discard(response)
            length = response.headers.get("Content-Length", "")
            return Stored(int(length) if length.isdecimal() else None) if _is_found(response) else None

        return self._perform(request)

    def get(self, path: str, limit: int, consume: Callable[[Iterable[bytes]], T]) -> T | None:
        """Hand a body of at most `limit` bytes to `consume`. A retry calls it afresh."""

        def request(deadline: Deadline) -> T | None:
            response = self._open("GET", path)
            try:
                pieces = deadline.watch(response.stream(_PIECE_BYTES))
                return consume(_at_most(limit, pieces)) if _is_found(response) else None
            finally:
                _discard(response)

        return self._perform(request)

    def put(self, path: str, size: int, content: Callable[[], Iterable[bytes]]) -> None:
        def request(deadline: Deadline) -> None:
            response = self._open("PUT", path, deadline.watch(content()), size)
            _discard(response)
            if response.status == _NO_ROOM:
                raise _NoRoom(f"answered an upload with {_status(response)}", _retry_after(response))
            if response.status in _TEMPORARY_STATUSES:
                raise Temporary(f"answered {_status(response)}", _retry_after(response))
            if not 200 <= response.status < 300:
                fault = ResultRefused if response.status in _TOO_LARGE_STATUSES else UploadRefused
                raise fault(f"answered an upload with {_status(response)}")

        try:
            self._perform(request)
        except _NoRoom as fault:
            raise ResultRefused(str(fault)) from None

    def _open(
        self, method: str, path: str, body: Iterable[bytes] | None = None, size: int = 0
    ) -> urllib3.BaseHTTPResponse:
        # bazel-remote takes an entry for a binary message unless it is told exactly this.
        kind = "application/json" if path.startswith("ac/") else "application/octet-stream"
        headers = {**self._headers, "Accept": kind}
        if body is not None:
            headers |= {"Content-Type": kind, "Content-Length": str(size)}
        return self._pool.request(
            method,
            f"{self.url}/{path}",
            body=body,
            headers=headers,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )

    def _perform(self, request: Callable[[Deadline], T]) -> T:
        for pause in _RETRY_PAUSES:
            try:
                return self._attempt(request)
            except Temporary as fault:
                if fault.retry_after > self._timeout:
                    raise
                self._delay += fault.retry_after
                time.sleep(max(pause, fault.retry_after))
        return self._attempt(request)

    def _attempt(self, request: Callable[[Deadline], T]) -> T:
        if self._delay > _MOST_TIMEOUTS * self._timeout:
            raise Unusable(f"is too slow (its delays add up to {self._delay:.0f} s)")
        deadline = Deadline(self._timeout)
        try:
            return deadline.run(lambda: request(deadline))
        except exceptions.HTTPError as error:
            raise _explain(error) from None
        finally:
            self._delay += deadline.delay


def _tls(ca: File | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca.path if ca else None)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(
            f"cannot use {ca and ca.path} as the remote cache's CA: {cause}",
            hint="name the PEM file of the authority that signed the server's certificate",
            code="bad_remote_cache",
        ) from None


def _is_found(response: urllib3.BaseHTTPResponse) -> bool:
    if response.status in (200, *_MISS_STATUSES):
        return response.status == 200
    if response.status in _TEMPORARY_STATUSES:
        raise Temporary(f"answered {_status(response)}", _retry_after(response))
    raise Unusable(f"answered {_status(response)}")


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0
    except exceptions.InvalidHeader:
        return 0


def _status(response: urllib3.BaseHTTPResponse) -> str:
    advice = " (check the credentials)" if response.status in (401, 403) else ""
    return f"{response.status} {responses.get(response.status, '')}".strip() + advice


def _at_most(limit: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        limit -= len(piece)
        if limit < 0:
            raise Damaged("sent more bytes than it should have")
        yield piece


def _discard(response: urllib3.BaseHTTPResponse) -> None:
    """Keep the connection for the next request, if little is left of this answer."""
    if response.length_remaining is not None and response.length_remaining <= _PIECE_BYTES:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _explain(error: exceptions.HTTPError) -> Unusable:
    cause = error.__cause__ or next(iter(error.args), None)
    if isinstance(cause, ssl.SSLCertVerificationError):
        advice = "--remote-cache-ca names a CA"
        return Unusable(
            f"has a certificate that is not trusted ({cause.verify_message.rstrip('.')}; {advice})"
        )
    if isinstance(error, exceptions.NewConnectionError):
        return Temporary(f"cannot be reached ({getattr(cause, 'strerror', None) or 'no connection'})")
    if isinstance(error, exceptions.SSLError):
        return Temporary("failed to speak TLS")
    return Temporary("broke off its answer, or does not speak HTTP")
