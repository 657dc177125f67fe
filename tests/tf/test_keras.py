import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from keras import layers

from modelbuild import PythonFile
from modelbuild_tf.frozen import freeze
from modelbuild_tf.stages import ImportModel

BOTH_VERSIONS = pytest.mark.parametrize("keras", [keras, tf_keras], ids=["keras3", "keras2"])

CUSTOM = """\
import keras


class Gain(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=(shape[-1],))

    def call(self, x):
        return x * self.gain


class Net(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.dense = keras.layers.Dense(2)

    def call(self, features):
        y = self.dense(features)
        if keras.ops.sum(features) > 0:
            y = -y
        return y


class Gap(keras.Model):
    def call(self, a, b):
        return a - b


def cube(x):
    return x**3
"""


@pytest.fixture
def custom(tmp_path):
    (path := tmp_path / "own_layers.py").write_text(CUSTOM)
    return PythonFile(path)


def chain(keras, shape, *steps, **input_settings):
    y = x = keras.Input(shape, name="x", **input_settings)
    for step in steps:
        y = step(y)
    return keras.Model(x, y)


@BOTH_VERSIONS
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_each_file_format_loads_for_inference(keras, name, saved, imported, noise):
    normalization = keras.layers.BatchNormalization(moving_mean_initializer="ones")
    steps = [
        keras.layers.Conv2D(2, 3),
        normalization,
        keras.layers.Dropout(0.5),
        keras.layers.Flatten(name="y"),
    ]
    model, x = keras.Sequential([keras.Input((4, 4, 1), name="x"), *steps]), noise(3, 4, 4, 1)
    result = imported(saved(model, name))
    result.assert_gives({"x": x}, {"y": model(x)})
    assert result.inputs["x"].shape == (None, 4, 4, 1)
    assert result.interface.repairs == (("keras2_config",) if keras is tf_keras else ())
    assert result.stage.preload[-1] == keras.__name__
    assert not result.interface.state
    assert not result.interface.unchecked


@BOTH_VERSIONS
def test_lists_keep_the_models_names_and_order(keras, saved, imported, noise):
    z, a = keras.Input((2,), name="z"), keras.Input((2,), name="a")
    model = keras.Model(
        [z, a], [keras.layers.Subtract(name="less")([z, a]), keras.layers.Dense(1, name="d")(a)]
    )
    result = imported(path := saved(model, "model.keras"), inputs={"a": {"shape": (3, 2)}})
    assert (list(result.inputs), list(result.outputs)) == (["z", "a"], ["less", "d"])
    given = {"z": noise(3, 2), "a": noise(3, 2)}
    expected = dict(zip(["less", "d"], model(list(given.values())), strict=True))
    result.assert_gives(given, expected)

    declared = imported(path, inputs={"a": {}, "z": {}}, outputs=("d", "less"))
    assert (list(declared.inputs), list(declared.outputs)) == (["a", "z"], ["d", "less"])
    declared.assert_gives(given, expected)


@BOTH_VERSIONS
def test_dict_keys_name_inputs_and_outputs(keras, saved, imported, noise):
    inputs = {"right": keras.Input((2,), name="first"), "left": keras.Input((2,), name="second")}
    difference = keras.layers.Subtract()([inputs["left"], inputs["right"]])
    model = keras.Model(inputs, {"gap": difference, "echo": keras.layers.ReLU()(inputs["left"])})
    given = {"left": noise(1, 2), "right": noise(1, 2)}
    expected = {"gap": given["left"] - given["right"], "echo": np.maximum(given["left"], 0)}
    imported(saved(model, "model.keras")).assert_gives(given, expected)


def test_nested_outputs_are_named_by_their_path(saved, imported):
    x = keras.Input((2,), name="x")
    model = keras.Model(x, {"head": {"up": x + 1, "down": x - 1}, "pair": [x * 2, x * 3]})
    x = np.ones((1, 2), np.float32)
    expected = {"head_up": x + 1, "head_down": x - 1, "pair_0": x * 2, "pair_1": x * 3}
    imported(saved(model, "model.keras")).assert_gives({"x": x}, expected)


