"""HTTP downloads with progress and retries. No message repeats a query, a credential or a redirect."""

from __future__ import annotations

import hashlib
import os
import ssl
import time
import urllib.request
from collections.abc import Callable
from http.client import responses
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from urllib3 import exceptions

from modelbuild import BuildError, size_text
from modelbuild_rules.access import Access, public_url

_RETRY_PAUSES = (0.3, 1, 3)
_LONGEST_PAUSE = 60
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_REDIRECTS = 10
_TIMEOUT = urllib3.Timeout(connect=15, read=60)
_PIECE_BYTES = 1 << 16
_PROGRESS_SECONDS = 2
_CHECK_PROXY = "check $https_proxy and $http_proxy: http://[USER:PASSWORD@]HOST:PORT"


class _Failure(Exception):
    def __init__(self, cause: str, hint: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        #: None if another try is of no use.
        self.hint, self.retry_after = hint, retry_after


class Downloader:
    """`key` is the target's key that its errors point at."""

    def __init__(self, access: Access, progress: Callable[[str], None], key: str) -> None:
        self._access = access
        self._progress = progress
        self._key = key
        os.environ.update(access.variables)

    def save(self, url: str, path: Path) -> str:
        """Returns the file's SHA-256."""
        pauses = iter(_RETRY_PAUSES)
        while True:
            try:
                return self._attempt(url, path)
            except _Failure as failure:
                if failure.retry_after is None or (pause := next(pauses, None)) is None:
                    message = f"cannot fetch {public_url(url, self._key)}: {failure}"
                    raise BuildError(message, hint=failure.hint, code="fetch_failed", key=self._key) from None
                self._progress(f"{path.name}: {failure}; trying again")
                time.sleep(min(max(pause, failure.retry_after), _LONGEST_PAUSE))

    def _attempt(self, url: str, path: Path) -> str:
        digest, shown_at = hashlib.sha256(), -float(_PROGRESS_SECONDS)
        try:
            with self._open(url) as response, open(path, "wb") as file:
                total = f" of {size_text(response.length_remaining)}" if response.length_remaining else ""
                for piece in response.stream(_PIECE_BYTES, decode_content=False):
                    file.write(piece)
                    digest.update(piece)
                    if time.monotonic() - shown_at > _PROGRESS_SECONDS:
                        self._progress(f"{path.name}: {size_text(file.tell())}{total}")
                        shown_at = time.monotonic()
        except exceptions.HTTPError as error:
            raise _explain(error) from None
        return digest.hexdigest()

    def _open(self, url: str) -> urllib3.BaseHTTPResponse:
        """Redirects are followed here, since each host has its own proxy, and credentials suit only one."""
        for _ in range(_REDIRECTS):
            response = self._pool(url).request(
                "GET", url, headers=self._credentials(url), redirect=False, preload_content=False
            )
            if response.status == 200:
                return response
            response.close()
            if not (location := response.get_redirect_location()):
                raise _refusal(response)
            url = urljoin(url, location)
        raise _Failure("it redirects in a circle", "check the address")

    def _credentials(self, url: str) -> dict[str, str]:
        access = self._access
        if urlsplit(url)[:2] != urlsplit(access.url)[:2]:
            return {}
        if access.token:
            if not access.token.isprintable() or not access.token.isascii():
                raise _Failure("the token is not printable ASCII", "set it to the token alone")
            return {"Authorization": f"Bearer {access.token}"}
        return urllib3.make_headers(basic_auth=access.login or None)

    def _pool(self, url: str) -> urllib3.PoolManager:
        parts = urlsplit(url)
        settings: dict[str, Any] = {"retries": False, "timeout": _TIMEOUT, "ca_certs": self._access.ca_file}
        proxies = {} if urllib.request.proxy_bypass(parts.netloc) else urllib.request.getproxies()
        if not (proxy := proxies.get(parts.scheme)):
            return urllib3.PoolManager(**settings)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        login = urllib3.make_headers(
            proxy_basic_auth=unquote(urllib3.util.parse_url(proxy).auth or "") or None
        )
        return urllib3.ProxyManager(proxy, proxy_headers=login, **settings)


def _refusal(response: urllib3.BaseHTTPResponse) -> _Failure:
    cause = f"the server answered {response.status} {responses.get(response.status, '')}".strip()
    if response.status in _TEMPORARY_STATUSES:
        asked = response.headers.get("Retry-After", "")
        return _Failure(cause, "try again later", int(asked) if asked.isdecimal() else 0)
    if response.status in (401, 403):
        return _Failure(
            cause, "check the address, and your login in ~/.netrc or, for a repository, $HF_TOKEN"
        )
    return _Failure(cause, _CHECK_PROXY if response.status == 407 else "check the address")


def _explain(error: exceptions.HTTPError) -> _Failure:
    cause = error.__cause__ or next(iter(error.args), None)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _Failure("its certificate is not trusted", "name its authority's file in $SSL_CERT_FILE")
    if isinstance(error, exceptions.ProxySchemeUnknown):
        return _Failure("only HTTP proxies are supported", _CHECK_PROXY)
    if isinstance(error, exceptions.ProxyError):
        return _Failure("the proxy cannot be reached, or refuses", _CHECK_PROXY, 0)
    if isinstance(error, exceptions.LocationValueError):
        return _Failure("its proxy or its redirect has no valid address", _CHECK_PROXY)
    if isinstance(error, exceptions.SSLError):
        return _Failure("TLS failed", "check the address, and that any $SSL_CERT_FILE holds certificates", 0)
    if isinstance(error, exceptions.NewConnectionError):
        reason = getattr(cause, "strerror", None) or "no connection"
        return _Failure(f"it cannot be reached ({reason})", "the first build needs the network", 0)
    if isinstance(error, exceptions.TimeoutError):
        return _Failure("it timed out", "try again later", 0)
    return _Failure("its answer broke off", "try again later", 0)
