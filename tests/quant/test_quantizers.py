"""Which quantizer a target gets, with the backends and quantizers of another plugin."""

import json

import keras
import pytest

from modelbuild.testing import Workspace

PLUGIN = """
from dataclasses import dataclass

from modelbuild import Backend, Exporter, Pass, Stage, hookimpl, option
from modelbuild_quant import QUANTIZERS, Quantizer


@dataclass(frozen=True)
class Pack(Exporter):
    name = "acme.pack"
    consumes, produces = "tflite.model", "acme.model"
    runtime: int = option(1, "Not the `runtime` of TFLite.")

    def run(self, context):
        context.copy_input()


@dataclass(frozen=True)
class Lower(Exporter):
    name = "acme.lower"
    consumes, produces = "tf.model", "tflite.model"

    def run(self, context):
        import tensorflow as tf
        from modelbuild_formats import Interface

        content = tf.lite.TFLiteConverter.from_saved_model(str(context.input)).convert()
        (context.output / "model.tflite").write_bytes(content)
        Interface.read(context.input).write(context.output)


@dataclass(frozen=True)
class Halve(Stage):
    name = "acme.halve"
    consumes = produces = "acme.model"

    def run(self, context):
        context.copy_input()


@dataclass(frozen=True)
class Late(Pass):
    name = "acme.late"
    consumes = produces = "tf.model"
    after_quantization = True


@hookimpl
def modelbuild_backends():
    return [Backend("pack", [Pack]), Backend("lower", [Lower])]


@hookimpl
def modelbuild_passes():
    return [Late]


@hookimpl
def modelbuild_extensions(point):
    halves = Quantizer("acme.model", ["float16"], lambda plan, settings: plan.then(Halve()))
    return [halves] if point == QUANTIZERS else []
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("quantizers"))
    workspace.write("acme.py", PLUGIN)
    keras.Sequential([keras.Input((64,), name="x"), keras.layers.Dense(64)]).save(workspace.root / "m.keras")
    return workspace


def build(workspace, **keys):
    target = {"source": "m.keras", "check": False, **keys}
    workspace.write(
        "BUILD.yaml", json.dumps({"workspace": {"plugins": ["acme.py"]}, "targets": {"foo": target}})
    )
    return workspace.build("//:foo")


@pytest.mark.parametrize(
    ("keys", "quantizer"),
    [
        ({"backend": "pack", "quantization": "float16"}, "acme.halve"),
        ({"backend": "pack", "quantization": "weight_int8", "options": {"runtime": 3}}, "quant.apply"),
        ({"backend": "lower", "quantization": "float16"}, "quant.apply"),
    ],
)
def test_a_target_gets_the_quantizer_of_its_last_format_that_has_the_mode(workspace, keys, quantizer):
    result = build(workspace, **keys)
    assert result.exit_code == 0, result.stderr
    names = [stage["name"] for stage in result.json["stages"]]
    assert [name for name in names if name.startswith(("quant.", "acme.halve"))] == [quantizer]


def test_a_pass_that_would_precede_the_quantizer_against_its_wish_is_refused(workspace):
    result = build(workspace, backend="pack", quantization="dynamic", passes=["acme.late"])
    assert (result.exit_code, result.ran) == (2, [])
    assert "acme.late must run after quantization" in result.stderr
