"""ONNX files as a user meets them: ports, layouts, weights in other files, and refusals."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from modelbuild.testing import Workspace
from onnx_source import graphs

# A group norm and a pixel shuffle as PyTorch exports them, and a classifier that flattens its features.
CNN = """
    features = Conv<pads=[1,1,1,1]>(image, w<8,3,3,3>, w<8>)
    rows = Reshape(features, i<0,2,-1>)
    standard = InstanceNormalization(rows, f<1,1>, f<0,0>)
    shape = Shape(features)
    normal = Reshape(standard, shape)
    deep = Conv(normal, w<8,8,1,1>, w<8>)
    upscaled = DepthToSpace<blocksize=2, mode="CRD">(deep)
    pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(normal)
    flat = Flatten(pooled)
    scores = Gemm<transB=1>(flat, w<5,96>, w<5>)
"""
# GELU twice, hard swish and a layer norm, spelt out. The last formula is only nearly GELU.
SPELT_OUT = """
    a = Div(x, f(1.4142135)) b = Erf(a) c = Add(b, f(1)) d = Mul(x, c) y_exact = Mul(d, f(0.5))
    e = Pow(z, f(3)) g = Mul(e, f(0.044715)) h = Add(z, g) j = Mul(h, f(0.7978846)) k = Tanh(j)
    l = Add(k, f(1)) m = Mul(z, f(0.5)) y_tanh = Mul(m, l)
    n = HardSigmoid<alpha=0.16666667>(x) y_swish = Mul(x, n)
    mean = ReduceMean<axes=[-1]>(x) centred = Sub(x, mean) squares = Pow(centred, f(2))
    variance = ReduceMean<axes=[-1]>(squares) o = Add(variance, f(1e-5)) p = Sqrt(o)
    y_normal = Div(centred, p)
    q = Mul(v, f(0.7)) r = Erf(q) s = Add(r, f(1)) t = Mul(v, s) y_nearly = Mul(t, f(0.5))
"""
QUANTIZED = """
    zero = Constant<value=uint8 {120}>()
    steps = QuantizeLinear(x, f(0.03125), zero)
    rounded = DequantizeLinear(steps, f(0.03125), zero)
    stored = Constant<value=int8[2,4] {1,-7,127,0,-128,33,5,-60}>()
    weights = DequantizeLinear<axis=0>(stored, f<0.01,0.02>)
    y = Gemm<transB=1>(rounded, weights)
"""
HALF = "a = Cast<to=10>(w<4,3>) b = MatMul(x, a) y = Tanh(b)"
RECURRENT = "y = GRU<hidden_size=3>(x, w<1,9,4>, w<1,9,3>, , , h)"
REFUSED = """
    a = acme.Mystery(x)
    b = Relu<slope=2.0>(a)
    c = Resize<mode="lanczos">(x, , f<1,2>)
    d = ReduceSum(x, axes)
    e = Cast<to=8>(x)
    y = If<then_branch=p () => (t) { t = Det(b) }, else_branch=q () => (u) { u = Sum(c, d, e) }>(b)
"""


def with_external_data(workspace, name, location):
    """Gives the file of weights, which is in the model's folder whatever the model calls it."""
    model = graphs.model("float[1,32] x", "y = MatMul(x, w<32,16>)")
    (weights,) = model.graph.initializer
    file = workspace.write(f"{name}/weights/part 1.bin", weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, location)
    weights.ClearField("raw_data")
    workspace.write(f"{name}/model.onnx", model.SerializeToString())
    return file


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("sources"))
    cnn = graphs.write(workspace, "cnn.onnx", "float[batch,3,6,8] image", CNN, outputs="upscaled, scores")
    graphs.write(workspace, "spelt.onnx", "float[2,8] x, float[8] z, float[8] v", SPELT_OUT, opset=11)
    graphs.write(workspace, "quantized.onnx", "float[1,4] x", QUANTIZED)
    graphs.write(workspace, "half.onnx", "float16[1,4] x", HALF, outputs="float16[1,3] y")
    graphs.write(workspace, "gru.onnx", "float[3,batch,4] x, float[1,batch,3] h", RECURRENT)
    graphs.write(workspace, "refused.onnx", "float[2,2] x, int64[1] axes", REFUSED)
    graphs.write(workspace, "sum.onnx", "float[2,n] x, int64[1] axes", "y = ReduceSum(x, axes)")
    graphs.write(workspace, "text.onnx", "string[1] x", "y = Identity(x)")
    graphs.write(workspace, "future.onnx", "float[1] x", "y = Relu(x)", opset=99)
    workspace.write("cut.onnx", cnn.read_bytes()[:900])
    inside = with_external_data(workspace, "external", "weights/part 1.bin")
    with_external_data(workspace, "parent", "../external/weights/part 1.bin")
    with_external_data(workspace, "absolute", str(inside))
    with_external_data(workspace, "missing", "other.bin")
    with_external_data(workspace, "short", "weights/part 1.bin").write_bytes(b"1234")
    with_external_data(workspace, "linked", "link.bin")
    (workspace.root / "linked/link.bin").symlink_to(inside)
    folders = ("external", "parent", "absolute", "missing", "short", "linked")
    targets = {name: {"source": f"{name}/model.onnx"} for name in folders}
    files = ("cnn", "spelt", "quantized", "half", "refused", "text", "future", "cut")
    targets |= {name: {"source": f"{name}.onnx"} for name in files}
    targets |= {
        "nhwc": {"source": "cnn.onnx", "options": {"layout": "nhwc"}},
        "trunk": {"source": {"path": "cnn.onnx", "outputs": ["pooled", "features"]}},
        "micro": {"source": "gru.onnx", "options": {"runtime": "micro"}},
        "bound": {"source": {"path": "sum.onnx", "inputs": {"x": [2, 5], "axes": {"value": 1}}}},
        "misshapen": {"source": {"path": "sum.onnx", "inputs": {"x": [3, 5]}}},
        "misspelt": {"source": {"path": "cnn.onnx", "outputs": ["score"]}},
    }
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace


