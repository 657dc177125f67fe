"""The stage graph as a tree, as DOT and as Mermaid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from modelbuild.base.terminal import paint
from modelbuild.plan.base_plan import BasePlan, CollectNode
from modelbuild.plan.graph import StageNode, StageOutput
from modelbuild.run.report import Shown
from modelbuild.tracker import Snapshot

Vertex = BasePlan | StageNode | Snapshot


def _inputs(vertex: Vertex) -> list[Vertex]:
    if isinstance(vertex, BasePlan):
        used = {dependency for node in vertex.nodes for dependency in node.dependencies}
        published = [edge.node for edge in vertex.published]
        return list(dict.fromkeys([*published, *(node for node in vertex.nodes if node not in used)]))
    sources = vertex.inputs.values() if isinstance(vertex, StageNode) else ()
    found = (source.node if isinstance(source, StageOutput) else source for source in sources)
    return list(dict.fromkeys(each.plan if isinstance(each, CollectNode) else each for each in found))


def _kind(vertex: Vertex, shapes: dict[type, str]) -> str:
    return next(shape for kind, shape in shapes.items() if isinstance(vertex, kind))


def _title(vertex: Vertex, shown: Shown) -> str:
    if isinstance(vertex, Snapshot):
        return shown(vertex.named or vertex.root)
    return vertex.label if isinstance(vertex, BasePlan) else vertex.stage.name


def _tree(plans: Sequence[BasePlan], shown: Shown) -> str:
    drawn: set[Vertex] = set()
    lines = []
    pending: list[tuple[Vertex, str, str]] = [(plan, "", "") for plan in reversed(plans)]
    while pending:
        vertex, branch, indent = pending.pop()
        inputs = [] if vertex in drawn else _inputs(vertex)
        again = " (as above)" * (vertex in drawn and isinstance(vertex, StageNode))
        lines.append(branch + paint(_title(vertex, shown)) + again)
        drawn.add(vertex)
        for place, below in enumerate(reversed(inputs)):
            pending.append(
                (below, indent + ("├── " if place else "└── "), indent + ("│   " if place else "    "))
            )
    return "\n".join(lines)


def _numbered(plans: Sequence[BasePlan]) -> dict[Vertex, str]:
    names: dict[Vertex, str] = {}
    pending: list[Vertex] = list(plans)
    for vertex in pending:
        if vertex not in names:
            names[vertex] = f"n{len(names)}"
            pending += _inputs(vertex)
    return names


def _arrows(names: dict[Vertex, str], arrow: str) -> Iterator[str]:
    return (f"  {names[below]} {arrow} {name}" for vertex, name in names.items() for below in _inputs(vertex))


def _dot(plans: Sequence[BasePlan], shown: Shown) -> str:
    shapes: dict[type, str] = {BasePlan: "doubleoctagon", StageNode: "box", Snapshot: "note"}
    names = _numbered(plans)
    lines = ["digraph build {", "  rankdir=LR"]
    for vertex, name in names.items():
        text = (
            re.sub(r'["\\]', r"\\\g<0>", paint(_title(vertex, shown)))
            .replace("&", "&amp;")
            .replace("\n", " ")
        )
        lines.append(f'  {name} [label="{text}", shape={_kind(vertex, shapes)}]')
    return "\n".join([*lines, *_arrows(names, "->"), "}"])


def _mermaid(plans: Sequence[BasePlan], shown: Shown) -> str:
    shapes: dict[type, str] = {BasePlan: '(["{}"])', StageNode: '["{}"]', Snapshot: '[/"{}"/]'}
    names = _numbered(plans)
    lines = ["flowchart LR"]
    for vertex, name in names.items():
        text = re.sub(r"[^\w ./:-]", lambda match: f"#{ord(match[0])};", _title(vertex, shown))
        lines.append(f"  {name}{_kind(vertex, shapes).format(text)}")
    return "\n".join([*lines, *_arrows(names, "-->")])


STYLES: dict[str, Callable[[Sequence[BasePlan], Shown], str]] = {
    "text": _tree,
    "dot": _dot,
    "mermaid": _mermaid,
}
