"""Seeded random programs, with nested control flow and a variable, must give TensorFlow's results."""

import random

import numpy as np
import pytest
import tensorflow as tf

import modelbuild_mlrt
from mlrt.bundles import compiled, imported, kernel_names, traced

GRAPHS = 16
WIDTH = 9


def random_program(chance, x, state, length, depth):
    """Values of x's shape. Each is bounded and continuous, so rounding cannot grow or take another branch."""
    values = [x]

    def constant(*shape):
        return np.random.default_rng(chance.getrandbits(32)).uniform(-1, 1, shape).astype(np.float32)

    def nested():
        seed = chance.getrandbits(32)
        return lambda y: tf.tanh(random_program(random.Random(seed), y, state, 3, depth + 1)[-1])

    def loop(a, step):
        turns = tf.shape(a)[0]
        return tf.while_loop(lambda i, y: i < turns, lambda i, y: (i + 1, step(y)), (0, a))[1]

    def branches(a, count):
        return [lambda f=f: f(a) for f in [nested() for _ in range(count)]]

    def write(a):
        state.assign(tf.tanh(state + tf.reduce_sum(a, 0)))
        return a

    def rows(a, step):
        return tf.map_fn(lambda row: step(row[None])[0], a, parallel_iterations=1)

    simple = [
        lambda a, b: (a + b) / 2,
        lambda a, b: a * tf.sin(b),
        lambda a, b: tf.maximum(a, b),
        lambda a, b: tf.nn.relu6((a @ constant(WIDTH, WIDTH) + constant(WIDTH)) * constant(WIDTH) - 0.25),
        lambda a, b: tf.concat([tf.split(a, 3, 1)[2], b[:, 3:]], 1),
        lambda a, b: tf.nn.softmax(a) + state,
        lambda a, b: write(a),
    ]
    compound = [
        lambda a, b: tf.cond(tf.shape(a)[0] > 1, *branches(b, 2)),
        lambda a, b: tf.switch_case(tf.shape(a)[0] - 1, branches(b, 3)),
        lambda a, b: loop(a, nested()),
        lambda a, b: rows(a, nested()),
    ]
    for _ in range(length):
        step = chance.choice(simple + compound * (depth < 2 and chance.random() < 0.5))
        values.append(tf.ensure_shape(step(*chance.choices(values, k=2)), x.shape))
    return values


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    state = tf.Variable(tf.zeros(WIDTH))

    def graph(seed):
        def serve(x):
            values = random_program(random.Random(seed), x, state, length=10, depth=0)
            return {f"y{number}": value for number, value in enumerate(values[-4:])}

        return traced([None, WIDTH])(serve)

    signatures = {f"graph{seed}": graph(seed) for seed in range(GRAPHS)}
    model = imported(tmp_path_factory.mktemp("source"), signatures, state=state)
    inputs = [
        np.random.default_rng(rows).uniform(-1, 1, (rows, WIDTH)).astype(np.float32) for rows in (1, 2, 4)
    ]
    return model, [
        (name, x, function(tf.constant(x))) for name, function in signatures.items() for x in inputs
    ]


@pytest.mark.parametrize("cluster", ["function", "none"])
def test_random_graphs_give_tensorflows_results(source, cluster):
    model, calls = source
    bundle = compiled(model, cluster, cost_threshold=1)
    # Clustered, loops this light are run whole, so the two cases cover both ways.
    stepwise = {"mlrt.while", "tf_mlrt.map_fn", "mlrt.promise_control"} if cluster == "none" else set()
    assert {"mlrt.async", *stepwise} <= kernel_names(bundle)
    assert cluster == "none" or b"While" in (bundle / "library.pb").read_bytes()
    signatures = modelbuild_mlrt.load(bundle).signatures
    for name, x, expected in calls:
        for key, array in signatures[name](x=x).items():
            np.testing.assert_allclose(array, expected[key], atol=1e-4, err_msg=f"{name}, {len(x)} rows")
