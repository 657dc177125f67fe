"""`build-out/`, and the list of what builds wrote in it. Nothing else there is ever removed."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Tree
from modelbuild.base.stamps import OUTPUT_FOLDER, Stamp, stamp
from modelbuild.load.labels import Label, parse_label
from modelbuild.plan.base_plan import REPORT_ENDING
from modelbuild.run.report import listed_artifacts
from modelbuild.store.blobs import tree_digest
from modelbuild.store.scratch import remove
from modelbuild.tracker import ChangedWhileRead, Tracker, Unreadable

LOGS = ".logs"
_LIST = f"{LOGS}/.written.json"
_LIST_VERSION = 1
_EDITED = f"{LOGS}/.edited"
_STAGING = ".modelbuild-staging"
#: What other programs leave in a folder, and nobody misses.
_LITTER = {".DS_Store", "__pycache__"}


def check_usable(folder: Path) -> None:
    if folder.is_file():
        message = f"{OUTPUT_FOLDER} is a file, where the folder of outputs belongs"
        raise BuildError(message, hint="move or rename it", code="io_error")
    if folder.is_symlink() and not folder.exists():
        message = f"{OUTPUT_FOLDER} is a link to {os.readlink(folder)}, which does not exist"
        raise BuildError(message, hint="create that folder, or remove the link", code="io_error")


class OutputFolder:
    """Use it within `opened`. Paths are relative to the folder."""

    def __init__(self, path: Path, tracker: Tracker, warn: Callable[[str], None]) -> None:
        self.path = path
        self.staging = path / _STAGING
        #: Stamps of the build's inputs. A file that has one of them is left alone, whoever wrote it.
        self.inputs: set[Stamp] = set()
        self._tracker = tracker
        self._warn = warn
        #: By package and target, the digest of each file or folder.
        self._written: dict[str, dict[str, dict[str, str]]] = {}
        self._logs: set[str] = set()
        self._changed = False

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Keeps other builds out, and clears what a killed one left."""
        check_usable(self.path)
        with _locked(self.path):
            remove(self.staging)
            self._load()
            try:
                yield
            finally:
                self._save()
                remove(self.staging)

    def packages(self) -> dict[str, list[str]]:
        """The names of the targets that have files here."""
        return {package: list(targets) for package, targets in self._written.items()}

    def written_for(self, label: Label) -> dict[str, set[str]]:
        """Each path, with the digests that it may have. After a kill, the report is ahead of the list."""
        listed = self._written.get(label.package, {}).get(label.name, {})
        reported = self._by_report(label.stem + REPORT_ENDING)[1]
        return {path: {listed.get(path, ""), reported.get(path, "")} for path in {**listed, **reported}}

    def set_written(self, label: Label, digests: Mapping[str, str]) -> None:
        targets = self._written.setdefault(label.package, {})
        self._changed |= targets.get(label.name, {}) != digests
        targets[label.name] = dict(digests)
        if not digests:
            del targets[label.name]

    def is_input(self, path: str) -> bool:
        return _has_any(self.path / path, self.inputs)

    def content(self, path: str) -> tuple[Tree, dict[str, Stamp]]:
        """What is there, and its stamps. What cannot be read counts as empty."""
        try:
            snapshot = self._tracker.snapshot(self.path / path, ignored=())
            return self._tracker.tree(snapshot), snapshot.stamps
        except (ChangedWhileRead, Unreadable, OSError, BuildError):
            return {}, {}

    def is_as_written(self, path: str, digests: set[str]) -> bool:
        tree = self.content(path)[0]
        without_litter = {name: blob for name, blob in tree.items() if _LITTER.isdisjoint(name.split("/"))}
        return tree_digest(tree) in digests or tree_digest(without_litter) in digests

    def take_away(self, path: str, digests: set[str]) -> None:
        """Remove an output. One that someone has edited is no longer only ours, so it is moved aside."""
        whole = self.path / path
        if not os.path.lexists(whole):
            return
        if not self.is_as_written(path, digests):
            places = (self.path / _EDITED / str(number) / path for number in itertools.count(1))
            aside = next(place for place in places if not os.path.lexists(place))
            aside.parent.mkdir(parents=True, exist_ok=True)
            whole.rename(aside)
            shown = aside.relative_to(self.path)
            self._warn(f"{OUTPUT_FOLDER}/{path} had been edited, and is now {OUTPUT_FOLDER}/{shown}")
        elif whole.is_dir():  # Moved first, so that a half-deleted folder is never seen in its place.
            self.staging.mkdir(exist_ok=True)
            remove(whole.rename(self.staging / "old"))
        else:
            whole.unlink()
        self._remove_empty_parents(path)

    def withdraw(self, label: Label, keep: Collection[Stamp] = ()) -> None:
        """Remove a target's artifacts and its report, which goes last because it lists them."""
        written = self.written_for(label)
        for path in sorted(written, key=lambda path: path.endswith(REPORT_ENDING)):
            if not (self.is_input(path) or _has_any(self.path / path, keep)):
                self.take_away(path, written[path])
        self.set_written(label, {})

    def write_log(self, label: Label, name: str, content: bytes) -> Path | None:
        path = f"{LOGS}/{label.stem}/{name.replace('/', '_')}"
        try:
            (self.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.path / path).write_bytes(content)
        except OSError:  # The error that the log belongs to matters more.
            return None
        self._changed |= path not in self._logs
        self._logs.add(path)
        return self.path / path

    def clean(self) -> None:
        """Remove all that builds wrote. What someone has edited stays where it is."""
        self._adopt_reports()
        for package, names in self.packages().items():
            for name in names:
                for path, digests in self.written_for(Label(package, name)).items():
                    if self.is_as_written(path, digests):
                        self.take_away(path, digests)
        for path in (*self._logs, _LIST):
            remove(self.path / path)
            self._remove_empty_parents(path)
        self._changed = False
        remove(self.staging)
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def _remove_empty_parents(self, path: str) -> None:
        with contextlib.suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (self.path / parent).rmdir()

    def _load(self) -> None:
        try:
            data = json.loads((self.path / _LIST).read_bytes())
            if data["version"] == _LIST_VERSION:
                self._written, self._logs = data["targets"], set(data["logs"])
                return
        except (OSError, ValueError, LookupError, TypeError):
            pass
        # The first release kept no list.
        self._adopt_reports()
        logs = [] if self.path.is_symlink() else [*self.path.glob(f"{LOGS}/[!.]*/**/*.*")]
        self._logs = {str(log.relative_to(self.path)) for log in logs if log.suffix in (".log", ".json")}

    def _save(self) -> None:
        if self._changed:
            targets = {package: names for package, names in self._written.items() if names}
            data = {"version": _LIST_VERSION, "targets": targets, "logs": sorted(self._logs)}
            with contextlib.suppress(OSError):  # The reports say nearly as much.
                self.staging.mkdir(exist_ok=True)
                (self.path / LOGS).mkdir(exist_ok=True)
                (self.staging / "list").write_text(json.dumps(data))
                os.replace(self.staging / "list", self.path / _LIST)

    def _adopt_reports(self) -> None:
        for report in self.path.rglob(f"*{REPORT_ENDING}"):
            label, digests = self._by_report(str(report.relative_to(self.path)))
            if label and label.name not in self._written.get(label.package, ()):
                self.set_written(label, digests)

    def _by_report(self, path: str) -> tuple[Label | None, dict[str, str]]:
        """Whose report this is and what it lists, if it is one that lies where a build put it."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError, BuildError):
            text = (self.path / path).read_bytes()
            report = json.loads(text)
            label = parse_label(report["label"], "")
            listed = {label.stem + ending: digest for ending, digest in listed_artifacts(report).items()}
            if path == label.stem + REPORT_ENDING and not any(".." in each.split("/") for each in listed):
                return label, {**listed, path: hashlib.sha256(text).hexdigest()}
        return None, {}


def _has_any(path: Path, stamps: Collection[Stamp]) -> bool:
    """Whether a file or folder, or anything in it, has one of these stamps."""
    inner = path.rglob("*") if os.path.isdir(path) else ()
    return any((seen := stamp(str(each))) and seen in stamps for each in (path, *inner))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    while True:
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:  # Else `build clean` removed it during the wait.
                yield
                return
        finally:
            os.close(descriptor)
