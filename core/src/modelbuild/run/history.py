"""Each target's last manifests, kept only to say why a stage runs again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from modelbuild.load.workspace import Workspace
from modelbuild.plan.base_plan import BasePlan, CollectNode
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.run.manifest import Manifest, differences
from modelbuild.run.results import Results
from modelbuild.store.database import Database
from modelbuild.tracker import Snapshot

FIRST_BUILD = "the target has not been built here"
_NAMED_FILES = 3
_FAILED = "failed"


class History:
    def __init__(self, database: Database, workspace: Workspace) -> None:
        self._database = database
        self._workspace = workspace

    def remember(self, plan: BasePlan, results: Results) -> None:
        """Store its stages' manifests. A stage that did not get to a result keeps its last one."""
        before = self._database.get("history", self._key(plan)) or {}
        now: dict[str, Any] = {}
        for node, slot in _slots(plan).items():
            result, last = results.by_node.get(node), before.get(slot)
            if result and not result.outcome.error:
                now[slot] = {"manifest": results.manifests[node].to_json(), "files": self._files(node)}
            else:
                now[slot] = last if _has_manifest(last) or not result else _FAILED
        if now != before and any(now.values()):
            self._database.put("history", self._key(plan), now)

    def causes(
        self, plan: BasePlan, node: StageNode, manifest: Manifest, changed_reads: Sequence[str]
    ) -> list[str]:
        """Why this stage's last result does not serve. `manifest` may lack inputs not yet made."""
        stages = self._database.get("history", self._key(plan))
        if not stages:
            return [FIRST_BUILD]
        slot = _slots(plan).get(node)
        if not _has_manifest(last := stages.get(slot)):
            state = "failed last time" if last else "was not reached last time"
            return [f"{node.stage.name} {state if slot in stages else 'is new to this target'}"]
        earlier = Manifest.from_json(last["manifest"])
        causes = list(differences(earlier, manifest))
        files = self._files(node)
        for name, digest in manifest.inputs.items():
            if digest != earlier.inputs.get(name):
                source = node.inputs[name]
                if isinstance(source, StageOutput):
                    causes.append(f"the output of {source.stage.name} changed")
                else:
                    causes += _changed_files(last["files"].get(name, {}), files[name])
        return causes or list(changed_reads[:_NAMED_FILES])

    def knows(self, plan: BasePlan, node: StageNode) -> bool:
        stages = self._database.get("history", self._key(plan)) or {}
        return _has_manifest(stages.get(_slots(plan).get(node)))

    def _key(self, plan: BasePlan) -> str:
        return f"{self._workspace.root}{plan.label}"

    def _files(self, node: StageNode) -> dict[str, Any]:
        return {
            name: {
                self._workspace.shown(source.files[path]): blob[0]
                for path, blob in (source.tree or {}).items()
            }
            for name, source in node.inputs.items()
            if isinstance(source, Snapshot)
        }


def _has_manifest(entry: object) -> bool:
    return isinstance(entry, dict)


def _slots(plan: BasePlan) -> dict[StageNode, str]:
    """A name for each stage that is the same from build to build."""
    seen: Counter[str] = Counter()
    slots = {}
    for node in (each for each in plan.own_nodes if not isinstance(each, CollectNode)):
        seen[node.stage.name] += 1
        slots[node] = f"{node.stage.name} {seen[node.stage.name]}"
    return slots


def _changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changes = [
        f"{path} {'was removed' if path not in now else 'is new' if path not in before else 'changed'}"
        for path in {**now, **before}
        if before.get(path) != now.get(path)
    ]
    more = len(changes) - _NAMED_FILES
    return changes[:_NAMED_FILES] + [f"{more} more files changed"] * (more > 0)
