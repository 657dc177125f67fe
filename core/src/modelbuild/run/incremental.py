"""Which targets of a repeated command are as they were, and so need not even be planned."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from modelbuild.api.errors import BuildError
from modelbuild.base.record import CommandRecord
from modelbuild.load.labels import Label
from modelbuild.load.workspace import Workspace
from modelbuild.run.outcomes import TargetOutcome
from modelbuild.summary import TargetSummary, shows_all, unpack

#: A record whose setting still holds, and the labels of the targets whose own files have changed.
Earlier = tuple[CommandRecord, list[str]]


class _Basis(NamedTuple):
    """What a target's plan rested on, besides its files. Labels are plain tuples, for `marshal`."""

    definitions: dict[tuple[str, ...], str | None]
    dependencies: list[tuple[str, ...]]
    #: Its paths within `build-out/`.
    outputs: list[str]


class Increment:
    def __init__(self, workspace: Workspace, record: CommandRecord, earlier: Earlier | None) -> None:
        self._workspace = workspace
        self._record = record
        self._earlier = earlier[0] if earlier else CommandRecord()
        #: Of the targets that are unchanged and, later, of those that were built.
        self._bases: dict[tuple[str, ...], _Basis] = {}
        if earlier and self._earlier.workspace == workspace.identity:
            record.inherit(self._earlier)
            outlines, bases = marshal.loads(self._earlier.planning)
            workspace.reuse(outlines, self._earlier.build_files)
            stale = set(earlier[1])
            for key, fields in bases.items():  # Dependencies come first.
                if _text(key) not in stale and self._holds(basis := _Basis(*fields)):
                    self._bases[key] = basis

    def changed(self, labels: Mapping[Label, BuildError | None]) -> dict[Label, BuildError | None]:
        return {label: error for label, error in labels.items() if error or label not in self._bases}

    def rival_outputs(self, labels: Iterable[Label], changed: Iterable[Label]) -> dict[Label, list[str]]:
        """The outputs of those unchanged targets that a changed one could collide with."""
        heads = {_head(label.stem) for label in changed}
        unchanged = ((label, self._bases[label].outputs) for label in labels if label in self._bases)
        return {label: outputs for label, outputs in unchanged if _head(outputs[0]) in heads}

    def finish(
        self, labels: Iterable[Label], outcomes: Sequence[TargetOutcome], *, as_json: bool
    ) -> list[TargetSummary]:
        """Complete the record. Returns every target's summary, in the order of a build from scratch."""
        built: dict[tuple[str, ...], TargetOutcome] = {outcome.planned.label: outcome for outcome in outcomes}
        for label, outcome in built.items():
            definitions = {tuple(key): digest for key, digest in outcome.planned.definitions.items()}
            dependencies = [tuple(each) for each in outcome.planned.dependencies]
            self._bases[label] = _Basis(definitions, dependencies, outcome.paths)
        order = self._dependencies_first(labels)
        summaries, whole = [], shows_all(len(order), as_json=as_json)
        for key in order:
            text = _text(key)
            if fresh := built.get(key):
                stamps = {**fresh.planned.stamps, **(fresh.output_stamps or {})}
                packed = None if fresh.output_stamps is None else fresh.summary.pack()
                self._record.targets[text] = (stamps, packed)
                summaries.append(fresh.summary)
            else:
                _, packed = self._record.targets[text] = self._earlier.targets[text]
                summaries += [unpack(text, packed, whole=whole)] if packed else []
        bases = {key: tuple(self._bases[key]) for key in order}
        self._record.workspace = self._workspace.identity
        self._record.planning = marshal.dumps((self._workspace.outlines, bases))
        return summaries

    def _holds(self, basis: _Basis) -> bool:
        return all(each in self._bases for each in basis.dependencies) and all(
            self._workspace.definition(Label(*key)) == digest for key, digest in basis.definitions.items()
        )

    def _dependencies_first(self, labels: Iterable[Label]) -> dict[tuple[str, ...], None]:
        order: dict[tuple[str, ...], None] = {}
        pending = [tuple(label) for label in labels][::-1]
        while pending:
            if missing := [each for each in self._bases[pending[-1]].dependencies if each not in order]:
                pending += reversed(missing)
            else:
                order[pending.pop()] = None
        return order


def _text(key: tuple[str, ...]) -> str:
    return f"//{key[0]}:{key[1]}"


def _head(path: str) -> str:
    return path.casefold().partition("/")[0].partition(".")[0]
