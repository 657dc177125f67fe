"""`query --rdeps`: which targets a change to some files or targets reaches."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from modelbuild.base.stamps import BUILD_FILE
from modelbuild.engine import Engine
from modelbuild.load.labels import Label, is_label, parse_label
from modelbuild.plan.planner import PlannedTarget
from modelbuild.tracker import Snapshot


def affected_by(words: Iterable[str], targets: Iterable[PlannedTarget], engine: Engine) -> set[Label]:
    """`targets` has each after its dependencies. A file need not exist: it may have been deleted."""
    affected, changed = _labels_and_paths(words, engine)
    # A file that was deleted from a folder is known only by that folder.
    with_folders = changed | {str(folder) for path in changed for folder in Path(path).parents}
    for target in targets:
        read = {os.path.realpath(path) for path in _watched(target, engine)}
        around = {str(folder) for path in read for folder in Path(path).parents}
        if read & with_folders or around & changed or not affected.isdisjoint(target.dependencies):
            affected.add(target.label)
    return affected


def input_files(target: PlannedTarget, engine: Engine) -> list[str]:
    """Its own, its dependencies', and the workspace's plugins that take part."""
    plans = [target.plan] if target.plan else []
    seen = set(plans)
    for plan in plans:
        plans += set(plan.dependencies.values()) - seen
        seen.update(plan.dependencies.values())
    snapshots = [
        *(each for plan in plans for node in plan.nodes for each in node.snapshots),
        *_plugins(target, engine),
    ]
    return sorted({path for each in snapshots for name, path in each.files.items() if name[-1:] != "/"})


def _labels_and_paths(words: Iterable[str], engine: Engine) -> tuple[set[Label], set[str]]:
    workspace = engine.workspace
    labels, paths = set(), set()
    for word in words:
        if is_label(word):
            label = parse_label(word, workspace.current_package)
            if "." in label.name and workspace.definition(label) is None:
                paths.add(os.path.realpath(workspace.root / label.stem))
            else:
                labels.add(workspace.target(label).label)
        else:
            # Git names files from the root, wherever it is run.
            places = [Path(word), workspace.root / word]
            paths.update(map(os.path.realpath, [each for each in places if each.exists()][:1] or places))
    return labels, paths


def _watched(target: PlannedTarget, engine: Engine) -> list[str]:
    """Also the files that it looked for in vain. The root's BUILD.yaml names the plugins and defaults."""
    build_files = [str(engine.root / package / BUILD_FILE) for package in ("", target.label.package)]
    return [
        *build_files,
        *target.stamps,
        *(path for each in _plugins(target, engine) for path in each.stamps),
    ]


def _plugins(target: PlannedTarget, engine: Engine) -> list[Snapshot]:
    scripts = engine.registry.scripts
    used = {name for node in target.plan.nodes for name in node.modules} if target.plan else set()
    return [scripts[name].snapshot for name in used & scripts.keys()]
