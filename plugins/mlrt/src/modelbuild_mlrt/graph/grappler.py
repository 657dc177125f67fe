"""TensorFlow's graph optimizer, run once at build time so that loading need not run it."""

from __future__ import annotations

from modelbuild_mlrt.graph.entries import read_graph
from modelbuild_mlrt.tf_internals import CPU, ConfigProto, run_grappler
from modelbuild_tf.toolkit import SHAPES, Graph, GraphReader, GraphWriter, Node, infer_shapes, simplify

# An op that passes its input on, and that Grappler cannot fold through.
_BARRIER = "GuaranteeConst"
_FUSED = "_Fused"


def fold_constants(graph: Graph) -> Graph:
    return _run(graph, ["constfold", "shape"], device="")


def optimize(graph: Graph, *, fuse: bool) -> Graph:
    """With `fuse`, a convolution or a matrix product takes in its bias and its activation."""
    passes = ["constfold", "shape", "common_subgraph_elimination", "arithmetic", "dependency"]
    # Grappler makes the CPU's fused kernels only of nodes that are placed there.
    return _run(graph, [*passes, "remap"], CPU) if fuse else _run(graph, passes, device="")


def _run(graph: Graph, optimizers: list[str], device: str) -> Graph:
    _keep_weights_narrow(graph)
    # Grappler keeps the names, and the meaning, of only the nodes that are fetched.
    results = [Node.make("result", "Identity", [value], T=value.dtype) for value in graph.results]
    end = Node.make("effects", "NoOp", after=graph.effects)
    writer = GraphWriter()
    writer.add(kept := [*graph.arguments, *results, end])
    functions = writer.graph_def.library.function
    for node_def in (*writer.graph_def.node, *(inner for each in functions for inner in each.node_def)):
        node_def.device = device
        # It would leave these on nodes whose shapes it changes.
        node_def.attr.pop(SHAPES, None)

    optimized = run_grappler(writer.graph_def, [writer.names[node] for node in kept], _config(optimizers))
    feeds, fetches = ([writer.names[node] for node in nodes] for nodes in (graph.arguments, results))
    result = read_graph(GraphReader(optimized), feeds, fetches, [writer.names[end]])
    for node in result.walk():
        if node.op == _BARRIER:
            node.forward(*node.inputs)
    _name_fused_kernels(result, graph)
    for new, old in zip(result.arguments, graph.arguments, strict=True):
        new.attrs = old.attrs
    simplify(result)
    infer_shapes(result)
    return result


def _name_fused_kernels(optimized: Graph, original: Graph) -> None:
    """Grappler names each after its last op, but errors should name the layer, which is what can fail."""
    by_name = {node.name: node for node in original.walk()}
    for fused in [node for node in optimized.walk() if node.op.startswith(_FUSED)]:
        # Back through the activation and the bias.
        layer = by_name.get(fused.name)
        for _ in fused.attrs["fused_ops"].list.s if "fused_ops" in fused.attrs else ():
            layer = layer.inputs[0].node if layer and layer.inputs else None
        if layer and layer.op == fused.op.removeprefix(_FUSED):
            fused.name = layer.name


def _config(optimizers: list[str]) -> ConfigProto:
    config = ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.extend(optimizers)
    options.min_graph_nodes = -1
    # Without a limit the result cannot depend on the machine's speed.
    options.meta_optimizer_timeout_ms = -1
    return config


def _keep_weights_narrow(graph: Graph) -> None:
    """Keep a cast that widens a constant, so that quantized weights stay small until they are loaded."""
    for cast in [node for node in graph.walk() if node.op == "Cast" and node.output.dtype.is_floating]:
        (stored,) = cast.inputs
        is_weight = stored.node.op == "Const" and stored.node.attrs["value"].ByteSize() > 64
        if is_weight and stored.dtype.size < min(4, cast.output.dtype.size):
            cast.inputs = [Node.make(f"{cast.name}/stored", _BARRIER, [stored], T=stored.dtype).output]
