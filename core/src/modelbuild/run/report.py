"""What a target's stages said, gathered into its report."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Tree
from modelbuild.api.notes import VERDICT_FIELD, Notes, RepairNote, Verdict
from modelbuild.base.stamps import OUTPUT_FOLDER
from modelbuild.plan.base_plan import BasePlan, CollectNode
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.run.results import Results
from modelbuild.store.blobs import tree_digest, tree_size

REPORT_VERSION = 1
_NO_CHECK = Verdict("unchecked", reason="no plugin checks it")
NOT_BUILT = Verdict("unchecked", reason="it was not built")

Shown = Callable[[Path | str], str]


@dataclass(frozen=True)
class Report:
    """`<name>.report.json`. It holds no time, and no path of this machine."""

    label: str
    #: None for a rule's target.
    backend: str | None
    verdict: Verdict
    notes: Notes = field(default_factory=Notes)
    #: The digest of each of the user's files, and of each output of a rule, that it rests on.
    sources: Mapping[str, str] = field(default_factory=dict)
    tools: Mapping[str, str] = field(default_factory=dict)

    def to_json(self, artifacts: Mapping[str, Tree] | None = None) -> dict[str, Any]:
        """`artifacts` are by their endings. A target that failed has none."""
        own = {"version": REPORT_VERSION, "label": self.label, "backend": self.backend}
        own |= said(self.verdict, self.notes)
        data = {**own, **self.notes.records, **own, "sources": self.sources, "tools": self.tools}
        if artifacts:
            data["artifacts"] = [
                {"suffix" if ending[:1] == "." else "path": ending[1:]}
                | {"bytes": tree_size(tree), "sha256": tree_digest(tree)}
                for ending, tree in artifacts.items()
            ]
        return data


def listed_artifacts(report: Mapping[str, Any]) -> dict[str, str]:
    """The digests in a report that was written earlier, by ending."""
    return {
        f".{each['suffix']}" if "suffix" in each else f"/{each['path']}".rstrip("/"): each["sha256"]
        for each in report["artifacts"]
    }


def json_bytes(report: Mapping[str, Any]) -> bytes:
    return (json.dumps(report, indent=2) + "\n").encode()


def said(verdict: Verdict, notes: Notes) -> dict[str, Any]:
    """The fields that a report and a target's object in `--json` have in common."""
    data = notes.to_json()
    return {VERDICT_FIELD: verdict.to_json()} | {key: data[key] for key in ("repairs", "warnings", "remarks")}


def gather(plan: BasePlan, settled: Results) -> Report:
    results = {node: settled.by_node[node] for node in plan.own_nodes if node in settled.by_node}
    shown = plan.workspace.shown
    records, warnings = dict(plan.records), list(plan.warnings)
    remarks: list[str] = []
    repairs: list[RepairNote] = []
    tools: dict[str, str] = {}
    for node, result in results.items():
        notes = result.notes
        tools.update(settled.manifests[node].tools if node in settled.manifests else {})
        warnings += [with_real_paths(text, node, shown) for text in notes.warnings]
        remarks += [with_real_paths(text, node, shown) for text in notes.remarks]
        repairs += [RepairNote(r.name, with_real_paths(r.message, node, shown)) for r in notes.repairs]
        for key, value in notes.records.items():
            merge = isinstance(value, dict) and isinstance(records.get(key), dict)
            records[key] = {**records[key], **value} if merge else value
    recorded = records.pop(VERDICT_FIELD, None)
    if isinstance(recorded, dict) and "status" in recorded:
        verdict = Verdict.from_json(recorded)
    else:
        finished = all(node in results and not results[node].outcome.error for node in plan.own_nodes)
        verdict = _NO_CHECK if finished else NOT_BUILT
    merged = Notes([*dict.fromkeys(warnings)], [*dict.fromkeys(remarks)], [*dict.fromkeys(repairs)], records)
    backend = plan.backend.name if isinstance(plan, TargetPlan) else None
    return Report(
        plan.label, backend, verdict, merged, dict(_sources(plan, settled)), dict(sorted(tools.items()))
    )


def _sources(plan: BasePlan, settled: Results) -> Iterator[tuple[str, str]]:
    for source in plan.sources:
        if not isinstance(source, CollectNode):
            if source.tree:
                yield plan.workspace.shown(source.named or source.root), tree_digest(source.tree)
        elif source in settled.by_node:
            name = f"{OUTPUT_FOLDER}/{source.stage.path}" if source.stage.path else source.stage.label
            yield name, tree_digest(settled.content(StageOutput(source)))


def with_real_paths(text: str, node: StageNode, shown: Shown) -> str:
    """A stage knows its inputs by name only; this puts the user's paths in their place."""

    def path(match: re.Match[str]) -> str:
        source = node.inputs.get(match[1])
        if source is None:
            return match[2].lstrip("/") or match[1]
        if isinstance(source, StageOutput):
            return f"the output of {source.stage.name}" + match[2].replace("/", ": ", 1)
        return shown(f"{source.root}{match[2]}")

    return re.sub(r"<input ([^<>]+)>(/?)", path, text) if "<input " in text else text


def error_for(error: BuildError, node: StageNode, shown: Shown) -> BuildError:
    """A copy of a stage's error, to be given one target's place and log."""
    message, hint = (with_real_paths(text or "", node, shown) for text in (error.message, error.hint))
    return type(error)(message, hint=hint or None, code=error.code, key=error.key)
