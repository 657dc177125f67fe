import numpy as np
import onnx
import pytest

from modelbuild.testing import check_backend

GRAPH = """
node { name: "x" op: "Placeholder"
       attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "tanh" op: "Tanh" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "cos" op: "Cos" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "bessel" op: "BesselI0e" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""
# tf2onnx keeps one of several equal constants, so a chain of these shows whether it always keeps the same.
STEP = """
node {{ name: "c{i}" op: "Const" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
       attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT float_val: 0.5 }} }} }} }}
node {{ name: "t{i}" op: "Tanh" input: "{last}" attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
node {{ name: "y{i}" op: "AddV2" input: ["t{i}", "c{i}"] attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
"""
CHAIN = GRAPH + "".join(STEP.format(i=i, last=f"y{i - 1}" if i else "x") for i in range(20))


@pytest.fixture
def target(workspace):
    workspace.write("graph.pbtxt", GRAPH)
    return {"source": {"path": "graph.pbtxt", "outputs": ["tanh", "cos"]}, "backend": "onnx"}


def test_builds_a_checked_model_with_the_sources_names_and_order(workspace, target):
    annotate = {"onnx.annotate": {"metadata": {"owner": "search"}}}
    workspace.targets({"waves": {**target, "options": {"opset": 15}, "passes": [annotate]}})
    build = workspace.build("//:waves")
    assert build.target("//:waves")["check"]["status"] == "passed", build.stderr
    model = onnx.load(build.outputs("//:waves")[0])
    assert [port.name for port in (*model.graph.input, *model.graph.output)] == ["x", "tanh", "cos"]
    assert model.opset_import[0].version == 15
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("owner", "search")]


def test_runs_any_batch(workspace, target):
    workspace.targets({"waves": target})
    x = np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
    np.savez(workspace.root / "in.npz", x=x)
    done = workspace.command("run", "//:waves", "--inputs", "in.npz", "--outputs", "out.npz")
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(workspace.root / "out.npz")["tanh"], np.tanh(x), atol=1e-6)


def test_refuses_what_it_cannot_convert(workspace, target):
    bessel = {**target, "source": {"path": "graph.pbtxt", "outputs": ["bessel"]}}
    workspace.targets({"bessel": bessel, "old": {**target, "options": {"opset": 7}}})
    build = workspace.build("//:all", "--keep-going")
    assert "cannot convert BesselI0e" in build.target("//:bessel")["error"]["message"]
    assert "no opset 7" in build.target("//:old")["error"]["message"]


def test_conforms(workspace):
    workspace.write("chain.pbtxt", CHAIN)
    check_backend(workspace, {"source": {"path": "chain.pbtxt", "outputs": ["y19"]}, "backend": "onnx"})
