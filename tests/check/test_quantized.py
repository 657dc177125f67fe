"""Quantized targets on LiteRT, with a pass that damages them before or after the quantizer."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild.testing import Workspace

PLUGIN = '''
import shutil
from dataclasses import dataclass
from modelbuild import Backend, Exporter, File, Pass, hookimpl

@dataclass(frozen=True)
class Cap(Pass):
    """Turn each ReLU into a ReLU6, which only large inputs show."""
    name = "test.cap"
    consumes = produces = "tflite.model"
    really: bool = True

    def run(self, context):
        from modelbuild_tflite.toolkit import flatbuffer, read_model, schema, write_model
        model, kinds = read_model(context.input), schema.ActivationFunctionType
        for _, op in flatbuffer.operators(model):
            if self.really and getattr(op.builtinOptions, "fusedActivationFunction", None) == kinds.RELU:
                op.builtinOptions.fusedActivationFunction = kinds.RELU6
        write_model(model, context)

@dataclass(frozen=True)
class CapLater(Cap):
    name = "test.cap_later"
    after_quantization = True

@dataclass(frozen=True)
class Swap(Pass):
    name = "test.swap"
    consumes = produces = "tflite.model"
    file: File

    def run(self, context):
        context.copy_input()
        shutil.copyfile(self.file.path, context.output / "model.tflite")

@dataclass(frozen=True)
class Pack(Exporter):
    name = "test.pack"
    consumes, produces = "tflite.model", "test.package"

    def run(self, context):
        (context.output / "model.pkg").write_bytes(b"PKG" + (context.input / "model.tflite").read_bytes())

@hookimpl
def modelbuild_passes():
    return [Cap, CapLater, Swap]

@hookimpl
def modelbuild_backends():
    return [Backend("packager", [Pack])]
'''

DYNAMIC = {"quantization": "dynamic"}
TARGETS = {
    "dynamic": DYNAMIC,
    "float16": {"quantization": "float16"},
    "before": {**DYNAMIC, "passes": ["test.cap"]},
    "after": {**DYNAMIC, "passes": ["test.cap_later"]},
    "harmless": {**DYNAMIC, "passes": [{"test.cap_later": {"really": False}}]},
    "packaged": {**DYNAMIC, "backend": "packager"},
    "packaged_wrong": {"backend": "packager", "passes": ["test.cap"]},
}


def workspace_in(folder, targets, **defaults):
    workspace = Workspace(folder)
    workspace.write("plugin.py", PLUGIN)
    workspace.write("BUILD.yaml", "workspace: {plugins: [plugin.py]}")
    workspace.targets(targets, "p", defaults={"backend": "tflite", **defaults})
    return workspace


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = workspace_in(tmp_path_factory.mktemp("quantized"), TARGETS, source="saved_model")
    weights = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
    dense = tf.function(lambda x: {"y": tf.nn.relu(x @ (weights / 50))}, [tf.TensorSpec([1, 64], name="x")])
    tf.saved_model.save(tf.Module(), workspace.root / "p/saved_model", signatures=dense)
    return workspace.build("//p:all", "-k")


@pytest.mark.parametrize("name", ["dynamic", "float16", "harmless"])
def test_random_inputs_show_a_faithful_conversion_and_no_quality(build, name):
    check = build.target(f"//p:{name}")["check"]
    assert (check["status"], check["quality"]) == ("passed", "unmeasured")
    assert "the conversion is faithful, and the quality unmeasured" in check["summary"]
    assert check["conversion_error"] < 1e-5 < check["error"]


@pytest.mark.parametrize("place", ["before", "after"])
def test_quantization_excuses_no_other_stage(build, place):
    error = build.target(f"//p:{place}")["error"]
    assert error["message"].startswith(f"{place} quantization, output `y` differs")
    assert "passes" in error["hint"]


def test_variants_share_the_run_of_the_float_model(build):
    runs = [set(stage["targets"]) for stage in build.json["stages"] if stage["name"] == "tflite.run"]
    assert any({"//p:dynamic", "//p:float16", "//p:after"} <= targets for targets in runs)


def test_a_packagers_flatbuffer_is_checked(build):
    report, [package] = build.report("//p:packaged"), build.outputs("//p:packaged")
    assert (report["check"]["status"], report["check"]["checked"]["then"]) == ("passed", ["test.pack"])
    assert report["size"] == package.stat().st_size
    assert build.target("//p:packaged_wrong")["check"]["status"] == "failed"


def test_each_damaged_twin_of_the_test_data_fails(test_data, tmp_path):
    twins = sorted(file.parent for file in test_data.glob("cases/twins/*/damaged.tflite"))
    targets = {
        twin.name: {
            "source": f"{twin.name}/saved_model",
            "passes": [{"test.swap": {"file": f"{twin.name}/damaged.tflite"}}],
        }
        for twin in twins
    }
    workspace = workspace_in(tmp_path, targets, **DYNAMIC)
    for twin in twins:
        (workspace.root / "p" / twin.name).symlink_to(twin)
    build = workspace.build("//p:all", "-k")
    assert {target["check"]["status"] for target in build.json["targets"]} == {"failed"}
