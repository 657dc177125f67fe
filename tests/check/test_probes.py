"""Faults that ordinary samples miss. Source and twin are TensorFlow functions, run in this process."""

import numpy as np
import pytest
import tensorflow as tf

from check.toys import verdict
from modelbuild import Context
from modelbuild_formats import Interface, Repairs
from modelbuild_tf import Needs
from modelbuild_tf.toolkit import from_function

WEIGHTS = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
TABLE = np.random.default_rng(1).normal(size=(900, 2)).astype(np.float32)
ROW, SEQUENCE = tf.TensorSpec([1, 8]), tf.TensorSpec([1, None, 8])
COUNT, IDS = tf.TensorSpec([], tf.int32), tf.TensorSpec([1, 6], tf.int32)


def described(function, *specs):
    inputs = {f"x{index}": spec for index, spec in enumerate(specs)}
    repairs = Repairs(Context({}, None))
    return from_function(lambda *x: {"y": function(*x)}, inputs, Needs(), repairs).interface


def runnable(function, specs, wrong):
    traced = tf.function(lambda *x: function(wrong, *x), input_signature=specs, autograph=False)
    return lambda *x: traced(*x).numpy()


def branch(condition, wrong, x):
    return tf.cond(condition, lambda: x * (3.0 if wrong else 2.0), lambda: x)


def rows(wrong, ids):
    return tf.gather(TABLE * (np.arange(900) != 617)[:, None] if wrong else TABLE, ids)


def rows_in_a_loop(wrong, ids):
    return tf.map_fn(lambda row: rows(wrong, row + 100), ids, fn_output_signature=tf.float32)


def turns(wrong, x, count):
    limit = tf.minimum(count, 50) if wrong else count
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, y + x), (0, x))[1]


TWINS = {
    "narrow band": (lambda wrong, x: branch(abs(tf.reduce_mean(x) / 10 - 50) < 0.1, wrong, x), ROW),
    "far below": (lambda wrong, x: branch(tf.reduce_sum(x) < -1e6, wrong, x), ROW),
    "faint": (lambda wrong, x: branch(tf.norm(x) < 1e-4, wrong, x), ROW),
    "padding value": (lambda wrong, x: x if wrong else tf.where(tf.equal(x, -1.0), 0.0, x), ROW),
    "at the threshold": (lambda wrong, x: tf.where(x >= 7 if wrong else x > 7, x, 0.0), ROW),
    "rare mode": (lambda wrong, x, k: branch(tf.equal(k, 4321), wrong, x), ROW, COUNT),
    "last case": (
        lambda wrong, x, k: tf.switch_case(k, [lambda n=n: x * (n + wrong * (n == 11)) for n in range(13)]),
        ROW,
        COUNT,
    ),
    "two conditions": (lambda wrong, x, k: branch((k > 70) & (tf.reduce_min(x) > 9), wrong, x), ROW, COUNT),
    "clamp lost": (lambda wrong, x: x @ WEIGHTS if wrong else tf.minimum(x @ WEIGHTS, 1e6), ROW),
    "clamp added": (lambda wrong, x: tf.minimum(x @ WEIGHTS, 5e3) if wrong else x @ WEIGHTS, ROW),
    "pixels": (lambda wrong, x: tf.argmax((tf.nn.relu6 if wrong else tf.nn.relu)(x / 20 @ WEIGHTS), 1), ROW),
    "epsilon": (lambda wrong, x: x / tf.maximum(tf.norm(x), 1e-2 if wrong else 1e-9), ROW),
    "one row": (rows, IDS),
    "one row in a loop": (rows_in_a_loop, IDS),
    "long sequence": (lambda wrong, x: tf.reduce_mean(x[:, :1024] if wrong else x, 1), SEQUENCE),
    "short sequence": (lambda wrong, x: branch(tf.shape(x)[1] < 4, wrong, x), SEQUENCE),
    "large batch": (lambda wrong, x: tf.reduce_sum(x[:32] if wrong else x, 0), tf.TensorSpec([None, 8])),
    "many turns": (turns, ROW, COUNT),
}