@BOTH_VERSIONS
def test_a_sequential_that_was_never_built_needs_a_shape(keras, saved, imported, refused, noise):
    path = saved(keras.Sequential([keras.layers.ReLU(name="y")]), "model.keras")
    assert "shape" in refused("unknown_shape", path).hint
    x = noise(1, 3)
    imported(path, inputs={"x": {"shape": (1, 3)}}).assert_gives({"x": x}, {"y": np.maximum(x, 0)})


@BOTH_VERSIONS
def test_a_sequential_built_by_a_call_can_be_given_another_batch(keras, saved, imported, noise):
    model, x = keras.Sequential([keras.layers.Dense(2, name="y")]), noise(5, 3)
    model(x)
    (name,) = imported(path := saved(model, "model.keras")).inputs
    result = imported(path, inputs={name: {"shape": (None, 3)}})
    assert result.inputs[name].shape == (None, 3)
    result.assert_gives({name: x[:2]}, {"y": model(x[:2])})


def test_a_subclassed_model_may_branch_on_its_input(custom, saved, imported, noise):
    model, x = custom.load().Net(), np.abs(noise(4, 3))
    model.dense.build(x.shape)
    model._build_shapes_dict = {"features_shape": x.shape}
    model.built = True
    result = imported(saved(model, "model.keras"), python=(custom,))
    result.assert_gives({"features": x[:2]}, {"output_0": -model.dense(x[:2])})
    result.assert_gives({"features": -x}, {"output_0": model.dense(-x)})


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_custom_layers_come_from_python_files(name, custom, saved, imported, refused, noise):
    own = custom.load()
    model, x = chain(keras, (3,), own.Gain(), layers.Activation(own.cube, name="y")), noise(1, 3)
    path = saved(model, name)
    error = refused("missing_custom_layer", path)
    assert "Gain" in error.message
    assert "python" in error.hint
    imported(path, python=(custom,)).assert_gives({"x": x}, {"y": model(x)})


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_inspect_outlines_a_model_whose_code_it_lacks(name, custom, saved, workspace):
    done = workspace.command("inspect", saved(chain(keras, (3,), custom.load().Gain()), name), "--json")
    assert json.loads(done.stdout)["ops"] == {"InputLayer": 1, "Gain": 1}
    assert (done.returncode, "only an outline" in done.stderr) == (0, True)


