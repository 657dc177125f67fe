"""The forms of loops: which is chosen, that each is right, and that each can be stopped."""

import concurrent.futures
import json
import time

import numpy as np
import pytest
import tensorflow as tf

import modelbuild_mlrt
from mlrt.bundles import COMPILERS, compiled, imported, kernel_names, run_stage, traced
from modelbuild import File
from modelbuild_mlrt import ExecutionError
from modelbuild_mlrt.runner import LoadedBundle
from modelbuild_mlrt.stages import ARTIFACT, Compile, Lower

INT = tf.TensorSpec([], tf.int32)
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(21, 8)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(8, 16)).astype(np.float32)
LARGE = RANDOM.normal(size=(8, 65536)).astype(np.float32)


def arithmetic(row):
    grid = tf.transpose(tf.reshape(row, [2, 4]))
    hidden = tf.nn.relu(tf.nn.bias_add(row[None] @ WEIGHTS, WEIGHTS[0]))[0]
    picked = tf.gather(WEIGHTS, tf.argmax(row))
    joined = tf.concat([tf.nn.softmax(grid)[::2, 1], tf.stack([row[0], tf.reduce_sum(row)])], -1)
    return tf.cond(row[1] > 0, lambda: hidden * row[2], lambda: picked - 1) + tf.reduce_max(
        joined * grid[:, 0]
    )


def counting(step, count, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, value: (i + 1, step(i, value)), (0, start))[1]


def over_rows(step):
    return lambda x: counting(lambda i, total: step(x, i, total), tf.shape(x)[0], tf.zeros(8))


def guarded(x, i, total):
    """Its branch keeps the last step from reading past the end."""
    return tf.cond(i + 1 < tf.shape(x)[0], lambda: total + x[i + 1] * WEIGHTS[:, 0], lambda: -total)


#: Each with the forms that its loops get.
LOOPS = {
    "map": (lambda x: tf.map_fn(arithmetic, x), ["vectorized"]),
    "sorting": (lambda x: tf.map_fn(lambda row: tf.sort(row[None] @ WEIGHTS), x), ["whole"]),
    "nested": (lambda x: tf.scan(lambda a, row: a / 2 + tf.map_fn(tf.sin, row), x, tf.ones(8)), ["whole"]),
    "select": (
        over_rows(lambda x, i, t: tf.cond(tf.reduce_sum(r := x[i]) > 0, lambda: t + r, lambda: t / 2)),
        ["whole"],
    ),
    "branch": (over_rows(guarded), ["whole"]),
    "heavy_map": (lambda x: tf.map_fn(lambda row: tf.reduce_max(row[None] @ LARGE), x), ["stepwise"]),
    "chain": (over_rows(lambda x, i, t: tf.tanh((t + x[i])[None] @ LARGE)[0, :8]), ["stepwise"]),
    "overlapping": (
        over_rows(lambda x, i, t: t / 2 + tf.tanh(x[i][None] @ LARGE @ LARGE.T / 99)[0]),
        ["pipelined"],
    ),
}


def forms_of(bundle):
    return [loop["form"] for loop in json.loads((bundle / "manifest.json").read_text())["summary"]["loops"]]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """One model for each loop, so that a bundle's report is of that loop alone."""
    functions = {name: traced([None, 8])(lambda x, f=f: {"y": f(x)}) for name, (f, _) in LOOPS.items()}
    return {
        name: (function, compiled(imported(tmp_path_factory.mktemp(name), function), cost_threshold=500_000))
        for name, function in functions.items()
    }


