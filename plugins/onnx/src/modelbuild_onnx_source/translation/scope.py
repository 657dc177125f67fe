"""What a fusion sees of the graph that is being translated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import onnx_ir as ir


class Scope(Protocol):
    """The nodes that have been translated so far."""

    @property
    def values(self) -> Mapping[ir.Value, Any]: ...

    @property
    def integers(self) -> bool:
        """Whether every op is to be quantized to integers."""

    def apply(self, node: ir.Node, inputs: Sequence[Any]) -> tuple[Any, ...]: ...


def made_by(port: ir.Value | None, *ops: str) -> ir.Node | None:
    """The node that gives this tensor, if it is one of these ops of ONNX's own."""
    node = port and port.producer()
    return node if node and not node.domain and node.op_type in ops else None
