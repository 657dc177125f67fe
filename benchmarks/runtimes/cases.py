"""Builds the graphs in every mode, and cuts the artifacts into models of one op each."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_quantizer import recipe

from modelbuild_tflite.toolkit import flatbuffer

WEIGHT_MODES = ("float16", "dynamic", "weight_int8", "weight_int4")
WEIGHT_RECIPES = (
    "dynamic_wi8_afp32", "dynamic_wi4_afp32", "weight_only_wi8_afp32", "weight_only_wi4_afp32",
    "dynamic_wi4b32_afp32",
)  # fmt: skip
INTEGER_RECIPES = ("static_wi8_ai8", "static_wi8_ai16")


def build(folder):
    """Yields each artifact with its samples. Not every mode suits every graph."""
    if not folder.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("graphs.py"), folder], check=True)
    for name in (*WEIGHT_RECIPES, *INTEGER_RECIPES):
        (folder / f"{name}.json").write_text(json.dumps(getattr(recipe, name)()))
    targets = {}
    for graph in sorted(path.parent.name for path in folder.glob("*/samples.npz")):
        samples = {"calibration": f"{graph}/samples.npz"}
        variants = {"float": "none"}
        if not graph.startswith("integers"):
            variants |= {mode: {"mode": mode, **samples} for mode in ("int8", "int16x8")}
            variants |= {name: {"recipe": f"{name}.json", **samples} for name in INTEGER_RECIPES}
        if graph == "layers":
            variants |= {mode: mode for mode in WEIGHT_MODES}
            variants |= {name: {"recipe": f"{name}.json"} for name in WEIGHT_RECIPES}
        for name, quantization in variants.items():
            targets[f"{graph}-{name}"] = {"source": f"{graph}/model", "quantization": quantization}
    sections = {"workspace": {}, "defaults": {"backend": "tflite", "check": False}, "targets": targets}
    (folder / "BUILD.yaml").write_text(json.dumps(sections))
    subprocess.run([sys.executable, "-m", "modelbuild", "-k", ":all"], cwd=folder)
    for artifact in sorted(folder.glob("build-out/*.tflite")):
        yield artifact, np.load(folder / artifact.stem.partition("-")[0] / "samples.npz")


def single_ops(artifact, samples):
    """Yields a model for each op, and the inputs and outputs that today's LiteRT gave that op."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        str(artifact), experimental_op_resolver_type=plain, experimental_preserve_all_tensors=True
    )
    ports = interpreter.get_signature_runner().get_input_details()
    inputs = {name: samples[name][0] for name in ports}
    interpreter.allocate_tensors()
    for name, port in ports.items():
        scale, zero_point = port["quantization"]
        values = np.round(inputs[name] / scale) + zero_point if scale else inputs[name]
        interpreter.set_tensor(port["index"], values.astype(port["dtype"]))
    interpreter.invoke()

    whole = flatbuffer.load(artifact)
    whole.signatureDefs, whole.metadata = [], []
    graph = whole.subgraphs[0]
    for op in graph.operators:
        given = [index for index in dict.fromkeys(op.inputs) if index >= 0]
        given = [index for index in given if not flatbuffer.is_constant(whole, graph.tensors[index])]
        if "int4" in map(flatbuffer.dtype_name, flatbuffer.tensors_at(graph, [*given, *op.outputs])):
            continue  # Python can neither give nor read these.
        arrays = {f"in{number}": interpreter.get_tensor(index) for number, index in enumerate(given)}
        arrays |= {f"out{number}": interpreter.get_tensor(index) for number, index in enumerate(op.outputs)}
        is_quantized = any(map(flatbuffer.is_quantized, flatbuffer.tensors_at(graph, op.inputs)))
        model = copy.copy(whole)
        model.subgraphs = [part := copy.copy(graph)]
        part.tensors = [copy.copy(tensor) for tensor in graph.tensors]
        part.operators, part.inputs, part.outputs = [copy.copy(op)], given, op.outputs
        flatbuffer.compact(model)
        yield model, {**arrays, "tolerance": 0.05 if is_quantized else 1e-4}


def describe(model):
    """The first op, by what a kernel's support can depend on."""
    graph = model.subgraphs[0]
    op = graph.operators[0]

    def operand(tensor):
        scales = tensor.quantization
        kind = "" if not flatbuffer.is_quantized(tensor) else "b" if scales.details else "q"
        kind = "c" if kind == "q" and len(scales.scale) > 1 else kind
        return f"{flatbuffer.dtype_name(tensor)}{kind}{flatbuffer.indices(tensor.shape)}".replace(" ", "")

    sides = (" ".join(map(operand, flatbuffer.tensors_at(graph, side))) for side in (op.inputs, op.outputs))
    return f"{flatbuffer.op_name(model, op)} v{flatbuffer.op_version(model, op)} {' to '.join(sides)}"