@pytest.fixture(scope="module")
def build(workspace):
    return workspace.build("//:all", "--keep-going")


def checked_ops(build, label):
    assert build.target(label).get("check", {}).get("status") == "passed", build.target(label)
    return [op["op_name"] for op in Interpreter(str(build.outputs(label)[0]))._get_ops_details()]


def ports(build, label):
    report = build.report(label)
    return [(port["name"], port["shape"]) for port in report["inputs"] + report["outputs"]]


def test_ports_keep_their_names_order_and_layout_with_one_transpose_each(build):
    assert checked_ops(build, ":cnn").count("TRANSPOSE") == 2
    expected = [("image", [None, 3, 6, 8]), ("upscaled", [None, 2, 12, 16]), ("scores", [None, 5])]
    assert ports(build, ":cnn") == expected


def test_channels_last_ports_leave_no_transpose(build):
    assert "TRANSPOSE" not in checked_ops(build, ":nhwc")
    expected = [("image", [None, 6, 8, 3]), ("upscaled", [None, 12, 16, 2]), ("scores", [None, 5])]
    assert ports(build, ":nhwc") == expected


def test_formulas_become_the_ops_that_quantize_well(build):
    ops = checked_ops(build, ":spelt")
    assert (ops.count("GELU"), ops.count("HARD_SWISH"), ops.count("RSQRT")) == (2, 1, 1)
    assert not {"POW", "SQRT", "DIV"} & set(ops)


def test_quantized_pairs_round_as_the_source_does(build):
    assert "FULLY_CONNECTED" in checked_ops(build, ":quantized")


def test_float16_is_computed_in_float32_behind_its_own_ports(build):
    assert checked_ops(build, ":half")[0] == "CAST"
    assert build.report(":half")["outputs"][0]["dtype"] == "float16"


def test_a_static_target_gets_a_pinned_batch_and_no_loop(build):
    assert "WHILE" not in checked_ops(build, ":micro")
    assert ports(build, ":micro")[:2] == [("x", [3, 1, 4]), ("h", [1, 1, 3])]


def test_inputs_can_be_sized_or_bound_and_any_tensor_can_be_an_output(build):
    assert "SUM" in checked_ops(build, ":bound")
    assert ports(build, ":bound") == [("x", [2, 5]), ("y", [2, 1])]
    assert "FULLY_CONNECTED" not in checked_ops(build, ":trunk")
    assert [name for name, _ in ports(build, ":trunk")] == ["image", "pooled", "features"]


def test_one_error_names_all_that_is_refused(build):
    error = build.target(":refused")["error"]
    assert error["code"] == "unsupported_op"
    assert error["message"].splitlines()[1:] == [
        "  acme.Mystery is not supported (node `a`)",
        "  Relu is not supported with the attribute `slope` (node `b`)",
        "  Resize is not supported with mode='lanczos' (node `c`)",
        "  ReduceSum needs `axes` to be constant (node `d`)",
        "  Cast is not supported on the type string (node `e`)",
        "  Det is not supported (node `t`)",
    ]


@pytest.mark.parametrize(
    ("label", "code", "words"),
    [
        (":parent", "external_data", "outside its folder"),
        (":absolute", "external_data", "outside its folder"),
        (":linked", "external_data", "outside its folder"),
        (":missing", "external_data", "'other.bin'"),
        (":short", "truncated_source", "ends before the weights"),
        (":cut", "truncated_source", "cut short"),
        (":future", "unsupported_opset", "opset 99"),
        (":text", "unsupported_signature", "`x` (string)"),
        (":misshapen", "invalid_input", "[2, ?] in the model"),
        (":misspelt", "unknown_output", "it has `upscaled`, `scores`"),
    ],
)
def test_a_bad_source_is_refused_with_its_cause(build, label, code, words):
    error = build.target(label)["error"]
    assert (error["code"], words in error["message"]) == (code, True), error


def test_external_weights_are_part_of_the_key(workspace, build):
    assert "FULLY_CONNECTED" in checked_ops(build, ":external")
    workspace.write("external/weights/part 1.bin", np.ones((32, 16), np.float32).tobytes())
    np.savez(workspace.root / "in.npz", x=np.ones((1, 32), np.float32))
    done = workspace.command("run", "//:external", "--inputs", "in.npz", "--outputs", "out.npz")
    assert done.returncode == 0, done.stderr
    assert np.load(workspace.root / "out.npz")["y"].tolist() == [[32] * 16]


def test_inspect_shows_a_file_that_cannot_be_converted(workspace):
    done = workspace.command("inspect", "refused.onnx", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["ops"]["acme.Mystery"] == 1
