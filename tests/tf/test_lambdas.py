"""Lambda layers are rebuilt from their bytecode, which is never run."""

import base64
import json
import marshal
import random
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import yaml

from modelbuild import PythonFile
from modelbuild_tf.lambdas import Unreadable, rebuild

FIXTURES = Path(__file__).parent / "fixtures"
BYTECODE = json.loads((FIXTURES / "lambdas.json").read_text())
EACH_FILE = pytest.mark.parametrize(
    ("keras", "name"), [(each, name) for each in (keras, tf_keras) for name in ("model.keras", "model.h5")]
)
SIZE = 3


def with_layers(keras, *layers):
    y = x = keras.Input((4, 3), name="x")
    for layer in layers:
        y = layer(y)
    return keras.Model(x, keras.layers.Identity(name="y")(y))


def rebuilt(function):
    return rebuild([base64.b64encode(marshal.dumps(function.__code__)).decode(), None, None], "", "keras")


@pytest.mark.parametrize("python", BYTECODE)
def test_each_pythons_bytecode_is_read(python, noise):
    originals = PythonFile(FIXTURES / "lambdas.py").load()
    originals.tf, originals.np, originals.K = tf, np, tf_keras.backend
    x = tf.constant(noise(2, 3, 4))
    for original, code in zip(originals.FUNCTIONS, BYTECODE[python], strict=True):
        closure = [cell.cell_contents for cell in original.__closure__ or ()]
        for package in ("keras", "tf_keras"):
            function = rebuild([code, original.__defaults__, closure], "__main__", package).function
            np.testing.assert_array_equal(function(x), original(x))


@EACH_FILE
def test_a_file_with_lambdas_is_imported(keras, name, saved, imported, refused, noise):
    shift, layers = (1.0, 2.0, 3.0), keras.layers
    softplus = (lambda t: tf.math.softplus(t)) if keras is tf_keras else tf.math.softplus
    model = with_layers(
        keras,
        layers.Lambda(lambda t, gain: (t - shift) * gain, arguments={"gain": 0.5}),
        layers.Lambda(lambda t: tf.split(t, 2, axis=1)),
        layers.Lambda(lambda pair: pair[0] * pair[1], output_shape=lambda shapes: shapes[0]),
        layers.Lambda(lambda t: t[:, -1], output_shape=lambda shape: (shape[0], SIZE)),
        layers.Lambda(softplus),
        layers.Lambda(keras.applications.mobilenet_v2.preprocess_input),
    )
    result, x = imported(path := saved(model, name)), noise(2, 4, 3)
    assert "lambda_layers" in result.interface.repairs
    result.assert_gives({"x": x}, {"y": model(x)})
    refused("repair_disabled", path, off=["lambda_layers"])


@EACH_FILE
def test_the_line_that_a_refusal_shows_works(keras, name, saved, imported, refused, noise, tmp_path):
    steps = [keras.layers.Lambda(lambda t: t * SIZE, name="grow"), keras.layers.Lambda(lambda t: t + 1)]
    error = refused("lambda_layer", path := saved(model := with_layers(keras, *steps), name))
    assert "`grow` (it uses `SIZE`" in error.message
    given = yaml.safe_load(re.search(r"`(source.lambdas.*)`", error.hint)[1])["source.lambdas"]
    assert given == {"grow": "lambdas.py:for_grow"}
    (tmp_path / "lambdas.py").write_text("def for_grow(t):\n    return t * 3\n")
    function, x = PythonFile(tmp_path / "lambdas.py", "for_grow"), noise(1, 4, 3)
    imported(path, lambdas={"grow": function}).assert_gives({"x": x}, {"y": model(x)})
    refused("unknown_lambda", path, lambdas={"grwo": function})


def test_a_lambda_as_an_activation_is_rebuilt(saved, imported, noise):
    model, x = with_layers(keras, keras.layers.Dense(2, lambda t: t * tf.sigmoid(t))), noise(1, 4, 3)
    imported(saved(model, "model.keras")).assert_gives({"x": x}, {"y": model(x)})


def test_a_rebuilt_lambda_that_fails_is_named(saved, refused):
    layer = keras.layers.Lambda(lambda t: tf.abs(t, old=True), output_shape=(4, 3), name="dated")
    assert "`dated`" in refused("lambda_layer", saved(with_layers(keras, layer), "model.keras")).message


@pytest.mark.parametrize(
    "source",
    [
        "open('file', 'w')",
        "__import__('os')",
        "tf.io.write_file('file', x)",
        "tf.numpy_function(abs, [x], x.dtype)",
        "np.save('file', x)",
        "x.__class__",
        "tf.math.__loader__.get_data('file')",
        "keras.ops.map(print, x)",
        "keras.models.load_model('file')",
        "x.numpy()",
        "[each for each in x]",
        "x if x else -x",
    ],
)
def test_anything_beyond_known_ops_is_refused_before_any_call(source):
    with pytest.raises(Unreadable):
        rebuilt(eval(f"lambda x: {source}"))


@pytest.mark.parametrize("function", [lambda x: 9**9**9, lambda x: [x] * 10**12])
def test_a_huge_constant_is_not_computed(function):
    with pytest.raises(OverflowError):
        rebuilt(function).function(1)


def test_damaged_bytecode_is_refused_or_read_but_breaks_nothing():
    generator, refusals = random.Random(0), 0
    for code in [code for codes in BYTECODE.values() for code in codes] * 20:
        data = bytearray(base64.b64decode(code))
        data[generator.randrange(len(data))] = generator.randrange(256)
        try:
            rebuild([base64.b64encode(data).decode(), None, None], "", "keras")
        except Unreadable:
            refusals += 1
    assert refusals > 100


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_tensorflows_functions_as_activations(name, saved, imported, noise):
    model = with_layers(keras, *(keras.layers.Dense(3, each) for each in (tf.nn.relu, tf.nn.softmax)))
    imported(saved(model, name)).assert_gives({"x": (x := noise(1, 4, 3))}, {"y": model(x)})


def test_a_function_whose_name_keras_2_lost_is_given(saved, imported, refused, noise, tmp_path):
    path = saved(
        model := with_layers(tf_keras, tf_keras.layers.Lambda(tf.nn.softmax, name="top")), "model.h5"
    )
    assert "did not save which" in refused("lambda_layer", path).message
    (code := tmp_path / "lambdas.py").write_text("import tensorflow as tf\nfor_top = tf.nn.softmax\n")
    result = imported(path, lambdas={"top": PythonFile(code, "for_top")})
    result.assert_gives({"x": (x := noise(1, 4, 3))}, {"y": model(x)})