def served(bundle):
    return modelbuild_mlrt.load(bundle).signatures["serving_default"]


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_gets_the_form_that_suits_it_and_tensorflows_results(bundles, name):
    function, bundle = bundles[name]
    assert forms_of(bundle) == LOOPS[name][1]
    assert ("tf_mlrt.async_while" in kernel_names(bundle)) == (name == "overlapping")
    for count in (21, 1, 0):
        expected = function(tf.constant(ROWS[:count]))["y"].numpy()
        np.testing.assert_allclose(
            served(bundle)(x=ROWS[:count])["y"], expected, rtol=1e-4, atol=1e-4, strict=True
        )


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Loops that run for as many steps as they are told to."""
    total = tf.Variable(0.0)

    def writing(i, x):
        return x + tf.cond(i % 2 == 0, lambda: total.assign_add(1.0), lambda: total.assign(total * 2))

    steps = {
        "tiny": lambda i, x: tf.cos(x),
        "branch": lambda i, x: tf.cond(i % 2 == 0, lambda: tf.gather(ROWS, i % 21), lambda: x),
        "writing": writing,
        "pipelined": lambda i, x: x / 2 + tf.tanh(tf.gather(ROWS, i % 21)[None] @ LARGE @ LARGE.T)[0],
        "failing": lambda i, x: x / 2 + tf.tanh(tf.gather(ROWS, i, name="pick")[None] @ LARGE @ LARGE.T)[0],
    }
    signatures = {
        name: traced(INT)(lambda n, f=f: {"y": counting(f, n, tf.zeros(8))}) for name, f in steps.items()
    }
    return imported(tmp_path_factory.mktemp("endless"), signatures, total=total)


@pytest.fixture(scope="module", params=["function", "none"])
def model(request, endless):
    return modelbuild_mlrt.load(compiled(endless, request.param, cost_threshold=500_000))


def test_a_loops_writes_keep_their_order(model):
    model.reset()
    assert model.signatures["writing"](n=6)["y"][0] == 1 + 2 + 3 + 6 + 7 + 14


def test_an_error_in_a_step_ends_the_loop(model):
    with pytest.raises(ExecutionError, match="pick"):
        model.signatures["failing"](n=2**31 - 1)


def wait_until_idle():
    """A call that went on would keep a processor busy for hours."""
    for _ in range(300):
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.002:
            return
    pytest.fail("the call is still running")


@pytest.mark.parametrize("name", ["tiny", "branch", "writing", "pipelined"])
def test_a_call_stops_at_its_deadline_or_when_cancelled(model, name):
    signature = model.signatures[name]
    assert signature.start({"n": 2}, timeout=600).result()["y"].shape == (8,)
    with pytest.raises(TimeoutError, match=r"within 0\.05 seconds"):
        signature.start({"n": 2**31 - 1}, timeout=0.05).result()
    with pytest.raises(TypeError, match="a dict of inputs by name, not int"):
        signature.start(2)
    call = signature.start({"n": 2**31 - 1})
    time.sleep(0.05)
    assert call.cancel()
    assert concurrent.futures.wait([call], timeout=0).done == {call}
    wait_until_idle()


def test_xla_takes_a_loop_whole_if_it_can_compile_all_of_it(tmp_path):
    function = traced([8], INT)(lambda x, n: {"y": counting(lambda i, y: tf.cos(y) + x, n, x)})
    bundle = compiled(imported(tmp_path, function), "xla")
    assert forms_of(bundle) == ["whole"]
    assert "loop_0" in json.loads((bundle / "manifest.json").read_text())["summary"]["xla_functions"]
    np.testing.assert_allclose(
        served(bundle)(x=ROWS[0], n=5)["y"], function(tf.constant(ROWS[0]), 5)["y"], rtol=1e-5
    )


def test_recorded_costs_correct_the_choice_both_ways(tmp_path):
    """The first loop's unknown size counts as small. The second reads little of what it is given."""
    function = traced([None, None], [2**20])(
        lambda x, table: {
            "y": counting(lambda i, y: tf.tanh(y @ y), 2, x),
            "z": counting(lambda i, z: z + tf.slice(table, [i], [1]), 40, tf.zeros(1)),
        }
    )
    keyed = run_stage(Compile(compiler=COMPILERS["function"]), imported(tmp_path, function))
    estimated = run_stage(Lower(streams=False), keyed) / ARTIFACT
    loaded = LoadedBundle(estimated, record_costs=True)
    loaded.call("serving_default", {"x": np.eye(400), "table": np.zeros(2**20)})
    loaded.finish(tmp_path)
    recorded = run_stage(Lower(File(tmp_path / "costs.json"), streams=False), keyed) / ARTIFACT
    assert sorted(zip(forms_of(estimated), forms_of(recorded), strict=True)) == [
        ("stepwise", "whole"),
        ("whole", "stepwise"),
    ]
