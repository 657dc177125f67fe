"""Puts artifacts in `build-out/`, each whole or not at all."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Tree
from modelbuild.base.stamps import OUTPUT_FOLDER, Stamp
from modelbuild.load.labels import Label
from modelbuild.plan.base_plan import REPORT_ENDING
from modelbuild.plan.claims import Claims
from modelbuild.plan.planner import output_is_input
from modelbuild.run.fetcher import Fetcher
from modelbuild.run.output_folder import OutputFolder
from modelbuild.store.blobs import tree_digest, write_file, write_tree
from modelbuild.store.scratch import remove


class Publisher:
    def __init__(self, folder: OutputFolder, fetcher: Fetcher, claims: Claims) -> None:
        self._folder = folder
        self._fetcher = fetcher
        self._claims = claims
        self._expected: dict[Label, dict[str, Tree]] = {}
        self._stamps: dict[str, dict[str, Stamp]] = {}

    def publish(self, label: Label, artifacts: Mapping[str, Tree], report: bytes) -> None:
        """`artifacts` are by their endings."""
        wanted = {label.stem + ending: tree for ending, tree in artifacts.items()}
        report_path = label.stem + REPORT_ENDING
        wanted[report_path] = {"": (hashlib.sha256(report).hexdigest(), len(report))}
        for path in wanted:
            self._claims.add(label, path)  # Planning knew only the outputs that stages promise.
            if self._folder.is_input(path):
                raise output_is_input(f"{OUTPUT_FOLDER}/{path}")
        if outdated := [path for path, tree in wanted.items() if not self._holds(path, tree)]:
            staged = {path: self._folder.staging / str(index) for index, path in enumerate(outdated)}
            remove(self._folder.staging)
            self._folder.staging.mkdir()
            for path, copy in staged.items():
                if path == report_path:
                    write_file(copy, [report], durable=True)
                else:
                    self._fetcher.fetch(wanted[path])
                    write_tree(wanted[path], self._fetcher.blobs, copy, durable=True)
            self._replace(label, wanted, staged)
        self._folder.set_written(label, {path: tree_digest(tree) for path, tree in wanted.items()})
        self._expected[label] = wanted

    def stamps(self, label: Label) -> dict[str, Stamp] | None:
        """Stamps that vouch for a target's published files, or None if someone has changed them.

        Ask after publishing everything: a file written just now has to be waited for.
        """
        stamps: dict[str, Stamp] = {}
        for path, tree in self._expected[label].items():
            if path not in self._stamps and not self._holds(path, tree):
                return None
            stamps.update(self._stamps[path])
        return stamps

    def _holds(self, path: str, tree: Tree) -> bool:
        found, stamps = self._folder.content(path)
        if found != tree or not any(stamps.values()):
            return False
        self._stamps[path] = stamps
        return True

    def _replace(self, label: Label, wanted: Mapping[str, Tree], staged: Mapping[str, Path]) -> None:
        folder, earlier = self._folder, self._folder.written_for(label)
        for path in earlier.keys() - wanted.keys():
            if not folder.is_input(path):
                folder.take_away(path, earlier[path])
        for path in staged.keys() - earlier.keys():
            self._refuse_obstacles(path)
        # The report goes first: what a build killed here has placed is then on record.
        for path, copy in reversed(list(staged.items())):
            whole = folder.path / path
            can_overwrite = copy.is_file() and whole.is_file() and folder.is_as_written(path, earlier[path])
            if path in earlier and not can_overwrite:
                folder.take_away(path, earlier[path])
            whole.parent.mkdir(parents=True, exist_ok=True)
            os.replace(copy, whole)

    def _refuse_obstacles(self, path: str) -> None:
        root = self._folder.path
        above = (parent for parent in Path(path).parents[:-1] if not (root / parent).is_dir())
        for obstacle in (*above, Path(path)):
            if os.path.lexists(root / obstacle):
                raise BuildError(
                    f"{OUTPUT_FOLDER}/{obstacle} is in the way, and this target did not write it",
                    hint="move or delete it, or rename the target",
                    code="output_conflict",
                )
