"""Read, edit, write and run a `tf.model`. This imports TensorFlow, so import it inside `run`.

A pass that edits nodes:

    def drop_checks(program: Program) -> None:
        for node in program.nodes():
            if node.op == "CheckNumerics":
                node.forward(*node.inputs)

    save(freeze(context.input, drop_checks), context.output)

A converter, whose stage inherits `modelbuild_tf.Needs`:

    specs = {"x": tf.TensorSpec([None, 4])}
    model = from_function(lambda x: {"y": x @ weights}, specs, self, Repairs(context))
    save(model, context.output)
"""

from modelbuild_tf.errors import cause
from modelbuild_tf.expansions import EXPANSIONS
from modelbuild_tf.expansions.tables import table_as_array
from modelbuild_tf.frozen.loading import Draft, freeze, load, register_ops
from modelbuild_tf.frozen.making import from_function, from_saved_model
from modelbuild_tf.frozen.model import FrozenModel, FrozenSignature, Variable
from modelbuild_tf.frozen.saving import save
from modelbuild_tf.graph import Graph, Node, Value, constant, placeholder, with_inputs
from modelbuild_tf.graph.nodes import SHAPES
from modelbuild_tf.graph.ops import (
    BRANCHES,
    CALLS,
    IFS,
    LOOPS,
    TABLES,
    VARIABLE_READS,
    is_ordered,
    through_identities,
)
from modelbuild_tf.graph.reading import GraphReader, split_tensor_name
from modelbuild_tf.graph.sessions import evaluate, evaluate_with_shapes
from modelbuild_tf.graph.splicing import (
    Expansion,
    NotApplicable,
    expand,
    only_for,
    sizes,
    splice,
    splice_all,
    static,
)
from modelbuild_tf.graph.tracing import trace_nodes
from modelbuild_tf.graph.writing import GraphWriter, Names
from modelbuild_tf.lowering.inlining import inline_call
from modelbuild_tf.lowering.shapes import infer_shapes
from modelbuild_tf.lowering.simplification import simplify
from modelbuild_tf.mlir import generic_form, run_pipeline
from modelbuild_tf.program import Program
from modelbuild_tf.sources.graph_def import parse_graph_def

__all__ = [  # noqa: RUF022
    # Whole models.
    "Draft", "FrozenModel", "FrozenSignature", "Variable",
    "freeze", "from_function", "from_saved_model", "load", "register_ops", "save",
    # Graphs, as linked nodes.
    "Program", "Graph", "Node", "Value", "SHAPES",
    "constant", "placeholder", "through_identities", "trace_nodes", "with_inputs",
    # Kinds of op.
    "BRANCHES", "CALLS", "IFS", "LOOPS", "TABLES", "VARIABLE_READS", "is_ordered",
    # Analyses and rewrites.
    "evaluate", "evaluate_with_shapes", "infer_shapes", "inline_call", "simplify",
    # One op, written with others.
    "EXPANSIONS", "Expansion", "NotApplicable",
    "expand", "only_for", "sizes", "splice", "splice_all", "static", "table_as_array",
    # To and from GraphDefs and MLIR.
    "GraphReader", "GraphWriter", "Names", "parse_graph_def", "split_tensor_name",
    "generic_form", "run_pipeline",
    # TensorFlow's errors.
    "cause",
]  # fmt: skip
