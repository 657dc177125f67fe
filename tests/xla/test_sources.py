"""StableHLO and HLO files as sources."""

import flatbuffers
import numpy as np
import pytest

from modelbuild import BuildError
from modelbuild.testing import Workspace
from modelbuild_tf import InputSpec
from modelbuild_xla import jaxlib_api, modules
from modelbuild_xla.runtime import LoadedStableHlo
from modelbuild_xla.source.reading import read_source
from modelbuild_xla.source.recognition import recognise
from modelbuild_xla.source.settings import Ports

# As JAX exports a function with a symbolic batch.
SCALE = """
module @jit_scale attributes {jax.uses_shape_polymorphism = true} {
  func.func public @main(%x: tensor<?x2xf32>, %by: tensor<f32>)
      -> (tensor<?x2xf32> {jax.result_info = "result['scaled']"},
          tensor<f32> {jax.result_info = "result['half']"}) {
    %batch = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x2xf32>) -> tensor<i32>
    %out:2 = call @_wrapped_jax_export_main(%batch, %x, %by)
        : (tensor<i32>, tensor<?x2xf32>, tensor<f32>) -> (tensor<?x2xf32>, tensor<f32>)
    return %out#0, %out#1 : tensor<?x2xf32>, tensor<f32>
  }
  func.func private @_wrapped_jax_export_main(
      %batch: tensor<i32> {jax.global_constant = "b"},
      %x: tensor<?x2xf32> loc("x"), %by: tensor<f32> loc("by")
  ) -> (tensor<?x2xf32>, tensor<f32>) {
    %rows = stablehlo.reshape %batch : (tensor<i32>) -> tensor<1xi32>
    %columns = stablehlo.constant dense<2> : tensor<1xi32>
    %shape = stablehlo.concatenate %rows, %columns, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %wide = stablehlo.dynamic_broadcast_in_dim %by, %shape, dims = []
        : (tensor<f32>, tensor<2xi32>) -> tensor<?x2xf32>
    %scaled = stablehlo.multiply %x, %wide : tensor<?x2xf32> loc("/home/someone/model.py":3:4)
    %two = stablehlo.constant dense<2.0> : tensor<f32>
    %half = stablehlo.divide %by, %two : tensor<f32>
    return %scaled, %half : tensor<?x2xf32>, tensor<f32>
  }
}
"""

SHARDED = """
module {
  sdy.mesh @mesh = <["d"=2]>
  func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"d"}]>}) -> tensor<4xf32> {
    %negated = stablehlo.negate %x : tensor<4xf32>
    %kept = sdy.sharding_constraint %negated <@mesh, [{"d"}]> : tensor<4xf32>
    return %kept : tensor<4xf32>
  }
}
"""

