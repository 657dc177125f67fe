"""How the user reaches a server. It is gathered while planning, since a stage sees few variables."""

from __future__ import annotations

import os
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from modelbuild import UsageError
from modelbuild_remote import netrc_login

_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def public_url(url: str, key: str) -> str:
    """The part of a URL that may be shown. No error here repeats the rest."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        hint = "write http[s]://HOST/PATH, and percent-encode any password; name a local file by its path"
        raise UsageError(f"`{key}` is not a valid URL", hint=hint, key=key)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True, repr=False)
class Access:
    #: With its query, but without a user or password.
    url: str
    #: `user:password`.
    login: str
    token: str
    #: Those that name proxies, or a folder of certificates.
    variables: tuple[tuple[str, str], ...]
    ca_file: str | None

    @classmethod
    def to(cls, url: str, token: str = "") -> Access:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        variables = [item for item in os.environ.items() if item[0].lower().endswith("_proxy")]
        variables += [item for item in os.environ.items() if item[0] == "SSL_CERT_DIR"]
        ca_file = next((os.path.abspath(path) for path in map(os.environ.get, _CA_VARIABLES) if path), None)
        login = unquote(login) or netrc_login(parts.hostname or "")
        return cls(parts._replace(netloc=host, fragment="").geturl(), login, token, tuple(variables), ca_file)
