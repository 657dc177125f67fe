"""A stranger's sources and backends meet the built-in ones through routes."""

import json
from pathlib import Path

import numpy as np
import pytest

from modelbuild.testing import Workspace

STABLEHLO = """
func.func @main(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = stablehlo.tanh %x : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
"""
# The stock converter drops this activation.
RELU_OF_PRODUCT = """
node { name: "a" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 4 } dim { size: 4 } } } } }
node { name: "b" op: "Tanh" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "product" op: "MatMul" input: ["a", "b"] attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "Relu" input: "product" attr { key: "T" value { type: DT_FLOAT } } }
"""
BUILT_IN = ("tflite", "xla", "mlrt")
SOURCES = {
    "matrix": "dense.matrix",
    "graph": {"path": "graph.pbtxt", "outputs": ["y"]},
    "stablehlo": "tanh.mlir",
    "flatbuffer": ":matrix_tflite",
    "keras": ":keras",
}
OPTIONS = {"runtime": "v7", "min_runtime": "any", "flex_ops": 2}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("outside"))
    workspace.write("outside_plugin.py", Path(__file__).with_name("outside_plugin.py").read_text())
    workspace.write("dense.matrix", json.dumps(np.random.default_rng(0).normal(size=(64, 32)).tolist()))
    workspace.write("graph.pbtxt", RELU_OF_PRODUCT)
    workspace.write("tanh.mlir", STABLEHLO)
    matrix = {"source": "dense.matrix"}
    targets = {
        **{f"matrix_{backend}": {**matrix, "backend": backend} for backend in BUILT_IN},
        **{f"npu_{name}": {"source": source, "backend": "npu"} for name, source in SOURCES.items()},
        "keras": {**matrix, "backend": "keras"},
        "quantized": {**matrix, "backend": "npu", "quantization": "dynamic", "options": OPTIONS},
        "stock": {**matrix, "backend": "stock", "quantization": "float16"},
    }
    workspace.targets(targets, workspace={"plugins": ["outside_plugin.py"]})
    return workspace


@pytest.fixture(scope="module")
def build(workspace):
    return workspace.build("//...", "-k")


def verdict(build, name):
    target = build.target(f":{name}")
    assert target["error"] is None, target["error"]
    return target["check"]["status"]


@pytest.mark.parametrize("backend", BUILT_IN)
def test_a_new_source_with_one_converter_builds_on_every_backend(build, backend):
    assert verdict(build, f"matrix_{backend}") == "passed"


@pytest.mark.parametrize("source", SOURCES)
def test_a_backend_that_takes_a_flatbuffer_builds_from_every_source(build, source):
    assert verdict(build, f"npu_{source}") == "passed"
    assert build.outputs(f":npu_{source}")[0].read_bytes()[4:8] == b"TFL3"


def test_it_gets_the_tflite_repairs(build):
    assert [repair["name"] for repair in build.report(":npu_graph")["repairs"]] == ["dropped_activation"]


def test_it_takes_quantization_and_keeps_its_own_options(build):
    assert verdict(build, "quantized") == "passed"
    assert build.report(":quantized")["npu"] == {**OPTIONS, "mode": "dynamic"}


def test_a_target_that_passes_two_formats_gets_one_quantizer(build):
    assert verdict(build, "stock") == "passed"
    stages = [stage["name"] for stage in build.json["stages"] if "//:stock" in stage["targets"]]
    assert [name for name in stages if name.startswith("quant.")] == ["quant.apply"]


def test_other_importers_do_not_change_how_a_file_is_inspected(workspace):
    done = workspace.command("inspect", "tanh.mlir", "--json")
    assert json.loads(done.stdout)["ops"] == {"tanh": 1}
