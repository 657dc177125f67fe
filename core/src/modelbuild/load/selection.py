"""From patterns and `--tags` to labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from modelbuild.api.errors import BuildError, did_you_mean
from modelbuild.load.labels import Label, Pattern, parse_pattern
from modelbuild.load.workspace import Workspace

#: Stands for the targets of a package that could not be read.
EVERY_TARGET = "all"


@dataclass
class Selection:
    #: In order, each with the error that kept it from loading, if any.
    labels: dict[Label, BuildError | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def select(
    workspace: Workspace, patterns: Sequence[str], tags: Sequence[str] = (), *, manual: bool = False
) -> Selection:
    """Apply the patterns from left to right. With `manual`, wildcards also match manual targets."""
    selection = Selection()
    for pattern in [parse_pattern(text, workspace.current_package) for text in patterns]:
        if pattern.negative:
            selection.labels = {k: v for k, v in selection.labels.items() if not _matches(pattern, k)}
        else:
            selection.labels.update(_expand(workspace, pattern, manual))
    if tags:
        _filter_by_tags(workspace, selection, tags)
    if not selection.labels:
        selection.warnings.append("no target matches; wildcards leave out targets tagged `manual`")
    return selection


def _matches(pattern: Pattern, label: Label) -> bool:
    below = pattern.recursive and f"{label.package}/".startswith(f"{pattern.package}/".lstrip("/"))
    return (below or label.package == pattern.package) and pattern.name in (None, label.name)


def _expand(workspace: Workspace, pattern: Pattern, manual: bool) -> dict[Label, BuildError | None]:
    packages = list(workspace.packages_below(pattern.package)) if pattern.recursive else []
    found: dict[Label, BuildError | None] = {}
    for package in packages or [pattern.package]:
        try:
            outline = workspace.outline(package)
            if pattern.name:
                names = [pattern.name]
                if pattern.name not in outline:
                    workspace.target(Label(package, pattern.name))  # Raises, with the nearest name.
            else:
                names = [name for name, (tags, _) in outline.items() if manual or "manual" not in tags]
            found.update((Label(package, name), None) for name in names)
        except BuildError as error:
            found[Label(package, pattern.name or EVERY_TARGET)] = error
    return found


def _filter_by_tags(workspace: Workspace, selection: Selection, tags: Sequence[str]) -> None:
    wanted = {tag for tag in tags if not tag.startswith("-")}
    unwanted = {tag[1:] for tag in tags if tag.startswith("-")}
    tags_of = {
        label: set(workspace.outline(label.package)[label.name][0])
        for label, error in selection.labels.items()
        if not error
    }
    known = set().union(*tags_of.values())
    for tag in sorted(wanted - known):
        selection.warnings.append(f"no selected target has the tag `{tag}`; {did_you_mean(tag, known)}")
    for label, own in tags_of.items():
        if own & unwanted or (wanted and not own & wanted):
            del selection.labels[label]