@pytest.mark.parametrize("name", TWINS)
def test_only_probes_tell_a_damaged_twin_from_its_source(name):
    function, *specs = TWINS[name]
    model = described(lambda *x: function(False, *x), *specs)
    sound, damaged = (runnable(function, specs, wrong) for wrong in (False, True))
    assert [failure.kind for failure in verdict(model, sound, damaged).failures] == ["probe"]


def test_probes_can_be_switched_off_and_a_meant_change_excuses_them():
    def capped(x):
        return np.minimum(x, 100)

    model = described(tf.identity, ROW)
    assert not verdict(model, np.copy, capped).passed
    assert verdict(model, np.copy, capped, probes=False).passed
    assert not verdict(model, np.copy, capped, max_error=0.1).passed
    assert verdict(model, np.copy, lambda x: capped(x) * 1.01, max_error=0.1).passed


class Counter:
    def __init__(self, wraps_at):
        self.wraps_at = wraps_at
        self.reset()

    def reset(self):
        self.count = 0

    def __call__(self, x):
        self.count += 1
        return x * (self.count % self.wraps_at)


@pytest.mark.parametrize(("sound", "damaged"), [(10**6, 1000), (1500, 1501)])
def test_state_is_followed_past_a_thousand_calls_and_past_the_counts_in_the_graph(sound, damaged):
    count = tf.Variable(0.0)
    model = described(lambda x: x * (count.assign_add(1.0) % sound), ROW)
    [failure] = verdict(model, Counter(sound), Counter(damaged)).failures
    assert f"at call {min(sound, damaged):,}" in failure.message


def test_a_flag_of_a_large_model_is_tried_both_ways():
    model = described(lambda x, flag: x, tf.TensorSpec([200_000]), tf.TensorSpec([], tf.bool))
    for broken in (False, True):
        assert not verdict(
            model, lambda x, flag: x, lambda x, flag, broken=broken: x + (flag == broken)
        ).passed


def test_every_key_of_a_hash_table_is_looked_up():
    words = [f"word{number}" for number in range(40)]
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, tf.range(40)), -1)
    model = described(table.lookup, tf.TensorSpec([3], tf.string))

    def lookup(known):
        return lambda x: np.int32([known.index(word) if word in known else -1 for word in x.astype(str)])

    assert verdict(model, lookup(words), lookup(words)).passed
    assert not verdict(model, lookup(words), lookup(words[:-1])).passed


@pytest.mark.parametrize(
    ("function", "spec", "holds"),
    [
        (
            lambda ids: tf.tensor_scatter_nd_update(WEIGHTS, ids, tf.range(20.0)),
            tf.TensorSpec([20, 2], tf.int32),
            lambda ids: len(np.unique(ids, axis=0)) == 20 and (ids < WEIGHTS.shape).all(),
        ),
        (
            lambda ids: tf.math.segment_sum(WEIGHTS, ids),
            tf.TensorSpec([8], tf.int32),
            lambda ids: (np.diff(ids) >= 0).all(),
        ),
        (lambda size: tf.ones(size), tf.TensorSpec([4], tf.int32), lambda size: size.max() < 10),
        (
            lambda x: tf.while_loop(lambda y: y > 0, lambda y: [y - 1], [x])[0],
            tf.TensorSpec([]),
            lambda x: x < 9,
        ),
        (lambda x: tf.math.top_k(tf.sigmoid(x), 2).indices, ROW, lambda x: abs(x).max() < 9),
        (lambda mask: tf.cast(mask, tf.bool), tf.TensorSpec([1, 32], tf.int32), np.any),
    ],
    ids=["distinct", "sorted", "size", "turns", "ties", "mask"],
)
def test_made_up_inputs_keep_to_an_ops_contract(function, spec, holds):
    seen = []
    verdict(described(function, spec), lambda x: seen.append(x) or x, np.copy)
    assert len(seen) >= 16
    assert all(map(holds, seen))


def test_landmarks_are_in_the_inputs_own_values_and_survive_the_file(tmp_path):
    model = described(lambda x: tf.where(x / 255 - 0.25 > 0.25, x, 0.0), ROW)
    assert model.landmarks_of("serving_default").of("x0").thresholds == (127.5,)
    model.write(tmp_path)
    assert Interface.read(tmp_path).landmarks == model.landmarks
