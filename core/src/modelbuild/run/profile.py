"""`--profile`: a Chrome trace of the stages that ran, and the critical path through them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelbuild.base.terminal import paint, say
from modelbuild.plan.graph import StageNode
from modelbuild.run.results import StageResult

#: How every trace that we write begins.
TRACE_MARKER = '{"displayTimeUnit": "ms", "traceEvents": ['


def write_profile(path: Path, settled: Mapping[StageNode, StageResult], began: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"displayTimeUnit": "ms", "traceEvents": _events(settled, began)}))
    chain = [node for node in critical_path(settled) if settled[node].seconds]
    say(
        f"critical path: {sum(settled[node].seconds for node in chain):.2f} s"
        + ("" if chain else " (nothing ran)")
    )
    for node in chain:
        say(paint(f"  {settled[node].seconds:7.2f} s  {node.stage.name} {' '.join(node.labels[:1])}"))


def critical_path(settled: Mapping[StageNode, StageResult]) -> list[StageNode]:
    """The chain of dependencies that took longest. `settled` has each node after its dependencies."""
    total: dict[StageNode, float] = {}
    for node, done in settled.items():
        total[node] = done.seconds + max((total[before] for before in node.dependencies), default=0.0)
    chain: list[StageNode] = []
    candidates = list(total)
    while candidates:
        chain.append(max(candidates, key=total.__getitem__))
        candidates = chain[-1].dependencies
    return chain[::-1]


def _events(settled: Mapping[StageNode, StageResult], began: float) -> list[dict[str, Any]]:
    ran = {done.key: (node, done) for node, done in settled.items() if done.start}
    lane_ends: list[float] = []
    events = []
    for node, done in sorted(ran.values(), key=lambda pair: pair[1].start):
        lane = next((index for index, end in enumerate(lane_ends) if end <= done.start), len(lane_ends))
        lane_ends[lane : lane + 1] = [done.start + done.seconds]
        span = {"ts": round((done.start - began) * 1e6), "dur": round(done.seconds * 1e6)}
        details = {"targets": node.labels, "status": done.status}
        events.append(
            {
                "name": node.stage.name,
                "cat": "stage",
                "ph": "X",
                "pid": 1,
                "tid": lane,
                **span,
                "args": details,
            }
        )
    return events
