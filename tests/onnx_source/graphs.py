"""Small ONNX models, written in ONNX's text syntax."""

import re

import numpy as np
import onnx

#: `w<8,4,3,3>` stands for random weights of that shape, `i<0,-1>` for those int64s, and `f<0.5>` for floats.
#: `f(0.5)` and `i(2)` are scalars.
_LITERAL = re.compile(r"\b([wif])[<(]([-+\d.,e ]*)[>)]")


def model(inputs, nodes, *, opset=20, outputs=None, functions=""):
    """By default, the outputs are the tensors whose names start with `y`."""
    generator, constants = np.random.default_rng(0), []

    def constant(match):
        kind, numbers = match[1], [each for each in match[2].split(",") if each]
        if kind == "w":
            array = generator.normal(0, 0.5, list(map(int, numbers))).astype(np.float32)
        else:
            array = np.array(numbers, np.int64 if kind == "i" else np.float32)
            array = array.reshape(()) if match[0].endswith(")") else array
        constants.append(onnx.numpy_helper.from_array(array, f"constant{len(constants)}"))
        return constants[-1].name

    outputs = outputs or ", ".join(dict.fromkeys(re.findall(r"\by\w*(?=[\w, ]* = )", nodes)))
    header = f'<ir_version: 10, opset_import: ["": {opset}, "acme": 1]>'
    body = _LITERAL.sub(constant, nodes)
    parsed = onnx.parser.parse_model(f"{header} main ({inputs}) => ({outputs}) {{ {body} }} {functions}")
    parsed.graph.initializer.extend(constants)
    return parsed


def write(workspace, name, *arguments, **keys):
    return workspace.write(name, model(*arguments, **keys).SerializeToString())
