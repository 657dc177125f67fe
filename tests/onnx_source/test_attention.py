"""Each way of writing attention gives onnxruntime's weights, in the form that its target wants."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import tensorflow as tf

from modelbuild_onnx_source.translation.translator import Translation
from modelbuild_onnx_source.translation.values import Value
from onnx_source import graphs

SCORES = """
    k = Transpose<perm=[0,2,1]>(q) product = MatMul(q, k) s = Div(product, f(2))
    rows = Unsqueeze(mask, i<1>) kept = Cast<to=9>(rows) real = Cast<to=1>(rows) inverted = Sub(f(1), real)
"""
GUARDED = "t = Add(s, m) p = Softmax<axis=-1>(t) nan = IsNaN(p) y = Where(nan, f(0), p)"
PLAIN = "t = Add(s, m) y = Softmax<axis=-1>(t)"
FORMS = {
    "chosen": "t = Where(kept, s, f(-1e9)) y = Softmax<axis=2>(t)",
    "filled": "hidden = Not(kept) t = Where(hidden, f(-3e38), s) y = Softmax<axis=-1>(t)",
    "scaled": f"m = Mul(inverted, f(-1e30)) {PLAIN}",
    "inverted": f"hidden = Cast<to=9>(inverted) m = Where(hidden, f(-3e38), inverted) {PLAIN}",
    "constant": f"m = Identity(f<0,-1e9,0,0,-1e9>) {PLAIN}",
    "guarded": f"m = Where(kept, f(0), f(-3e38)) {GUARDED}",
    "infinite": f"minus = Log(f(0)) m = Where(kept, f(0), minus) {GUARDED}",
}
FEEDS = {
    "q": np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32),
    "mask": np.array([[1, 1, 1, 0, 0], [0, 0, 0, 0, 0], [-2, 0, -1, 0, -1], [1, 2, 0, 2, 1]]),
}


def translated(nodes, integers):
    """The graph that computes `y`, once its result has been compared."""
    model = graphs.model("float[4,5,3] q, int64[4,5] mask", SCORES + nodes)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, FEEDS)
    source = ir.from_proto(onnx.shape_inference.infer_shapes(model))

    def call(*tensors):
        given = dict(zip(source.graph.inputs, map(Value, tensors), strict=True))
        return Translation(source, integers=integers).run(given)[0].tensor()

    whole = tf.compat.v1.wrap_function(call, list(map(tf.TensorSpec.from_tensor, tensors())))
    np.testing.assert_allclose(whole(*tensors()), expected, atol=1e-6)
    return whole.prune(whole.inputs, whole.outputs).graph


def tensors():
    return [tf.constant(each) for each in FEEDS.values()]


@pytest.mark.parametrize("form", FORMS)
def test_in_float_only_the_mask_is_added_to_the_scores(form):
    ops = translated(FORMS[form], integers=False).get_operations()
    on_scores = [op.type for op in ops if op.outputs and op.outputs[0].shape == (4, 5, 5)]
    zeroed = ["Mul"] if form == "infinite" else []
    assert [name for name in on_scores if name != "Identity"] == [
        "BatchMatMulV2",
        "AddV2",
        "Softmax",
        *zeroed,
    ]


@pytest.mark.parametrize("form", FORMS)
def test_for_integer_hardware_no_huge_number_and_no_float_mask_is_left(form):
    ops = translated(FORMS[form], integers=True).get_operations()
    assert max(np.abs(tf.get_static_value(op.outputs[0])).max() for op in ops if op.type == "Const") <= 20
    assert not [op for op in ops if op.type == "Cast" and op.outputs[0].dtype.is_floating]


def test_a_bias_that_hides_nothing_is_no_mask():
    ops = translated(f"m = Where(kept, f(0), f(-3)) {PLAIN}", integers=True).get_operations()
    assert "Min" not in [op.type for op in ops]
