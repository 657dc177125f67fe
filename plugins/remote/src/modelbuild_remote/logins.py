"""The user's netrc file."""

from __future__ import annotations

import os

from modelbuild import UsageError


def netrc_login(host: str, *, or_default: bool = False) -> str:
    """`user:password`, or "" if there is none. Use the `default` entry only for a server that is trusted."""
    import netrc

    path = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
    try:
        entries = netrc.netrc(path)
    except OSError:
        return ""
    except (netrc.NetrcParseError, UnicodeError):  # Its message may quote a password.
        hint = "write each entry as `machine HOST login USER password PASSWORD`"
        raise UsageError(f"{path} is not a valid netrc file", hint=hint) from None
    found = entries.authenticators(host) if or_default else entries.hosts.get(host)
    return f"{found[0]}:{found[2]}" if found else ""
