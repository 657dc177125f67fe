"""Keras 3's `model.export` leaves augmentation layers switched on, so each call flips and rotates at random.

A graph has no layers, but its nodes' names start with their layer's.

Before: x -> random_flip/... -> random_rotation/... -> Conv2D
After:  x -> Conv2D
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from modelbuild import BuildError
from modelbuild_formats import Repair, listed
from modelbuild_tf.graph import Graph, Node, Value, with_inputs
from modelbuild_tf.graph.ops import has_effect, is_random
from modelbuild_tf.lowering.shapes import infer_shapes
from modelbuild_tf.lowering.simplification import simplify
from modelbuild_tf.program import Program

#: A node's name, up to the end of the default name of one of Keras's augmentation layers.
_DEFAULT_NAME = re.compile(
    r"(.*?/)?(rand_augment|aug_mix|cut_mix|mix_up|random_(brightness|color_[a-z]+|contrast|crop|elastic_transform"
    r"|erasing|flip|gaussian_blur|grayscale|height|hue|invert|perspective|posterization|rotation|saturation"
    r"|sharpness|shear|translation|width|zoom))(_\d+)*/"
)
_LEARNED = re.compile(r"Conv|MatMul|Einsum")


@dataclass(frozen=True)
class _Layer:
    graph: Graph
    #: What its nodes' names start with.
    scope: str

    @property
    def name(self) -> str:
        return self.scope.split("/")[-2]

    def nodes(self) -> set[Node]:
        return {node for node in self.graph.nodes() if node.name.startswith(self.scope)}


class Augmentation(Repair[Program, _Layer]):
    name = "augmentation"

    def find(self, program: Program) -> list[_Layer]:
        return [_Layer(graph, scope) for graph in program.graphs for scope in _scopes(graph)]

    def rewrite(self, program: Program, layers: Sequence[_Layer]) -> str:
        for graph in program.graphs:
            infer_shapes(graph)
        if stuck := [layer.name for layer in layers if not _bypass(layer)]:
            raise BuildError(
                f"the export left the augmentation {listed(stuck)} switched on, and it cannot be removed: "
                "at inference it would do more than pass its input on",
                hint="name the `.keras` file as the source, or export with "
                "`keras.export.ExportArchive` a function that calls `model(x, training=False)`",
                code="augmentation",
                key="source",
            )
        for graph in program.graphs:
            simplify(graph)
        for generator in program.state.keys() - set(program.nodes()):
            del program.state[generator]
        return f"removed {listed(layer.name for layer in layers)}, which the export left switched on"


def _scopes(graph: Graph) -> list[str]:
    draws = [node for node in graph.nodes() if _draws(node)]
    scopes = [found[0] for node in draws if (found := _DEFAULT_NAME.match(node.name))]
    # A Keras 3 layer of any name advances its seed directly under that name.
    for node in graph.nodes() if draws else ():
        if node.op == "AssignVariableOp" and "seed_generator_state" in node.inputs[0].node.name:
            scope = node.name.rpartition("/")[0] + "/"
            if scope.count("/") > 1 and ("augment" in scope.lower() or _varies_images(_Layer(graph, scope))):
                scopes.append(scope)
    distinct = dict.fromkeys(scopes)
    return [scope for scope in distinct if not any(map(scope.startswith, distinct.keys() - {scope}))]


def _draws(node: Node) -> bool:
    return is_random(node) or any(is_random(inner) for body in node.graphs for inner in body.walk())


def _varies_images(layer: _Layer) -> bool:
    """Whether it draws a few numbers for each image, before any weights. Dropout and noise draw many."""
    nodes = layer.nodes()
    shapes = [node.output.shape for node in nodes if is_random(node)]
    is_per_image = all(shape.rank is not None and (shape[1:].num_elements() or 3) <= 2 for shape in shapes)
    has_images = any(value.shape.rank == 4 for node in nodes for value in node.inputs)
    return (
        is_per_image
        and has_images
        and not any(_LEARNED.search(node.op) for node in with_inputs(nodes) if node not in nodes)
    )


def _bypass(layer: _Layer) -> bool:
    """Returns False unless the layer has one input and one output, of one shape."""
    inside, graph = layer.nodes(), layer.graph
    varying = set(graph.arguments)
    for node in graph.nodes():
        if any(value.node in varying for value in node.inputs):
            varying.add(node)
    entering = {value for node in inside for value in node.inputs if value.node in varying - inside}
    used = [*graph.results, *(value for node in graph.nodes() if node not in inside for value in node.inputs)]
    leaving = {value for value in used if value.node in inside and value.node in varying}
    if len(entering) != 1 or len(leaving) != 1:
        return False
    (image,), (result,) = entering, leaving
    is_resizing = re.match(r"random_(crop|height|width)", layer.name)
    if not image.shape.is_compatible_with(result.shape) or (
        is_resizing and not _has_same_size(image, result)
    ):
        return False
    for node in filter(has_effect, inside):
        node.forward()
    if image.dtype != result.dtype:
        image = Node.make(f"{layer.name}/Cast", "Cast", [image], SrcT=image.dtype, DstT=result.dtype).output
    graph.replace({result: image})
    return True


def _has_same_size(image: Value, result: Value) -> bool:
    return bool(image.shape[1:].is_fully_defined() and result.shape[1:].is_fully_defined())
