"""What the rewrites need to know about kinds of op."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from modelbuild_tf.graph.nodes import Node, Value, op_def

CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
LOOPS = {"While", "StatelessWhile"}
IFS = {"If", "StatelessIf"}
BRANCHES = {*IFS, "Case", "StatelessCase"}
V1_CONTROL_FLOW = {"Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "_SwitchN"}

REFERENCE_VARIABLES = {"Variable", "VariableV2"}
VARIABLES = {"VarHandleOp", *REFERENCE_VARIABLES}
TABLES = {"HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"}
VARIABLE_READS = {
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VariableShape",
    "VarIsInitializedOp",
}

#: The names of ops that change a variable or a table.
WRITES = re.compile(
    r"Assign|Resource(?!Gather)|Scatter(?!Nd$)|(Sparse)?Apply|CountUpTo|LookupTable(Insert|Remove)"
)

_RANDOM = re.compile(
    r"Random(?!GetKeyCounter|GetAlg)|Multinomial|TruncatedNormal|CandidateSampler|^SampleDist"
)
_FILE_WRITES = re.compile(
    r"WriteFile|Save(V2|Slices|Dataset.*)?|MergeV2Checkpoints|CreateSummary.*|.*ToTFRecord"
)
_HARMLESS = {*VARIABLES, *TABLES, *VARIABLE_READS, "LookupTableFindV2", "LookupTableSizeV2", "XlaCallModule"}


def is_random(node: Node) -> bool:
    return bool(_RANDOM.search(node.op))


def writes_files(op: str, attrs: Mapping[str, Any]) -> bool:
    if op == "PrintV2":
        return "output_stream" in attrs and attrs["output_stream"].s.startswith(b"file://")
    return bool(_FILE_WRITES.fullmatch(op))


def has_effect(node: Node) -> bool:
    """Whether a node matters even when nothing uses its outputs."""
    if node.bodies:
        return any(has_effect(inner) for body in node.graphs for inner in body.nodes())
    return op_def(node.op).is_stateful and node.op not in _HARMLESS and not is_random(node)


def is_ordered(node: Node) -> bool:
    """Whether it matters when a node runs: it has an effect, or reads what an effect may change."""
    if node.bodies:
        return any(is_ordered(inner) for body in node.graphs for inner in body.nodes())
    return node.op in VARIABLE_READS or node.op.startswith("LookupTable") or has_effect(node)


def operands(node: Node) -> list[Value] | None:
    """The inputs that become the arguments of each of a node's functions, if that is how it works."""
    if node.op in BRANCHES:
        return node.inputs[1:]
    return node.inputs if node.op in {*CALLS, *LOOPS, "BatchFunction"} else None


def through_identities(value: Value) -> Value:
    while value.node.op in ("Identity", "IdentityN"):
        value = value.node.inputs[value.port]
    return value
