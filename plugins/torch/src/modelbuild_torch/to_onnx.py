"""From `torch.program` to `onnx.model`, with PyTorch's exporter."""

from __future__ import annotations

import ast
import operator
import re
from collections import Counter
from collections.abc import Collection, Mapping

import onnx_ir as ir
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, TensorArgument
from torch.onnx._constants import ONNX_DEFAULT_OPSET
from torch.onnx._internal.exporter._registration import ONNXRegistry
from torch.utils import _pytree

from modelbuild import BuildError, Context
from modelbuild_formats import Interface, Repairs
from modelbuild_onnx_source.toolkit import save
from modelbuild_torch import program
from modelbuild_torch.errors import described
from modelbuild_torch.repairs.masked_rows import MaskedRows
from modelbuild_torch.repairs.missing_operator import MissingOperator
from modelbuild_torch.repairs.nearest_resize import NearestResize


def convert(context: Context) -> None:
    exported = program.load(context.input / program.FILE, "the model")
    interface = Interface.read(context.input)
    signature = interface.signature()
    repairs = Repairs(context)
    for repair in (MissingOperator(), MaskedRows(), NearestResize()):
        repairs.apply(repair, exported)
    written = _return_tensors(exported)
    model = _export(exported)

    graph = model.graph
    inputs, outputs = [each.name for each in signature.inputs], [each.name for each in signature.outputs]
    # ONNX cannot give an output an input's name, as a model that passes its state on may.
    distinct = [f"{name}/out" if name in inputs else name for name in outputs]
    results = dict(zip(distinct, graph.outputs[len(written) :], strict=True))
    state = {}
    for name, new_value in zip(written, graph.outputs, strict=False):
        if name in graph.initializers:  # Else nothing reads it.
            state[program.users_name(name)] = graph.initializers[name]
            results[f"{program.users_name(name)}/next"] = new_value
    _name_nodes(graph)
    _free_names(graph, {*inputs, *outputs, *state})
    for name, value in (*zip(inputs, graph.inputs, strict=True), *state.items()):
        value.name = name
    _set_outputs(graph, results)
    save(
        model,
        context.output,
        state=list(state),
        repairs=repairs.made,
        output_names=outputs,
        landmarks=interface.landmarks,
    )


def _return_tensors(exported: ExportedProgram) -> list[str]:
    """Make the results the new values of written buffers, and then the output tensors. Give those buffers.

    The exporter drops writes to buffers, and fails on a result that is a Python value.
    """
    specs = exported.graph_signature.output_specs
    written = [spec.target or "" for spec in specs if spec.kind == OutputKind.BUFFER_MUTATION]
    (output,) = exported.graph.find_nodes(op="output")
    kept = [
        (spec, value)
        for spec, value in zip(specs, output.args[0], strict=True)
        if spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.USER_OUTPUT)
        and isinstance(spec.arg, TensorArgument)
    ]
    for spec, _ in kept:
        spec.kind, spec.target = OutputKind.USER_OUTPUT, None
    specs[:], output.args = [spec for spec, _ in kept], (tuple(value for _, value in kept),)
    exported.graph_module.recompile()
    call = exported.module_call_graph[0].signature
    assert call
    call.out_spec = _pytree.tree_structure((0,) * len(kept))
    return written


def _spare_needless_trace(exported: ExportedProgram) -> None:
    """The exporter traces the program again to decompose it, which takes most of its time."""
    decompose = exported.run_decompositions
    # Asked for as the exporter does, so that the worker's cached one serves.
    registry = ONNXRegistry.from_torchlib(opset_version=ONNX_DEFAULT_OPSET)

    def is_final(node: torch.fx.Node) -> bool:
        is_pure = isinstance(node.target, torch._ops.OpOverload) and not node.target._schema.is_mutable
        is_known = node.target is operator.getitem or (is_pure and registry.is_registered(node.target))
        return bool(is_known) and "val" in node.meta

    def if_needed(table: object) -> ExportedProgram:
        calls = (node for node in exported.graph.nodes if node.op == "call_function")
        if exported.range_constraints or not all(map(is_final, calls)):
            return decompose(table)
        exported.graph.eliminate_dead_code()
        return exported

    exported.run_decompositions = if_needed


def _export(exported: ExportedProgram) -> ir.Model:
    _spare_needless_trace(exported)
    try:
        converted = torch.onnx.export(exported, optimize=False, verbose=False)
    except MemoryError:
        raise
    except Exception as error:
        causes: list[BaseException] = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        named = re.search(r"(?:target=torch\.ops\.|op=')(\w+\.\w+)", " ".join(map(str, causes)))
        what = f"`{named[1]}`" if named else "the model"
        raise BuildError(
            f"PyTorch cannot write {what} as ONNX: {described(causes[-1])}",
            hint="write that step with other operators, or move it out of the model",
            code="unsupported_op",
            key="source",
        ) from error
    assert converted
    return converted.model


def _name_nodes(graph: ir.Graph) -> None:
    """Like `layer1.0.conv1/Conv`, so that errors and `quantization.layers` speak of the user's modules."""
    counts: Counter[str] = Counter()
    for node in graph.all_nodes():
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module = program.users_name(scopes[-2]) if len(scopes) > 1 else ""
        name = f"{module}/{node.op_type}".lstrip("/")
        node.name = f"{name}_{counts[name]}" if counts[name] else name
        counts[name] += 1
        node.metadata_props.clear()  # It has stack traces, with paths of this machine.


def _free_names(graph: ir.Graph, wanted: Collection[str]) -> None:
    results = [value for node in graph.all_nodes() for value in node.outputs]
    for value in results:
        if value.name in graph.initializers:  # The exporter calls both `self.mean` and `x.mean()` `mean`.
            value.name = f"{value.name}/result"
    for value in (*graph.inputs, *graph.initializers.values(), *results):
        if value.name in wanted:
            value.name = f"{value.name}/inner"


def _set_outputs(graph: ir.Graph, values: Mapping[str, ir.Value]) -> None:
    """Each gets a node of its own, since one value may be returned twice, or be an input."""
    graph.outputs.clear()
    for name, value in values.items():
        output = ir.Value(name=name, type=value.type, shape=value.shape)
        graph.append(ir.Node("", "Identity", [value], outputs=[output], name=f"{name}/Identity"))
        graph.outputs.append(output)
