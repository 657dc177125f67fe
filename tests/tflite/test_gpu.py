"""`accelerator: gpu`, judged by LiteRT's own accelerator on lavapipe."""

import random

import numpy as np
import pytest
import tensorflow as tf

from modelbuild.testing import Workspace
from modelbuild_formats import Call, Repairs
from modelbuild_tflite.flatbuffer import schema
from modelbuild_tflite.repairs.gpu_rank import GpuRank
from modelbuild_tflite.repairs.missing_signature import MissingSignature
from modelbuild_tflite.toolkit import flatbuffer, run_calls
from tflite.consumers import lavapipe
from tflite.models import Graph, normal, repairs, save, trace, verdict

GPU = {"accelerator": "gpu"}


def flatten(x):
    return {"y": tf.reshape(tf.nn.relu(x), [tf.shape(x)[0], -1]) @ normal(64, 3)}


def lacking_ops(x):
    rows = tf.reshape(x, [1, 64])
    return {
        "log_softmax": tf.nn.log_softmax(rows),
        "unit": tf.math.l2_normalize(400 * rows, -1),
        "sum": tf.add_n([x, tf.abs(x), tf.sin(x)]),
        "least": tf.argmin(tf.tanh(x) + np.array([9, 3, 0, 6], "f4"), 3, output_type=tf.int32),
        "broadcast": tf.broadcast_to(x[:, :1], [1, 3, 4, 4]),
        "lookup": tf.gather(normal(4, 8), tf.cast(tf.abs(tf.sign(rows[:, :5] - 1e3)), tf.int32)),
        "groups": tf.nn.conv2d(x, normal(1, 1, 2, 6), 1, "SAME"),
    }


def many_axes(x):
    groups = tf.reshape(x, [1, 4, 4, 2, 2])
    return {
        "upsampled": tf.repeat(tf.repeat(x, 2, 1), 2, 2),
        "centred": tf.reshape(groups - tf.reduce_mean(groups, [1, 2, 4], keepdims=True), x.shape),
        "shuffled": tf.reshape(tf.transpose(groups, [0, 1, 2, 4, 3]), x.shape),
    }


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("gpu"))
    save(workspace, "flatten", trace(flatten, x=[None, 4, 4, 4]))
    save(workspace, "unsized", trace(lambda x: {"y": -x}, x=[1, None]))
    functions = {
        "lacking_ops": lacking_ops,
        "many_axes": many_axes,
        "no_kernel": lambda x: {"y": tf.nn.lrn(tf.tanh(x), name="norm")},
        "overflow": lambda x: {"y": tf.sqrt(tf.square(x + 400) + 1)},
    }
    for name, function in functions.items():
        save(workspace, name, trace(function, x=[1, 4, 4, 4]))
    targets = {name: {"source": name, "options": GPU} for name in ("flatten", "unsized", *functions)}
    targets |= {
        "on_cpu": {"source": "flatten"},
        "from_flatbuffer": {"source": ":on_cpu", "options": GPU},
        "fallback": {"source": "no_kernel", "options": GPU | {"cpu_fallback": True}},
        "unrepaired": {"source": "many_axes", "options": GPU, "repairs": {"gpu_rank": False}},
        "full_precision": {"source": "overflow", "options": GPU | {"gpu_precision": "float32"}},
    }
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace


@pytest.fixture(scope="module")
def build(project):
    project.environment |= lavapipe()
    return project.build("//...", "-k")


@pytest.mark.parametrize(
    ("name", "repair"),
    [
        ("flatten", "static_batch"),
        ("from_flatbuffer", "static_batch"),
        ("lacking_ops", "gpu_ops"),
        ("many_axes", "gpu_rank"),
    ],
)
def test_an_ordinary_model_runs_wholly_on_the_gpu(build, name, repair):
    assert (verdict(build, name), repair in repairs(build, name)) == ("passed", True)
    gpu = build.report(f":{name}")["gpu"]
    assert (gpu["device"].split()[0], gpu["cpu_ops"]) == ("llvmpipe", [])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_kernel", "LOCAL_RESPONSE_NORMALIZATION (at "),
        ("unrepaired", "over 4 axes"),
        ("unsized", "one size"),
    ],
)
def test_what_would_fall_back_fails_by_name(build, name, words):
    error = build.target(f":{name}")["error"]
    assert (error["code"], words in error["message"]) == ("gpu_unsupported", True), error


def test_cpu_fallback_allows_it_and_lists_it(build):
    assert verdict(build, "fallback") == "passed"
    assert [each["op"] for each in build.report(":fallback")["gpu"]["cpu_ops"]] == [
        "LOCAL_RESPONSE_NORMALIZATION"
    ]


def test_the_check_sees_what_half_precision_does(build):
    assert build.target(":overflow")["check"]["status"] == "failed"
    assert verdict(build, "full_precision") == "passed"


def test_with_no_driver_the_known_rules_apply(project):
    project.environment["VK_DRIVER_FILES"] = str(project.root / "none.json")
    build = project.build(":flatten", ":no_kernel", "-k")
    assert (verdict(build, "flatten"), build.report(":flatten")["gpu"]["device"]) == ("passed", None)
    assert "the GPU accelerator was not run" in str(build.target(":flatten")["warnings"])
    assert "LOCAL_RESPONSE_NORMALIZATION" in build.target(":no_kernel")["error"]["message"]


def deep_op(choose):
    """One op on five or six axes, its input, and what NumPy makes of that."""
    shape = [choose.choice((1, 2, 3)) for _ in range(choose.choice((5, 6)))]
    graph, x, axes = Graph(), normal(*shape), range(len(shape))
    name = choose.choice(("SUB", "MEAN", "TILE", "TRANSPOSE"))
    if name == "SUB":
        other = normal(*[choose.choice((1, size)) for size in shape][choose.randrange(3) :], seed=1)
        y, options = x - other, schema.SubOptionsT()
    elif name == "MEAN":
        other, keep = np.array(choose.sample(axes, 2), np.int32) - len(shape), choose.random() < 0.5
        y, options = x.mean(tuple(other), keepdims=keep), schema.ReducerOptionsT(keep)
    elif name == "TILE":
        other = np.array([choose.choice((1, 1, 2)) for _ in axes], np.int32)
        y, options = np.tile(x, other), None
    else:
        other = np.array(choose.sample(axes, len(axes)), np.int32)
        y, options = x.transpose(other), None
    operands = [graph.input("x", shape), graph.constant("other", other)]
    return graph.content(graph.op(name, operands, graph.tensor("y", y.shape), options)), x, y


def test_merging_axes_changes_no_result():
    choose, rewritten = random.Random(0), 0
    for _ in range(200):
        content, x, y = deep_op(choose)
        model = flatbuffer.parse(content)
        Repairs().apply(MissingSignature(), model)
        if Repairs().apply(GpuRank(), model):
            rewritten += 1
            calls = [Call("serving_default", {"x": x})]
            (result,) = run_calls(flatbuffer.to_bytes(model), flatbuffer.describe(model), calls)
            np.testing.assert_allclose(result.tensors["y"], y, atol=1e-6, strict=True)
    assert rewritten > 150
