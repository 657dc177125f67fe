"""Small models for these tests: SavedModels from functions, and flatbuffers from lists of ops."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from modelbuild_tflite.toolkit import flatbuffer, schema


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def trace(function, **shapes):
    """A signature whose float inputs have these names and shapes."""
    import tensorflow as tf

    specs = {name: tf.TensorSpec(shape, name=name) for name, shape in shapes.items()}
    return tf.function(function, autograph=False).get_concrete_function(**specs)


def save(workspace, name, signatures, variables=(), **options):
    import tensorflow as tf

    module = tf.Module()
    module.state = list(variables)
    path = workspace.root / name
    tf.saved_model.save(module, path, signatures, tf.saved_model.SaveOptions(**options))
    return path


def artifact(build, name):
    return next(path for path in build.outputs(f":{name}") if path.suffix == ".tflite")


def runner(build, name, signature=None):
    return Interpreter(str(artifact(build, name))).get_signature_runner(signature)


def repairs(build, name):
    return [repair["name"] for repair in build.report(f":{name}")["repairs"]]


def verdict(build, name):
    target = build.target(f":{name}")
    assert target["error"] is None, target["error"]
    return target["check"]["status"]


class Graph:
    """Builds a flatbuffer of one subgraph, with no signature."""

    def __init__(self):
        self.subgraph = schema.SubGraphT([], [], [], [])
        self.model = schema.ModelT(3, [], [self.subgraph], buffers=[schema.BufferT()], metadata=[])

    def tensor(self, name, shape=(), dtype="float32", scale=None, zero_point=0):
        kind = getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT([size or 1 for size in shape], kind, name=name.encode(), hasRank=True)
        if None in shape:
            tensor.shapeSignature = [size or -1 for size in shape]
        if scale:
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
        self.subgraph.tensors.append(tensor)
        return len(self.subgraph.tensors) - 1

    def input(self, *description, **quantization):
        self.subgraph.inputs.append(self.tensor(*description, **quantization))
        return self.subgraph.inputs[-1]

    def constant(self, name, value, **quantization):
        index = self.tensor(name, value.shape, value.dtype.name, **quantization)
        self.subgraph.tensors[index].buffer = flatbuffer.add_buffer(self.model, value)
        return index

    def op(self, name, inputs, output, options=None, version=1):
        self.subgraph.operators.append(
            flatbuffer.new_op(self.model, name, version, inputs, [output], options)
        )
        return output

    def content(self, *outputs):
        self.subgraph.outputs = list(outputs)
        return flatbuffer.to_bytes(self.model)


def dense(weights, batch=1, version=1):
    """y = x @ weights.T"""
    graph = Graph()
    inputs = [graph.input("x", (batch, weights.shape[1])), graph.constant("weights", weights), -1]
    y = graph.tensor("y", (batch, len(weights)))
    return graph.content(graph.op("FULLY_CONNECTED", inputs, y, schema.FullyConnectedOptionsT(), version))


def quantized_relu():
    """An int8 input in steps of 0.5 around -3, and an output in steps of 0.25 from -128."""
    graph = Graph()
    x = graph.input("x", (1, 4), "int8", scale=0.5, zero_point=-3)
    return graph.content(graph.op("RELU", [x], graph.tensor("y", (1, 4), "int8", 0.25, -128), version=2))
