"""Signatures as functions, which TensorFlow compiles to HLO and XLA turns into StableHLO."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from modelbuild import BuildError, Context
from modelbuild_formats import Repairs, Signature, Tensor
from modelbuild_tf.toolkit import FrozenModel, Graph, GraphReader, GraphWriter, Node, Value, placeholder
from modelbuild_xla import hlo, modules, tensorflow_api
from modelbuild_xla.cleanup import flatten
from modelbuild_xla.errors import reporting_xla_errors
from modelbuild_xla.jaxlib_api import Module, Operation, print_hlo
from modelbuild_xla.lowering.batch_functions import call_batch_functions
from modelbuild_xla.lowering.dumps import Dumps
from modelbuild_xla.lowering.failures import check_growing_lists, compile_error, describe
from modelbuild_xla.lowering.large_weights import embed_weights, lift_weights, spec_of
from modelbuild_xla.lowering.narrow_weights import keep_weights_narrow
from modelbuild_xla.repairs.dropped_diagnostics import DroppedDiagnostics
from modelbuild_xla.shapes import at_batch


@dataclass(frozen=True)
class Function:
    """It takes `plain` inputs, `weights`, inputs that are `resources`, and the `variables` that it uses."""

    name: str
    signature: Signature
    plain: list[Tensor]
    resources: list[Tensor]
    weights: list[Node]
    variables: Mapping[str, NDArray[Any]]
    #: How errors describe each node, by its name.
    nodes: Mapping[str, str]
    dumps: Dumps

    def compile(self, batch: int = 1, context: Any = None) -> Module:
        """A module whose parameters are the inputs, in the signature's order, and then the variables."""
        inputs = [tf.TensorSpec(at_batch(tensor, batch), tensor.dtype) for tensor in self.plain]
        inputs += map(spec_of, self.weights)
        values = [tf.zeros(at_batch(tensor, batch), tensor.dtype) for tensor in self.resources]
        variables = [tf.Variable(value) for value in (*values, *self.variables.values())]
        try:
            proto = tensorflow_api.compile_to_hlo(self.name, inputs, variables)
        except ValueError as error:
            raise compile_error(str(error), self.nodes, self.signature.name, batch) from error
        self.dumps.write(f"batch-{batch}.hlo.txt", lambda: print_hlo(proto, large_constants=False))
        with reporting_xla_errors(f"`{self.signature.name}` has no StableHLO form"):
            module = hlo.to_module(proto, context)
            flatten(module)

        main = modules.main_of(module)
        if len(main.arguments) != len(inputs) + len(variables):
            # TensorFlow has put the saved value in the variable's place, which is right for one call only.
            raise BuildError(
                f"a shape in `{self.signature.name}` depends on the value of a variable",
                hint="keep that size out of the model's state, or use `backend: mlrt`",
                code="not_constant",
            )
        with modules.editing(module):
            embed_weights(main, self.weights, len(self.plain))
            if self.resources:
                order = [[*self.plain, *self.resources].index(tensor) for tensor in self.signature.inputs]
                _reorder_arguments(main, [*order, *range(len(order), len(main.arguments))])
        return module


def register_signatures(model: FrozenModel, context: Context) -> list[Function]:
    """One function for each signature that is no alias."""
    signatures = [each for each in model.interface.signatures if each.name not in model.interface.aliases]
    graphs = [_read_signature(model, signature) for signature in signatures]
    Repairs(context).apply(DroppedDiagnostics(), [graph for graph, _ in graphs])
    writer, functions = GraphWriter(), []
    for signature, (graph, variables) in zip(signatures, graphs, strict=True):
        check_growing_lists(graph, context)
        call_batch_functions(graph)
        keep_weights_narrow(graph)
        plain, resources = _split_inputs(model, signature)
        weights = lift_weights(graph)
        graph.arguments[len(plain) : len(plain)] = weights.values()
        name = writer.add_function(graph, signature.name)
        nodes = {node.name: describe(node) for node in graph.walk()}
        dumps = Dumps(context.dump_dir, name)
        functions.append(Function(name, signature, plain, resources, list(weights), variables, nodes, dumps))
    tensorflow_api.add_functions(writer.graph_def.library.function)
    definitions = {each.signature.name: each for each in writer.graph_def.library.function}
    for function in functions:
        as_mlir = partial(tensorflow_api.function_to_mlir, definitions[function.name])
        function.dumps.write("tensorflow.mlir", as_mlir)
    return functions


def _split_inputs(model: FrozenModel, signature: Signature) -> tuple[list[Tensor], list[Tensor]]:
    """Those that the graph takes as values, and those that it takes as handles."""
    handles = model.signatures[signature.name].handles
    plain = [tensor for tensor in signature.inputs if tensor.name not in handles]
    return plain, [tensor for tensor in signature.inputs if tensor.name in handles]


def _read_signature(model: FrozenModel, signature: Signature) -> tuple[Graph, dict[str, NDArray[Any]]]:
    """Its graph, and the saved values of the variables that are its last arguments."""
    frozen, (plain, resources) = model.signatures[signature.name], _split_inputs(model, signature)
    inputs = {frozen.feeds[each.name]: placeholder(each.name, tf.as_dtype(each.dtype)) for each in plain}
    inputs |= {frozen.handles[each.name]: placeholder(each.name, tf.resource) for each in resources}
    handles = {variable.node: placeholder(variable.name, tf.resource) for variable in model.variables}

    feeds = {tensor: node.output for tensor, node in (inputs | handles).items()}
    for each in resources:
        handle, dtype = feeds[frozen.handles[each.name]], tf.as_dtype(each.dtype)
        feeds[frozen.feeds[each.name]] = Node.make(each.name, "ReadVariableOp", [handle], dtype=dtype).output
    reader = GraphReader(model.graph_def, model.locations)
    graph = reader.read(feeds, frozen.fetches.values(), frozen.targets)
    _drop_filling(graph, [feeds[frozen.feeds[each.name]] for each in resources])
    reached = set(graph.nodes())
    used = [variable for variable in model.variables if handles[variable.node] in reached]
    graph.arguments = [*inputs.values(), *(handles[variable.node] for variable in used)]
    return graph, {variable.name: variable.value for variable in used}


def _drop_filling(graph: Graph, values: list[Value]) -> None:
    """A `tf.model` fills each resource from its feed. Here it arrives filled, and that is no write."""
    for node in graph.nodes():
        for value in values:
            if node.op == "AssignVariableOp" and node.inputs == [*value.node.inputs, value]:
                node.forward()
                node.after.append(value.node)


def _reorder_arguments(main: Operation, order: list[int]) -> None:
    block, attributes = main.entry_block, modules.argument_attributes(main)
    for old in [block.arguments[position] for position in order]:
        old.replace_all_uses_with(block.add_argument(old.type, old.location))
    for _ in order:
        block.erase_argument(0)
    modules.update_type(main)
    modules.set_port_attributes(
        main, [attributes[position] for position in order], modules.result_attributes(main)
    )
