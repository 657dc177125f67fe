"""Everything that a stage's result depends on. Its digest is the key; its differences explain a rebuild."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from modelbuild.api.execution import Tree
from modelbuild.base.stamps import value_digest
from modelbuild.plan.graph import StageNode
from modelbuild.plan.requirements import requirements_of
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.registry import Registry
from modelbuild.plugins.tools import tool_name
from modelbuild.store.blobs import data_digest, tree_digest
from modelbuild.tracker import Tracker


@dataclass(frozen=True)
class Manifest:
    stage: str
    stage_class: str
    #: By top-level module, the digests of installed code and of the workspace's plugins.
    code: dict[str, str]
    scripts: dict[str, str]
    tools: dict[str, str]
    environment: dict[str, str]
    options: dict[str, Any]
    #: Those that are switched off, each with False.
    repairs: dict[str, bool]
    inputs: dict[str, str]
    #: Digests of the user's variables that its fields name.
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return data_digest(self.to_json())

    def to_json(self) -> dict[str, Any]:
        return {name.removeprefix("stage_"): value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Manifest:
        return cls(*data.values())


class Manifests:
    def __init__(self, tracker: Tracker, code: InstalledCode, registry: Registry) -> None:
        self._tracker = tracker
        self._code = code
        self._registry = registry

    def of(self, node: StageNode, inputs: Mapping[str, Tree]) -> Manifest:
        tools = map(tool_name, ("python", *node.stage.tools, *node.tools, *requirements_of(node.stage)))
        return Manifest(
            stage=node.stage.name,
            stage_class=type(node.stage).__qualname__,
            code=self.installed_code(node),
            scripts={name: tree_digest(tree) for name, tree in self.scripts(node).items()},
            tools={tool: self._code.tools.version(tool) for tool in tools},
            environment=self.environment(node),
            options=node.options,
            repairs=dict.fromkeys(node.disabled_repairs, False),
            inputs={name: tree_digest(tree) for name, tree in inputs.items()},
            variables={name: value_digest(self._tracker.variable(name)) for name in node.variables},
        )

    def environment(self, node: StageNode) -> dict[str, str]:
        declared = sorted(node.stage.environment.items())
        values = {name: self._tracker.variable(name) if value is None else value for name, value in declared}
        return {name: value for name, value in values.items() if value is not None}

    def scripts(self, node: StageNode) -> dict[str, Tree]:
        """The workspace plugins that take part, by module."""
        scripts = self._registry.scripts
        return {
            name: self._tracker.tree(scripts[name].snapshot) for name in sorted(node.modules & scripts.keys())
        }

    def installed_code(self, node: StageNode) -> dict[str, str]:
        scripts = self._registry.scripts
        imported = (scripts[name].outside_imports for name in node.modules & scripts.keys())
        return self._code.digests(node.modules.union(*imported) - scripts.keys())


def differences(old: Manifest, new: Manifest) -> Iterator[str]:
    """What changed, apart from inputs: the history names those by their files."""
    for name, before, after in _changed(old.options, new.options):
        yield f"option {name} changed from {_shown(before)} to {_shown(after)}"
    for name, _, after in _changed(old.repairs, new.repairs):
        yield f"repair {name} was switched {'on' if after is None else 'off'}"
    for name, before, after in _changed(old.tools, new.tools):
        added_or_dropped = f"the tool {name} was {'added' if before is None else 'dropped'}"
        yield f"{name} changed from {before} to {after}" if before and after else added_or_dropped
    for name, before, after in _changed(old.environment, new.environment):
        yield f"${name} changed from {_shown(before)} to {_shown(after)}"
    for name, _, _ in _changed(old.variables, new.variables):
        yield f"${name} changed"
    for name, _, _ in (*_changed(old.scripts, new.scripts), *_changed(old.code, new.code)):
        yield f"the code of {name} changed"


def _changed(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    for name in {**new, **old}:
        before, after = old.get(name), new.get(name)
        if json.dumps(before) == json.dumps(after):
            continue
        both_mappings = isinstance(before, dict) and isinstance(after, dict)
        inner = list(_changed(before or {}, after or {}, f"{prefix}{name}.")) if both_mappings else []
        yield from inner or [(prefix + name, before, after)]


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        parts = [
            f"{name}: {_shown(item)}" for name, item in value.items() if name != "<type>" and item is not None
        ]
        text = "{" + ", ".join(parts) + "}"
    else:
        text = value if isinstance(value, str) and value else json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."
