"""A Hugging Face repository's files, through the hub's two public addresses: a listing, and a file."""

from __future__ import annotations

import fnmatch
import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from modelbuild import BuildError, Context, UsageError
from modelbuild_rules.access import Access
from modelbuild_rules.downloader import Downloader
from modelbuild_rules.layout import is_inside

_SHORTEST_COMMIT = 7


def download_repository(
    repository: str, revision: str, include: Sequence[str], access: Access, context: Context
) -> None:
    downloader, listing = Downloader(access, context.progress, "huggingface"), Path("listing")
    named = quote(revision or "main", safe="")
    downloader.save(f"{access.url}/api/models/{repository}/revision/{named}?blobs=true", listing)
    commit, digests = _read_listing(listing, repository)
    if not revision:
        raise UsageError(
            f"the fetch of {repository} has no `revision`",
            hint=f"for its newest commit, add this line:\nrevision: {commit}",
            code="missing_revision",
        )
    if len(revision) < _SHORTEST_COMMIT or not commit.startswith(revision.lower()):
        context.warn(f"`{revision}` can move, and is not looked up again; write `revision: {commit}`")
    for name in _included(sorted(digests), include):
        path = context.output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        found = downloader.save(f"{access.url}/{repository}/resolve/{commit}/{quote(name)}", path)
        if digests[name] not in (None, found):
            raise BuildError(
                f"{name} of {repository} arrived damaged\nexpected {digests[name]}\nreceived {found}",
                hint="build again",
                code="wrong_digest",
            )
    context.record("revision", commit)


def _read_listing(path: Path, repository: str) -> tuple[str, dict[str, str | None]]:
    """The commit, and each file with its SHA-256. The hub gives those of large files only."""
    try:
        listing = json.loads(path.read_bytes())
        digests = {file["rfilename"]: (file.get("lfs") or {}).get("sha256") for file in listing["siblings"]}
        if re.fullmatch("[0-9a-f]+", listing["sha"]) and all(map(is_inside, digests)):
            return listing["sha"], digests
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    message = f"the hub's list of the files of {repository} cannot be used"
    raise BuildError(message, hint="check $HF_ENDPOINT", code="fetch_failed", key="huggingface")


def _included(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(names, pattern + "*" * pattern.endswith("/"))):
            hint = f"it has {', '.join(names[:20])}"
            raise UsageError(f"no file of the repository matches `{pattern}`", hint=hint, key="include")
        chosen.update(matches)
    return sorted(chosen)
