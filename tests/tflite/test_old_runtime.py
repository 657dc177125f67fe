"""`min_runtime: "2.14"`, judged by the real tflite-runtime 2.14."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_quantizer import recipe

from modelbuild.testing import Workspace
from tflite.models import artifact, normal, repairs, save, trace, verdict

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="tflite-runtime ends at Python 3.11")

CALL = """
import sys
import numpy as np
from tflite_runtime.interpreter import Interpreter, OpResolverType
model, inputs, outputs, kernels = sys.argv[1:]
interpreter = Interpreter(model, experimental_op_resolver_type=OpResolverType[kernels])
np.savez(outputs, **interpreter.get_signature_runner()(**np.load(inputs)))
"""
UNEVEN = normal(64, 32) * np.geomspace(0.05, 5, 32, dtype=np.float32)


def dense(x):
    return {"y": tf.tensordot(x, UNEVEN, 1) + normal(32)}


def many_axes(x):
    part = x[:, :1, :, :1, :]
    return {
        "flipped": tf.reverse(x, [1, 2]),
        "scaled": x * part,
        "centred": tf.expand_dims(x, -1) - [1, 2],
    }


def late_kernels(x):
    return {
        "gelu": 0.5 * x * (1 + tf.math.erf(x / 2**0.5)),
        "ratio": x / (x * x + 1),
        "shares": tf.nn.softmax(x),
    }


# Each target's function, shape and quantization.
TARGETS = {
    "recipe": (dense, [1, 3, 64], {"recipe": "dynamic_wi8_afp32.json"}),
    "sequence": (dense, [1, 3, 64], {"mode": "int16x8", "calibration": "sequence.npz"}),
    "float": (many_axes, [None, 3, 2, 3, 4], "none"),
    "int8": (late_kernels, [1, 2, 2, 3, 4], {"mode": "int8", "calibration": "int8.npz"}),
    "int16": (late_kernels, [1, 2, 2, 3, 4], {"mode": "int16x8", "calibration": "int16.npz"}),
}


def sized(shape):
    return [size or 2 for size in shape]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("old"))
    for name in ("dynamic_wi8_afp32", "weight_only_wi4_afp32"):
        workspace.write(f"{name}.json", json.dumps(getattr(recipe, name)()))
    targets = {}
    for name, (function, shape, quantization) in TARGETS.items():
        save(workspace, name, trace(function, x=shape))
        np.savez(workspace.root / f"{name}.npz", x=normal(100, *sized(shape)))
        targets[name] = {"source": name, "quantization": quantization}
    targets["int4"] = {"source": "recipe", "quantization": {"recipe": "weight_only_wi4_afp32.json"}}
    targets["unrepaired"] = {"source": "float", "repairs": {"old_runtime": False}}
    workspace.targets(targets, defaults={"backend": "tflite", "options": {"min_runtime": "2.14"}})
    return workspace.build("//...", "-k")


@pytest.mark.parametrize("kernels", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
@pytest.mark.parametrize("name", TARGETS)
def test_what_builds_for_an_old_runtime_is_right_on_it(build, installed_apart, tmp_path, name, kernels):
    function, shape, quantization = TARGETS[name]
    assert verdict(build, name) == "passed"
    assert "old_runtime" in repairs(build, name)
    x = normal(100, *sized(shape))[0]
    np.savez(tmp_path / "in.npz", x=x)
    python = installed_apart("tflite-runtime", "tflite-runtime==2.14.0", "numpy<2")
    files = artifact(build, name), tmp_path / "in.npz", tmp_path / "out.npz"
    subprocess.run([python, "-c", CALL, *files, kernels], check=True)
    actual, tolerance = np.load(tmp_path / "out.npz"), 1e-6 if quantization == "none" else 0.06
    for output, expected in function(tf.constant(x)).items():
        allowed = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(actual[output], expected, rtol=0, atol=allowed, err_msg=output)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("int4", "DEQUANTIZE with int4 weights needs 2.18"),
        ("unrepaired", "REVERSE_V2 over several axes needs 2.15"),
    ],
)
def test_what_cannot_be_rewritten_names_its_first_runtime(build, name, cause):
    error = build.target(f":{name}")["error"]
    assert error["code"] == "runtime_too_old" and cause in error["message"]
