"""The rule `fetch`: a file by its URL and digest, or a Hugging Face repository at a revision."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from modelbuild import BuildError, Context, Rule, RulePlan, Secret, Stage, UsageError, option
from modelbuild_rules.access import Access, public_url
from modelbuild_rules.layout import is_inside

_HUB = "https://huggingface.co"


@dataclass(frozen=True)
class Fetch(Rule):
    """Download a file or a Hugging Face repository, once."""

    name = "fetch"

    url: str = option("", "The http:// or https:// address of one file.")
    sha256: str = option("", "That file's digest. Leave it out once, and the error gives the line to paste.")
    filename: str = option("", "What to call the file. By default, the end of the URL's path.")
    huggingface: str = option("", "A repository, such as `owner/model`, in place of `url`.")
    revision: str = option("", "Its commit. Leave it out once, and the error gives the line to paste.")
    include: tuple[str, ...] = option((), "Patterns of the repository's files to take. By default, all.")

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.huggingface):
            raise UsageError("a fetch needs either `url` or `huggingface`", hint="give exactly one of them")
        for key in ("revision", "include") if self.url else ("sha256", "filename"):
            if getattr(self, key):
                owner = "huggingface" if self.url else "url"
                raise UsageError(f"`{key}` goes with `{owner}`", hint="remove it", key=key)

    def plan(self, plan: RulePlan) -> None:
        if self.url:
            stage = self._download(plan.label)
            plan.publish(plan.add(stage).select(stage.filename), f"/{stage.filename}")
        else:
            plan.publish(plan.add(self._download_repository()), "", format="huggingface")

    def _download(self, label: str) -> Download:
        url, digest = self.url.strip(), self.sha256.strip().lower().removeprefix("sha256:")
        shown = public_url(url, "url")
        if digest and not re.fullmatch("[0-9a-f]{64}", digest):
            hint = "give all 64 hexadecimal digits, or remove the key to be told them"
            raise UsageError("`sha256` is not a SHA-256 digest", hint=hint, key="sha256")
        filename = self.filename or posixpath.basename(unquote(urlsplit(url).path))
        if not is_inside(filename) or "/" in filename:
            hint = "give a plain name, as in `filename: model.bin`"
            raise UsageError("the download has no file name", hint=hint, key="filename")
        return Download(shown, digest, filename, Secret(Access.to(url)), "" if digest else label)

    def _download_repository(self) -> DownloadRepository:
        repository = self.huggingface.strip().removeprefix(f"{_HUB}/").strip("/")
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repository):
            hint = "write it as `owner/model`"
            raise UsageError("`huggingface` is not a repository's name", hint=hint, key="huggingface")
        hub = (os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/")
        public_url(hub, "HF_ENDPOINT")
        access = Secret(Access.to(hub, token=_hub_token()))
        return DownloadRepository(repository, self.revision.strip(), self.include, access)


def _hub_token() -> str:
    """Where the hub's own tools look."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    saved = os.path.expanduser(os.environ.get("HF_TOKEN_PATH") or f"{home}/token")
    if not os.environ.get("HF_TOKEN") and os.path.isfile(saved):
        with open(saved) as file:
            return file.read().strip()
    return os.environ.get("HF_TOKEN", "").strip()


@dataclass(frozen=True)
class Download(Stage):
    name = "rules.fetch"

    #: Without its credentials and its query, which may hold some.
    url: str
    sha256: str
    filename: str
    access: Secret[Access]
    #: Without a digest, only this tells apart two targets whose URLs differ in their queries.
    label: str

    def run(self, context: Context) -> None:
        from modelbuild_rules.downloader import Downloader

        access = self.access.value
        found = Downloader(access, context.progress, "url").save(access.url, context.output / self.filename)
        if not self.sha256:
            raise UsageError(
                f"the fetch of {self.url} has no `sha256`",
                hint=f"if you trust what the server sent, add this line:\nsha256: {found}",
                code="missing_digest",
            )
        if found != self.sha256:
            raise BuildError(
                f"{self.url} is not the file that `sha256` names\nexpected {self.sha256}\nreceived {found}",
                hint="check the URL; if the file was meant to change, update `sha256`",
                code="wrong_digest",
                key="sha256",
            )


@dataclass(frozen=True)
class DownloadRepository(Stage):
    name = "rules.fetch_huggingface"

    repository: str
    revision: str
    include: tuple[str, ...]
    access: Secret[Access]

    def run(self, context: Context) -> None:
        from modelbuild_rules.hub import download_repository

        download_repository(self.repository, self.revision, self.include, self.access.value, context)
