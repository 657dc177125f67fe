"""Packs a node as a job that another process, on any machine, can run."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from modelbuild.api.errors import BuildError
from modelbuild.api.execution import Job, Tree
from modelbuild.api.options import File, PythonFile
from modelbuild.plan.graph import StageNode
from modelbuild.plugins.code import InstalledCode
from modelbuild.plugins.distributions import ABSENT
from modelbuild.plugins.registry import Registry
from modelbuild.run.flags import Flags
from modelbuild.run.manifest import Manifest, Manifests
from modelbuild.store.blobs import nested
from modelbuild.tracker import Snapshot
from modelbuild.workers.executor import CODE_PREFIX

if TYPE_CHECKING:
    from modelbuild.workers.stage_process import Specification


class JobMaker:
    def __init__(self, registry: Registry, code: InstalledCode, manifests: Manifests, flags: Flags) -> None:
        self._registry = registry
        self._code = code
        self._manifests = manifests
        self._flags = flags

    def snapshots(self, node: StageNode) -> list[Snapshot]:
        scripts = self._registry.scripts
        return [*node.snapshots, *(scripts[name].snapshot for name in node.modules & scripts.keys())]

    def code_is_current(self, node: StageNode) -> bool:
        return self._code.is_current(self._manifests.installed_code(node))

    def make(
        self,
        node: StageNode,
        manifest: Manifest,
        inputs: Mapping[str, Tree],
        asked: Collection[str],
        *,
        dump_ir: bool,
    ) -> Job:
        """`asked` names the variables that a user's Python is known to read."""
        inputs = dict(inputs)
        for name, (outer, path) in node.nested.items():
            inputs[outer] = {**inputs[outer], **nested(inputs.pop(name), path)}
        python = [name for name, file in node.files.values() if isinstance(file, PythonFile)]
        offered = os.environ if python and self._flags.is_local else _values(asked)
        scripts = self._manifests.scripts(node)
        spec: Specification = {
            "stage": _pickled(node),
            "plugin": self._registry.owner(type(node.stage).__module__),
            "given_inputs": [
                name for name in inputs if name not in {held for held, _ in node.files.values()}
            ],
            "scripts": {f"plugin {name}": self._registry.scripts[name].relative for name in scripts},
            "absent_tools": [
                t for t in node.stage.tools if isinstance(t, str) and manifest.tools[t] == ABSENT
            ],
            "preload": tuple(node.stage.preload),
            "environment": manifest.environment,
            "variables": _values(node.variables),
            "plugin_modules": [*manifest.code, *manifest.scripts],
            "user_python": python,
            "user_imports": sorted(node.user_imports - sys.stdlib_module_names),
            "offered_variables": dict(offered),
            "disabled_repairs": node.disabled_repairs,
            "dump_ir": dump_ir and node.stage.dumps_ir,
            "timeout": self._flags.stage_timeout,
        }
        versions = {
            **manifest.tools,
            **{CODE_PREFIX + name: digest for name, digest in manifest.code.items()},
        }
        all_inputs = {**inputs, **{f"plugin {name}": tree for name, tree in scripts.items()}}
        return Job(node.stage.name, all_inputs, versions, spec)


def _values(names: Collection[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _pickled(node: StageNode) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> bytes | None:
            # Files travel as references to inputs, which the stage's process binds to its snapshots.
            return pickle.dumps(node.files[value]) if isinstance(value, File | PythonFile) else None

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(node.stage)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        message = f"{node.stage.name} cannot be sent to a worker: {error}"
        raise BuildError(
            message, hint="define stages at the top level of a module", code="plugin_fault"
        ) from None
    return buffer.getvalue()