def test_a_module_that_the_file_names_is_not_imported(saved, refused, tmp_path, monkeypatch):
    (tmp_path / "marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    original = zipfile.ZipFile(saved(chain(tf_keras, (3,), tf_keras.layers.ReLU()), "model.keras"))
    config = json.loads(original.read("config.json"))
    config["config"]["layers"][1]["module"] = "marker"
    with zipfile.ZipFile(path := tmp_path / "edited.keras", "w") as edited:
        for name in original.namelist():
            edited.writestr(name, json.dumps(config) if name == "config.json" else original.read(name))
    refused("missing_custom_layer", path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "entry",
    [
        {"class_name": "function", "config": "unknown", "module": "builtins", "registered_name": "print"},
        {"class_name": "function", "config": "os.getcwd", "module": "keras.src.utils.io_utils"},
        {"class_name": "TFOpLambda", "config": {"function": "load_op_library"}},
        {"class_name": "InstanceProperty", "config": {"attr_name": "__class__"}},
        {"class_name": "__numpy__", "layers": [{"class_name": "Marker", "module": "marker"}]},
    ],
)
def test_no_other_name_in_the_file_leads_to_code(saved, refused, tmp_path, entry):
    original = zipfile.ZipFile(saved(chain(tf_keras, (3,), tf_keras.layers.ReLU()), "model.keras"))
    config = json.loads(original.read("config.json"))
    config["config"]["layers"][1]["config"]["max_value"] = entry
    with zipfile.ZipFile(path := tmp_path / "edited.keras", "w") as edited:
        for name in original.namelist():
            edited.writestr(name, json.dumps(config) if name == "config.json" else original.read(name))
    refused("missing_custom_layer", path)


@BOTH_VERSIONS
def test_an_rnns_batch_is_pinned_only_when_loops_must_be_static(keras, saved, imported, noise):
    both_ways = keras.layers.Bidirectional(keras.layers.GRU(2, return_sequences=True))
    model, x = chain(keras, (5, 3), both_ways, keras.layers.LSTM(2, name="y")), noise(2, 5, 3)
    path = saved(model, "model.keras")
    imported(path).assert_gives({"x": x}, {"y": model(x)})

    pinned = imported(path, needs=["static_loops"])
    assert "static_batch" in pinned.interface.repairs
    assert (pinned.inputs["x"].shape, pinned.outputs["y"].shape) == ((1, 5, 3), (1, 2))
    pinned.assert_gives({"x": x[:1]}, {"y": model(x[:1])})

    unrolled = imported(path, needs=["no_loops", "static_loops"])
    assert "unrolled_rnn" in unrolled.interface.repairs
    assert not any("While" in op for op in unrolled.ops)
    unrolled.assert_gives({"x": x}, {"y": model(x)})


def test_a_stateful_rnn_keeps_its_state_until_a_reset(saved, imported, noise):
    model, x = chain(keras, (2, 3), layers.GRU(2, stateful=True, name="y"), batch_size=1), noise(1, 2, 3)
    result = imported(saved(model, "model.keras"))
    first, second = model(x).numpy(), model(x).numpy()
    assert [variable.shape for variable in result.interface.state] == [(1, 2)]
    result.assert_gives({"x": x}, {"y": first}, {"y": second})
    reference = result.reference()
    reference.call("serving_default", {"x": x})
    reference.reset()
    np.testing.assert_allclose(reference.call("serving_default", {"x": x})["y"], first, atol=1e-6)


@BOTH_VERSIONS
def test_text_vectorization_brings_its_vocabulary(keras, saved, imported):
    vectorize = keras.layers.TextVectorization(output_sequence_length=3, name="y")
    vectorize.adapt(["the cat sat", "the dog"])
    model, x = chain(keras, (1,), vectorize, dtype="string"), np.array([[b"The dog ran"]], object)
    imported(saved(model, "model.keras")).assert_gives({"x": x}, {"y": vectorize([["The dog ran"]])})


def test_an_integer_lookup_brings_its_vocabulary(saved, imported):
    model = chain(keras, (2,), layers.IntegerLookup(vocabulary=[10, 20], name="y"), dtype="int64")
    imported(saved(model, "model.keras")).assert_gives({"x": [[20, 7]]}, {"y": [[2, 0]]})


@BOTH_VERSIONS
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_an_embedding_bounds_its_input(keras, dtype, saved, imported):
    model = chain(keras, (4,), keras.layers.Embedding(17, 2, mask_zero=True), dtype=dtype)
    assert imported(saved(model, "model.keras")).inputs["x"].bounds == (0, 16)


@pytest.mark.parametrize("narrow", ["float16", "bfloat16"])
def test_mixed_precision_becomes_float32_on_request(narrow, saved, imported, noise):
    model, x = chain(keras, (3,), layers.Dense(2, dtype=f"mixed_{narrow}", name="y")), noise(1, 3)
    path = saved(model, "model.keras")
    assert imported(path, needs=["float32"], off=["mixed_float16"]).outputs["y"].dtype == narrow
    result = imported(path, needs=["float32"])
    assert (result.interface.repairs, result.interface.precision) == (("mixed_float16",), narrow)
    assert result.outputs["y"].dtype == "float32"
    assert "Cast" not in result.ops
    result.assert_gives({"x": x}, {"y": x @ model.get_weights()[0]}, tolerance=0.03)


def test_a_file_saved_on_windows_keeps_its_weights(saved, imported, refused, noise, tmp_path):
    model, x = chain(tf_keras, (3,), tf_keras.layers.Dense(2, name="y")), noise(1, 3)
    original = zipfile.ZipFile(saved(model, "model.keras"))
    with h5py.File(weights := original.extract("model.weights.h5", tmp_path), "r+") as file:
        for layer in list(file["layers"]):
            file.move(f"layers/{layer}", f"layers\\{layer}")
        del file["layers"]
    with zipfile.ZipFile(path := tmp_path / "windows.keras", "w") as archive:
        archive.write(weights, "model.weights.h5")
        for name in ("config.json", "metadata.json"):
            archive.writestr(name, original.read(name))
    result = imported(path)
    assert "windows_paths" in result.interface.repairs
    result.assert_gives({"x": x}, {"y": model(x)})
    refused("repair_disabled", path, off=["windows_paths"])


def test_keras_2_layers_that_keras_3_rejects(saved, imported, refused, noise):
    x = tf_keras.Input((4, 4, 2), name="x")
    model = tf_keras.Model(x, tf_keras.layers.DepthwiseConv2D(3, name="block/y")(x * 2.0))
    path, x = saved(model, "model.h5"), noise(1, 4, 4, 2)
    imported(path).assert_gives({"x": x}, {"block/y": model(x)})
    with pytest.raises(Exception, match="TFOpLambda"):
        imported(path, off=["keras2_config"])


def test_weights_alone_are_refused(refused, tmp_path):
    chain(keras, (3,), layers.Dense(2)).save_weights(path := tmp_path / "model.weights.h5")
    assert "architecture" in refused("weights_only", path).message


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_truncated_file_is_called_so(name, saved, refused):
    path = saved(chain(keras, (3,), layers.Dense(2)), name)
    path.write_bytes(path.read_bytes()[:-900])
    assert "truncated" in refused("truncated_source", path).message


@BOTH_VERSIONS
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_needs_that_cannot_affect_a_file_are_dropped(keras, name, saved):
    needs = {"no_loops": True, "static_loops": True, "float32": True}
    plain = saved(chain(keras, (3,), keras.layers.Dense(2)), name)
    assert ImportModel().with_needs(needs, plain) == ImportModel().with_needs({}, plain)
    recurrent = saved(chain(keras, (2, 3), keras.layers.SimpleRNN(2)), name)
    assert ImportModel().with_needs(needs, recurrent).no_loops


def test_a_custom_loss_needs_no_code(custom, saved, imported, noise):
    model, x = chain(keras, (3,), layers.Dense(2, name="y")), noise(1, 3)
    model.compile(loss=custom.load().cube)
    imported(saved(model, "model.keras")).assert_gives({"x": x}, {"y": model(x)})


def test_a_custom_activation_in_a_keras_2_hdf5_file(saved, imported, noise, tmp_path):
    (path := tmp_path / "activations.py").write_text("def square(x):\n    return x * x\n")
    dense = tf_keras.layers.Dense(2, PythonFile(path).load().square, name="y")
    model, x = chain(tf_keras, (3,), dense), noise(1, 3)
    imported(saved(model, "model.h5"), python=(PythonFile(path),)).assert_gives({"x": x}, {"y": model(x)})


def test_a_call_with_several_arguments_takes_the_declared_inputs(custom, saved, imported, refused, noise):
    model, a, b = custom.load().Gap(), noise(1, 3), noise(1, 3)
    model(a, b)
    refused("unknown_shape", path := saved(model, "model.keras"), python=(custom,))
    result = imported(path, python=(custom,), inputs={name: {"shape": (1, 3)} for name in "ab"})
    result.assert_gives({"a": a, "b": b}, {"output_0": a - b})


@BOTH_VERSIONS
def test_weights_that_were_never_saved_are_not_made_up(keras, saved, refused):
    path = saved(keras.Sequential([keras.layers.Dense(2)]), "model.keras")
    refused("missing_variables", path, inputs={"x": {"shape": (1, 3)}})


def test_the_seed_of_an_rnns_dropout_is_no_state(saved, imported, noise):
    model, x = (
        chain(keras, (2, 3), layers.GRU(2, dropout=0.2, recurrent_dropout=0.1, name="y")),
        noise(1, 2, 3),
    )
    result = imported(path := saved(model, "model.keras"))
    assert (result.interface.repairs, result.interface.state) == (("idle_seed",), ())
    result.assert_gives({"x": x}, {"y": model(x)})
    first, second = (freeze(imported(path, off=["idle_seed"]).folder).variables[0].value for _ in range(2))
    assert first.tolist() == second.tolist()


def test_a_keras_file_of_a_label_keeps_every_need():
    stage = ImportModel(format=ImportModel.suffixes[".keras"]).with_needs(
        {"no_loops": True, "float32": True}, None
    )
    assert stage.no_loops
    assert stage.float32
