"""Corner cases that converters get wrong, checked against onnxruntime on every backend.

Each model has many outputs, so that one build judges them all. benchmarks/onnx_node_tests.py has breadth.
"""

from pathlib import Path

import pytest

from modelbuild.testing import Workspace
from modelbuild_onnx_source.op_reference import markdown
from onnx_source import graphs

IMAGES = """
    y_strided = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w<6,4,3,3>, w<6>)
    y_lower = Conv<auto_pad="SAME_LOWER", strides=[2,1]>(x, w<2,4,2,4>)
    y_depthwise = Conv<group=4, dilations=[2,2], pads=[2,2,2,2]>(x, w<8,1,3,3>)
    y_grouped = Conv<group=2, pads=[0,1,2,0]>(x, w<6,2,3,3>)
    y_deconv = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w<4,3,3,3>, w<3>)
    y_deconv_beyond = ConvTranspose<strides=[3,2], output_padding=[2,1]>(x, w<4,3,2,2>, w<3>)
    y_deconv_grouped = ConvTranspose<strides=[2,2], group=4, pads=[1,1,1,1]>(x, w<4,1,4,4>)
    y_ceil = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)
    y_dilated = MaxPool<kernel_shape=[2,2], dilations=[2,3], pads=[1,0,0,1]>(x)
    y_counted = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
        count_include_pad=1>(x)
    y_uncounted = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
    y_thrice = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , f<1,1,3,3>)
    y_nearest = Resize(x, , f<1,1,0.7,1.5>)
    y_fraction = Resize<mode="linear">(x, , f<1,1,1.7,0.6>)
    y_corners = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , f<1,1,2,2>)
    y_cubic = Resize<mode="cubic", axes=[2,3]>(x, , , i<5,13>)
    y_edge = Pad<mode="edge">(y_strided, i<0,0,1,2,0,0,2,0>)
    y_cropped = Pad(y_strided, i<0,1,-1,2,0,0,1,-1>, f(7))
    y_backward = Slice(y_strided, i<-1,1>, i<-9223372036854775807,9223372036854775807>, i<3,1>, i<-2,2>)
    y_channels = Softmax<axis=1>(y_strided)
    y_prelu = PRelu(y_strided, w<6,1,1>)
    y_shuffled = DepthToSpace<blocksize=2, mode="CRD">(y_depthwise)
    y_sampled = GridSample<padding_mode="reflection">(x, grid)
    area = Shape<start=2>(x)
    regrouping = Concat<axis=0>(i<0,-1>, area)
    padded = Pad(x, i<0,0,1,0,0,0,-1,0>)
    regrouped = Reshape(padded, regrouping)
    y_regrouped = Conv<group=4>(regrouped, w<4,1,1,1>)
    learned = Conv(w<1,4,3,3>, w<4,4,3,3>, w<4>)
    y_learned = Add(x, learned)
    deep = Unsqueeze(x, i<1,3,6>)
    halved = Mul(deep, f(0.5))
    joined = Concat<axis=-1>(deep, halved)
    y_deep = Squeeze(joined, i<1,3>)
"""
TOKENS = """
    embedded = Gather(w<11,8>, ids)
    normal = LayerNormalization(embedded, w<8>, w<8>)
    lead = Shape<end=2>(normal)
    narrow = Cast<to=6>(lead)
    wide = Cast<to=7>(narrow)
    split = Concat<axis=0>(wide, i<2,-1>)
    heads = Reshape(normal, split)
    q = Transpose<perm=[0,2,1,3]>(heads)
    k = Transpose<perm=[0,2,3,1]>(heads)
    scores = MatMul(q, k)
    odd = Mod(ids, i(2))
    kept = Cast<to=9>(odd)
    mask = Unsqueeze(kept, i<1,2>)
    masked = Where(mask, scores, f(-3.4e38))
    shares = Softmax(masked)
    y_attended = Einsum<equation="bhij,bjhd->bihd">(shares, heads)
    y_causal = Trilu<upper=0>(scores)
    large = Mul(ids, i(-2654435761))
    y_hash = Mod(large, i(1000003))
    y_remainder = Mod<fmod=1>(large, i(1000003))
    y_quotient = Div(large, i(7))
    y_clipped = Clip(ids, i(0), i(6))
    from_end = Sub(ids, i(11))
    y_from_end = Gather(w<11,2>, from_end)
    y_least, y_places = TopK<largest=0>(embedded, i<3>)
    y_picked = GatherElements<axis=2>(normal, y_places)
    y_scattered = ScatterElements<axis=2>(embedded, y_places, y_picked)
    length = Gather(lead, i(1))
    y_positions = Range(i(0), length, i(1))
    stop = Max(lead, i<1>)
    halves = Concat<axis=0>(stop, i<2,4>)
    paired = Reshape(normal, halves)
    pair = SplitToSequence<axis=2>(paired)
    y_half = SequenceAt(pair, i(1))
    row = ReduceMax<keepdims=0>(normal, i<0,2>)
    y_vector = MatMul(row, normal)
"""
LOOPS = """
    y_both, y_h, y_c = LSTM<hidden_size=3, direction="bidirectional">(x, w<2,12,4>, w<2,12,3>, w<2,24>)
    y_gru = GRU<hidden_size=3, linear_before_reset=1, direction="reverse">(x, w<1,9,4>, w<1,9,3>, w<1,18>)
    first = Gather(x, i(0))
    y_total, y_running = Scan<num_scan_inputs=1, scan_input_directions=[1],
        body=g (sum, row) => (next, item) {
        next = Add(sum, row)
        item = acme.Scaled<factor=3.0>(next)
    }>(first, x)
    go = Constant<value=bool {1}>()
    y_grown = Loop<body=twice (int64 turn, bool going, float[?,4] old) => (bool more, float[?,4] new) {
        new = Mul(old, f(2))
        more = Less(turn, i(2))
    }>(i(100), go, first)
    mean = ReduceMean<keepdims=0>(x)
    is_large = Greater(mean, f(0.25))
    y_chosen = If<then_branch=a () => (p) { p = Relu(first) },
        else_branch=b () => (n) { n = Neg(first) }>(is_large)
"""
#: As torchvision writes a detector. There may be no box, fewer than the slice takes, or one with no area.
BOXES = """
    scores = ReduceMax<keepdims=0>(boxes, i<1>)
    is_kept = Greater(scores, f(0.9))
    clipped = Clip(boxes, f(0), f(0.6))
    kept = Compress<axis=0>(clipped, is_kept)
    count = Size(kept)
    is_empty = Equal(count, i(0))
    chosen = If<then_branch=none () => (nothing) { nothing = ConstantOfShape<value=int64[1] {0}>(i<0>) },
        else_branch=some () => (rows) {
        corners = Unsqueeze(kept, i<0>)
        ranks = Compress<axis=0>(scores, is_kept)
        ranked = Unsqueeze(ranks, i<0,1>)
        triples = NonMaxSuppression(corners, ranked, i<100>, f<0.5>)
        rows = Gather<axis=1>(triples, i(2))
    }>(is_empty)
    best = Slice(chosen, i<0>, i<30>)
    y_boxes = Gather(kept, best)
    images = Mul(best, i(0))
    y_regions = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(x, y_boxes, images)
"""
SCALED = """
<domain: "acme", opset_import: ["": 20]>
Scaled<factor>(a) => (b) { number = Constant<value_float: float = @factor>() b = Mul(a, number) }
"""
#: Each model's inputs, the sizes that make them static, and its nodes.
MODELS = {
    "images": ("float[{n},4,{h},{w}] x, float[{n},3,2,2] grid", {"n": 2, "h": 8, "w": 9}, IMAGES),
    "tokens": ("int64[{n},{t}] ids", {"n": 2, "t": 5}, TOKENS),
    "loops": ("float[{t},{n},4] x", {"t": 5, "n": 2}, LOOPS),
}
CASES = [(name, backend, "static") for name in MODELS for backend in ("tflite", "xla", "mlrt")]
CASES += [(name, "tflite", "dynamic") for name in MODELS]
MODELS["boxes"] = ("float[6,4] boxes, float[1,2,3,3] x", {}, BOXES)
CASES += [("boxes", "tflite", "static")]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("ops"))
    for name, (inputs, sizes, nodes) in MODELS.items():
        for kind, dims in (("static", sizes), ("dynamic", {size: size for size in sizes})):
            graphs.write(workspace, f"{name}_{kind}.onnx", inputs.format(**dims), nodes, functions=SCALED)
    workspace.targets(
        {"_".join(case): {"source": f"{case[0]}_{case[2]}.onnx", "backend": case[1]} for case in CASES}
    )
    return workspace.build("//:all", "--keep-going")


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_gives_onnxruntimes_results(build, case):
    target = build.target(f":{'_'.join(case)}")
    assert not target.get("error"), target["error"]["message"]
    assert target["check"]["status"] == "passed"


def test_unknown_dimensions_stay_unknown_and_known_ones_known(build):
    report = build.report(":tokens_tflite_dynamic")
    assert report["inputs"][0]["shape"] == [None, None]
    assert report["outputs"][0]["shape"] == [None, None, 2, 4]
    assert build.report(":loops_tflite_dynamic")["inputs"][0]["shape"] == [None, None, 4]


def test_the_page_of_ops_is_current():
    assert (Path(__file__).parents[2] / "docs/onnx-ops.md").read_text() == markdown() + "\n"
