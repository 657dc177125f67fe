"""Each target's last manifests, kept only to say why a stage runs again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from modelbuild.load.workspace import Workspace
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.plan.target_plan import TargetPlan
from modelbuild.run.manifest import Manifest, differences
from modelbuild.store.database import Database
from modelbuild.tracker import Snapshot

FIRST_BUILD = "the target has not been built here"
_NAMED_FILES = 3


class History:
    def __init__(self, database: Database, workspace: Workspace) -> None:
        self._database = database
        self._workspace = workspace

    def remember(self, plan: TargetPlan, manifests: Mapping[StageNode, Manifest]) -> None:
        """Store these stages' manifests. A stage that did not get to a result keeps its last one."""
        before = self._database.get("history", self._key(plan)) or {}
        now = {
            slot: {"manifest": manifests[node].to_json(), "files": self._files(node)}
            if node in manifests
            else before.get(slot)
            for node, slot in _slots(plan).items()
        }
        if now != before and any(now.values()):
            self._database.put("history", self._key(plan), now)

    def causes(self, plan: TargetPlan, node: StageNode, manifest: Manifest) -> list[str]:
        """Why this stage's last result does not serve. `manifest` may lack inputs not yet made."""
        stages = self._database.get("history", self._key(plan))
        if not stages:
            return [FIRST_BUILD]
        slot = _slots(plan).get(node)
        if not (last := stages.get(slot)):
            state = "did not finish last time" if slot in stages else "is new to this target"
            return [f"{node.stage.name} {state}"]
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
        return causes

    def knows(self, plan: TargetPlan, node: StageNode) -> bool:
        return bool((self._database.get("history", self._key(plan)) or {}).get(_slots(plan).get(node)))

    def _key(self, plan: TargetPlan) -> str:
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


def _slots(plan: TargetPlan) -> dict[StageNode, str]:
    """A name for each stage that is the same from build to build."""
    seen: Counter[str] = Counter()
    slots = {}
    for node in plan.own_nodes:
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
