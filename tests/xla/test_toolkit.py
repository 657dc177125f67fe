"""Outside plugins that edit `xla.stablehlo`, or start from it or from `mlrt.model`."""

import json

import pytest
import tensorflow as tf

from modelbuild.testing import Workspace

PLUGIN = """
import json, shutil
from dataclasses import dataclass
from modelbuild import Backend, Exporter, Pass, hookimpl
from modelbuild_xla import FORMAT, PRELOAD, TOOLS

@dataclass(frozen=True)
class SkipNegation(Pass):
    name = "acme.skip_negation"
    consumes, tools, preload = FORMAT, TOOLS, PRELOAD

    def run(self, context):
        from modelbuild_xla.toolkit import StableHloModel, operations, replace

        model = StableHloModel.read(context.input)
        for name in model.originals:
            module = model.module(name)
            for op in list(operations(module.operation)):
                if op.name == "stablehlo.negate":
                    replace(op, op.operands)
            model = model.with_module(name, module)
        model.write(context.output)

@dataclass(frozen=True)
class Tabulate(Exporter):
    name = "acme.tabulate"
    consumes, produces, tools, preload = FORMAT, "acme.table", TOOLS, PRELOAD

    def run(self, context):
        import numpy as np
        from modelbuild_xla.toolkit import LoadedStableHlo, StableHloModel

        model = StableHloModel.read(context.input)
        loaded = LoadedStableHlo(model)
        table = {name: loaded.call(name, {"x": np.float32([[1, 2]])})["y"].tolist() for name in model.entries}
        (context.output / "model.json").write_text(json.dumps(table))

@dataclass(frozen=True)
class Pack(Exporter):
    name = "acme.pack"
    consumes, produces = "mlrt.model", "acme.package"

    def run(self, context):
        shutil.copy(context.input / "model.mlrt/manifest.json", context.output / "model.json")

@hookimpl
def modelbuild_passes():
    return [SkipNegation]

@hookimpl
def modelbuild_backends():
    return [Backend("table", exporters=[Tabulate]), Backend("package", exporters=[Pack])]
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("toolkit"))
    function = tf.function(
        lambda x: {"y": -tf.square(x)}, input_signature=[tf.TensorSpec([None, 2], name="x")]
    )
    signatures = {"serve": function, "serving_default": function}
    tf.saved_model.save(tf.Module(), str(workspace.root / "model"), signatures=signatures)
    workspace.write("acme.py", PLUGIN)
    targets = {
        "table": {"backend": "table"},
        "edited": {"backend": "table", "passes": ["acme.skip_negation"]},
        "package": {"backend": "package", "options": {"cluster": "none"}},
    }
    defaults = {"source": "model", "check": False}
    workspace.targets(targets, defaults=defaults, workspace={"plugins": ["acme.py"]})
    build = workspace.build("//...")
    assert build.exit_code == 0, build.stderr
    return lambda name: json.loads(build.outputs(f"//:{name}")[0].read_text())


def test_a_backend_starts_from_stablehlo(built):
    assert built("table") == {"serve": [[-1, -4]], "serving_default": [[-1, -4]]}


def test_an_edit_reaches_a_signatures_aliases(built):
    assert built("edited") == {"serve": [[1, 4]], "serving_default": [[1, 4]]}


def test_a_packager_starts_from_a_bundle_and_takes_its_options(built):
    assert built("package")["summary"]["cluster"] == "none"
