"""Where a server is and how to sign in to it. No message here repeats a URL or a credential."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from modelbuild import UsageError
from modelbuild_remote.logins import netrc_login

_TOKEN = "MODELBUILD_REMOTE_CACHE_TOKEN"
_USER = "MODELBUILD_REMOTE_CACHE_USER"
_PASSWORD = "MODELBUILD_REMOTE_CACHE_PASSWORD"


@dataclass(frozen=True)
class Address:
    #: Without credentials, so it may be shown.
    url: str
    authorization: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Address:
        parts = _split(text)
        if parts is None:
            raise UsageError(
                "the remote cache's URL is not valid",
                hint="write http[s]://HOST[:PORT][/PATH], and percent-encode any password in it",
                code="bad_remote_cache",
            )
        place = parts.netloc.rpartition("@")[2] + quote(parts.path.rstrip("/"), safe="/%:")
        return cls(f"{parts.scheme}://{place}", _authorization(parts))


def _split(text: str) -> SplitResult | None:
    try:
        parts = urlsplit(text.strip())
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return None
    # These are also what a password with a bare `/`, `?` or `#` turns into.
    has_extras = "@" in parts.path or parts.query or parts.fragment
    return parts if parts.scheme in ("http", "https") and has_host and not has_extras else None


def _authorization(parts: SplitResult) -> str | None:
    if parts.username or parts.password:
        password = os.environ.get(_PASSWORD, "") if parts.password is None else unquote(parts.password)
        return _basic(f"{unquote(parts.username or '')}:{password}")
    if token := os.environ.get(_TOKEN, "").strip():
        if not re.fullmatch(r"[!-~]+", token):
            message = f"${_TOKEN} holds a space, or a character that is not printable ASCII"
            raise UsageError(message, hint="set it to the token alone", code="bad_remote_cache")
        return f"Bearer {token}"
    if user := os.environ.get(_USER):
        return _basic(f"{user}:{os.environ.get(_PASSWORD, '')}")
    try:
        login = netrc_login(parts.hostname or "", or_default=True)
    except UsageError as error:
        error.code = "bad_remote_cache"
        raise
    return _basic(login) if login else None


def _basic(login: str) -> str:
    return "Basic " + base64.b64encode(os.fsencode(login)).decode()
