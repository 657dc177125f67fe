"""A model as one GraphDef, with nothing left to load."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from modelbuild_formats import Interface
from modelbuild_tf.graph.sessions import all_nodes, pruned

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from tensorflow.compat.v1 import GraphDef


@dataclass(frozen=True)
class FrozenSignature:
    """Where one signature enters and leaves the graph. Tensors are written `node:index`."""

    #: Each input's Placeholder, by the interface's name and in its order. No other signature uses it.
    feeds: Mapping[str, str]
    #: Each output's tensor, likewise. Every one is an Identity that waits for `targets`.
    fetches: Mapping[str, str]
    #: Nodes that a call runs for their effects, such as writes to variables.
    targets: tuple[str, ...] = ()
    #: For an input that the source receives as a resource: the handle of a variable, which is no part
    #: of the state, and which each call first assigns from the feed.
    handles: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Variable:
    """A variable that calls write."""

    #: Its name in `Interface.state`, and the `shared_name` of its handle.
    name: str
    #: Its VarHandleOp, in the main graph. Functions receive the handle as an argument.
    node: str
    value: NDArray[Any]


@dataclass(frozen=True)
class FrozenModel:
    """A `tf.model` in memory.

    Read-only variables are Const nodes, inside the loop bodies and branches that use them too.
    Calls are inlined, except of functions marked `_implements` or `_noinline`. Control flow is
    functional (While, If, Case), and each function of the library has one user. Nodes follow their
    inputs, and signatures share only nodes that have none: constants, variables and tables.

    It needs no asset files: a table's entries and a file's content are constants.
    """

    graph_def: GraphDef
    interface: Interface
    signatures: Mapping[str, FrozenSignature]
    #: In the order of `interface.state`, which is by name.
    variables: tuple[Variable, ...] = ()
    #: Nodes to run once, before any call. Each fills a table from constants.
    initializers: tuple[str, ...] = ()
    #: The file's name and the line that made a node, where the source says. Keys are `node@function`,
    #: with no function for the main graph.
    locations: Mapping[str, tuple[str, int]] = field(default_factory=dict)

    def ops(self, signature: str) -> set[str]:
        """The kinds of op that one signature uses, in its functions too."""
        return {
            node.op for node in all_nodes(pruned(self.graph_def, self.signatures[signature].fetches.values()))
        }