CUSTOM_CALL = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.custom_call @acme_kernel(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
"""

# As JAX exports a function for a TPU and a CPU.
PLATFORMS = """
func.func @main(%index: tensor<i32> {jax.global_constant = "_platform_index"}, %x: tensor<2xf32> loc("x"))
    -> tensor<2xf32> {
  %y = "stablehlo.case"(%index) ({
    %special = stablehlo.custom_call @tpu_kernel(%x) : (tensor<2xf32>) -> tensor<2xf32>
    stablehlo.return %special : tensor<2xf32>
  }, {
    %plain = stablehlo.negate %x : tensor<2xf32>
    stablehlo.return %plain : tensor<2xf32>
  }) : (tensor<i32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
"""

HLO = """HloModule negate

ENTRY main {
  x = f32[2] parameter(0)
  ROOT y = f32[2] negate(x)
}
"""


def portable(text):
    return jaxlib_api.to_portable(modules.parse(text), "1.9.0")


def jax_export(artifact, platforms=("cpu",)):
    """The flatbuffer of `jax.export.Exported.serialize`, with only its platforms and its module."""
    builder = flatbuffers.Builder()
    module = builder.CreateByteVector(artifact)
    names = [builder.CreateString(name) for name in platforms]
    builder.StartVector(4, len(names), 4)
    for name in reversed(names):
        builder.PrependUOffsetTRelative(name)
    listed = builder.EndVector()
    builder.StartObject(18)
    builder.PrependUOffsetTRelativeSlot(9, listed, 0)
    builder.PrependUOffsetTRelativeSlot(13, module, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


def written(folder, content):
    path = folder / "model"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def call(model, **inputs):
    outputs = LoadedStableHlo(model).call("serving_default", {k: np.float32(v) for k, v in inputs.items()})
    return {name: value.tolist() for name, value in outputs.items()}


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: modules.with_locations(modules.parse(text)),
        lambda text: jaxlib_api.bytecode(modules.parse(text)),
        portable,
        lambda text: jax_export(portable(text)),
    ],
    ids=["text", "utf-16", "generic", "bytecode", "portable", "jax"],
)
def test_every_form_of_stablehlo_keeps_its_names(tmp_path, encode):
    path = written(tmp_path, encode(SCALE))
    assert recognise(path) == "stablehlo"
    assert call(read_source(path, Ports()), x=[[1, 2]], by=3) == {"scaled": [[3, 6]], "half": 1.5}


@pytest.mark.parametrize("encode", [str.encode, jaxlib_api.parse_hlo], ids=["text", "proto"])
def test_hlo_is_a_source_too(tmp_path, encode):
    path = written(tmp_path, encode(HLO))
    assert recognise(path) == "hlo"
    assert call(read_source(path, Ports()), x=[1, -2]) == {"output_0": [-1, 2]}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder",
        'func.func @main(%x: tensor<f32> {mhlo.sharding = ""}) { "tf.NoOp"() : () -> () }',
    ],
)
def test_other_files_are_left_to_other_importers(tmp_path, content):
    assert recognise(written(tmp_path, content)) is None


def test_inputs_can_be_bound_and_outputs_chosen(tmp_path):
    ports = Ports({"x": InputSpec(value=[[1, 2], [3, 4]])}, ("half", "scaled"))
    model = read_source(written(tmp_path, SCALE), ports)
    (signature,) = model.interface.signatures
    assert [tensor.name for tensor in signature.inputs] == ["by"]
    assert [(tensor.name, tensor.shape) for tensor in signature.outputs] == [("half", ()), ("scaled", (2, 2))]
    assert call(model, by=2) == {"half": 1, "scaled": [[2, 4], [6, 8]]}


@pytest.mark.parametrize(
    ("content", "ports", "message"),
    [
        (SCALE, Ports({"y": InputSpec()}), "has no input `y`"),
        (SCALE, Ports(outputs=("scale",)), "has no output `scale`"),
        (SCALE, Ports({"x": InputSpec((1, 3))}), r"has the shape \[\?, 2\] in the module"),
        (SCALE, Ports({"x": InputSpec(dtype="int32")}), "is float32 in the module"),
        (SCALE, Ports({"by": InputSpec(value="many")}), "cannot take this value"),
        (SCALE.replace("@main", "@predict"), Ports(), "no `main` function"),
        (SCALE.replace("%x, %wide", "%x, %wde"), Ports(), r"model:\d+:\d+: use of undeclared"),
        (portable(SCALE)[:200], Ports(), "cannot be read as StableHLO"),
        (HLO.replace("negate(x)", "negate(z)"), Ports(), "cannot be read as HLO"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(tmp_path, content, ports, message):
    with pytest.raises(BuildError, match=message):
        read_source(written(tmp_path, content), ports)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("sources"))
    workspace.write("scale.mlir", SCALE)
    workspace.write("sharded.mlir", SHARDED)
    workspace.write("custom.mlir", CUSTOM_CALL)
    workspace.write("platforms.mlir", PLATFORMS)
    workspace.write("platforms.jax", jax_export(portable(PLATFORMS), ("tpu", "cpu")))
    workspace.write("elided.txt", HLO.replace("parameter(0)", "constant({...})"))
    targets = {
        "pinned": {"source": "scale.mlir"},
        "shaped": {"source": {"path": "scale.mlir", "inputs": {"by": {}, "x": {"shape": [3, 2]}}}},
        "dynamic": {"source": "scale.mlir", "options": {"dynamic_batch": True, "stablehlo_text": True}},
        "lite": {"source": "scale.mlir", "backend": "tflite"},
        "sharded": {"source": "sharded.mlir"},
        "sharded_lite": {"source": "sharded.mlir", "backend": "tflite"},
        "listed": {"source": "platforms.jax", "backend": "tflite"},
        "unlisted": {"source": "platforms.mlir", "backend": "tflite"},
        "custom": {"source": "custom.mlir"},
        "elided": {"source": "elided.txt", "check": False},
    }
    workspace.targets(targets, defaults={"backend": "xla"})
    return workspace.build("//...", "--keep-going")


def text_of(built, name, suffix=".hlo.txt"):
    return next(path for path in built.outputs(f"//:{name}") if path.name.endswith(suffix)).read_text()


@pytest.mark.parametrize("name", ["pinned", "shaped", "dynamic", "lite", "sharded", "sharded_lite"])
def test_the_artifact_agrees_with_its_source(built, name):
    target = built.target(f"//:{name}")
    assert target["error"] is None
    assert target["check"]["status"] == "passed"


def test_shapes_are_refined_from_the_target(built):
    assert [repair["name"] for repair in built.report("//:pinned")["repairs"]] == ["static_batch"]
    assert "// XlaOutputShape (f32[1,2], f32[])" in text_of(built, "pinned")
    assert "// XlaInputShape f32[]\n// XlaInputShape f32[3,2]\n" in text_of(built, "shaped")
    assert '@main(%arg0: tensor<?x2xf32> loc("x")' in text_of(built, "dynamic", ".stablehlo.mlir")


def test_the_exporters_paths_are_left_behind(built):
    assert not any(b"/home/someone" in path.read_bytes() for path in built.outputs("//:dynamic"))


def test_shardy_annotations_reach_hlo(built):
    assert "sharding={devices=[2]<=[2]}" in text_of(built, "sharded")


def test_a_custom_call_that_this_machine_lacks_is_unchecked(built):
    check = built.target("//:custom")["check"]
    assert check["status"] == "unchecked"
    assert "acme_kernel" in check["reason"]


def test_another_backend_takes_the_cpus_part_of_an_export_or_asks_which_that_is(built):
    assert built.target("//:listed")["check"]["status"] == "passed"
    assert "inputs: {_platform_index: {value: N}}" in built.target("//:unlisted")["error"]["hint"]


def test_text_without_its_constants_is_refused(built):
    assert built.target("//:elided")["error"]["code"] == "elided_constants"
