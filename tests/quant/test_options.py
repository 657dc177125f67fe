"""`skip`, `layers`, `io`, `min_runtime` and recipes."""

import json

import numpy as np
import pytest
import tensorflow as tf

from modelbuild import BuildError, File
from modelbuild_quant.scheme import PortTypes
from modelbuild_quant.stages import ApplyRecipe
from modelbuild_tflite import Release, first_release
from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import SAMPLES, Converted, normal, weights


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    def model(x, ids):
        for seed, name in enumerate(["dense", "dense_1", "dense_10"]):
            with tf.name_scope(f"net/{name}"):
                x = tf.nn.relu(x @ weights(64, 64, seed=seed))
        return {"y": tf.exp(x / 4), "waves": tf.sin(x), "next": ids + 1}

    ids = np.arange(SAMPLES, dtype=np.int32)[:, None]
    return Converted.of(tmp_path_factory.mktemp("layers"), model, x=normal(SAMPLES, 64), ids=ids)


def weight_types(quantized):
    return [types[1] for types in quantized.input_types("FULLY_CONNECTED")]


@pytest.mark.parametrize("mode", ["dynamic", "int8", "int16x8"])
@pytest.mark.parametrize(
    ("pattern", "skipped"),
    [
        ("dense", [0]),
        ("net/dense_1", [1]),
        ("*dense_1*", [1, 2]),
        (r"dense_\d+", [1, 2]),
        ("FULLY_CONNECTED", [0, 1, 2]),
        ("FullyConnected", [0, 1, 2]),
    ],
)
def test_skip_keeps_just_the_matching_layers_float(layers, mode, pattern, skipped):
    quantized = layers.quantize(mode, skip=(pattern,))
    assert weight_types(quantized) == ["float32" if place in skipped else "int8" for place in range(3)]
    assert [layer["reason"] for layer in quantized.float_layers].count("chosen") == len(skipped)
    assert quantized.records["quantization"]["weights_share"] == pytest.approx(1 - len(skipped) / 3, abs=0.01)
    assert quantized.error < 0.05


def test_a_pattern_that_matches_nothing_is_refused(layers):
    with pytest.raises(BuildError, match=r"`dence_1` under `quantization\.skip` matches no") as refusal:
        layers.quantize("dynamic", skip=("dense", "dence_1"))
    assert "`dense_1`" in refusal.value.hint


def test_layers_gives_single_layers_another_mode(layers):
    quantized = layers.quantize("int8", layers={"dense": "float16", "dense_1": "dynamic"})
    operands = [types[:2] for types in quantized.input_types("FULLY_CONNECTED")]
    assert operands == [["float32"] * 2, ["float32", "int8"], ["int8"] * 2]
    assert quantized.records["quantization"]["weights"]["float16"] == 64 * 64


def test_a_model_with_nothing_to_gain_says_so(layers):
    assert "left the whole model float" in layers.quantize("dynamic", min_elements=5000).warnings[0]


@pytest.mark.parametrize("skip", [(), ("dense",)])
@pytest.mark.parametrize(
    ("mode", "io", "inputs", "outputs"),
    [
        ("int8", "float32", "float32", "float32"),
        ("int8", "int8", "int8", "int8"),
        ("int8", "uint8", "uint8", "uint8"),
        ("int8", PortTypes(inputs="uint8"), "uint8", "float32"),
        ("int16x8", "int16", "int16", "int16"),
    ],
)
def test_io_retypes_the_float_ports_even_beside_a_float_layer(layers, mode, io, inputs, outputs, skip):
    quantized = layers.quantize(mode, io=io, skip=skip)
    signature = quantized.interface.signature()
    ports = {port.name: port for port in signature.inputs + signature.outputs}
    expected = {"x": inputs, "y": outputs, "waves": outputs, "ids": "int32", "next": "int32"}
    assert {name: port.dtype for name, port in ports.items()} == expected
    assert (ports["x"].scale is None) == (inputs == "float32")
    assert quantized.error < 0.05


@pytest.mark.parametrize("mode", ["dynamic", "weight_int8", "weight_int4", "int8", "int16x8"])
@pytest.mark.parametrize("oldest", [Release(2, 14), Release(2, 6)])
def test_min_runtime_picks_ops_that_it_has(layers, mode, oldest):
    quantized = layers.quantize(mode, min_runtime=oldest)
    opcodes = quantized.model.operatorCodes
    assert max(first_release(flatbuffer.opcode_name(each), each.version) for each in opcodes) <= oldest
    assert quantized.records["quantization"]["weights_share"] > 0.99
    assert quantized.error < 0.05


def test_min_runtime_says_what_it_changed(layers):
    (warning,) = layers.quantize("dynamic", min_runtime=Release(2, 14)).warnings
    assert "one scale for each weight tensor" in warning and "FULLY_CONNECTED version 12" in warning
    assert "need runtime 2.11" in layers.quantize("int8", min_runtime=Release(2, 6)).warnings[0]


@pytest.mark.parametrize("mode", ["float16", "dynamic", "int8"])
def test_a_quantized_source_is_refused(layers, tmp_path, mode):
    again = Converted(tmp_path, layers.quantize(mode).content, {})
    with pytest.raises(BuildError, match="already quantized"):
        again.quantize("dynamic")


def test_the_layer_that_loses_most_is_the_one_with_an_outlier(tmp_path):
    spiked = weights(64, 64).numpy()
    spiked[0] = 10

    def model(x):
        for name, matrix in {
            "first": weights(64, 64),
            "spiked": spiked,
            "last": weights(64, 64, seed=2),
        }.items():
            x = tf.tanh(tf.matmul(x, matrix, name=name))
        return x

    records = Converted.of(tmp_path, model, x=normal(SAMPLES, 64)).quantize("int8").records
    assert max(records["layers"], key=lambda layer: layer["error"])["name"].startswith("spiked")


def recipe(folder, regex=".*", **config):
    weights = {"num_bits": 8, "symmetric": True, "granularity": "CHANNELWISE", "dtype": "INT"}
    rule = {"regex": regex, "operation": "*", "algorithm_key": "min_max_uniform_quantize"}
    rule["op_config"] = {"weight_tensor_config": weights, "compute_precision": "INTEGER", **config}
    (folder / "recipe.json").write_text(json.dumps([rule]), encoding="utf-8-sig")
    return ApplyRecipe(File(folder / "recipe.json"))


ACTIVATIONS = {"num_bits": 8, "symmetric": False, "granularity": "TENSORWISE", "dtype": "INT"}


def test_a_recipe_quantizes_the_layers_that_it_names(layers, tmp_path):
    quantized = layers.apply(recipe(tmp_path, "dense_1/"), calibrate=False)
    assert weight_types(quantized) == ["float32", "int8", "float32"]
    assert quantized.error < 0.02


def test_a_static_recipe_uses_the_calibration(layers, tmp_path):
    quantized = layers.apply(recipe(tmp_path, activation_tensor_config=ACTIVATIONS), calibrate=True)
    assert [types[0] for types in quantized.input_types("FULLY_CONNECTED")] == ["int8"] * 3
    assert quantized.error < 0.05


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"regex": "convolution"}, "matches no layer"),
        ({"regex": "("}, "not a recipe"),
        ({"activation_tensor_config": ACTIVATIONS}, "needs samples"),
        ({"regex": "Sin|Exp|PartitionedCall"}, "quantizes nothing"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(layers, tmp_path, keys, words):
    with pytest.raises(BuildError, match=words):
        layers.apply(recipe(tmp_path, **keys), calibrate=False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"granularity": "channelwise"}, "rule 2 .* unknown `granularity`"),
        ({"num_bits": 5}, "rule 2 .* suits no op"),
    ],
)
def test_a_rule_that_would_be_ignored_is_refused_beside_a_valid_one(layers, tmp_path, change, words):
    stage = recipe(tmp_path, "dense_1/")
    (valid,), (faulty,) = (json.loads(stage.recipe.path.read_bytes()) for _ in range(2))
    faulty["regex"] = "dense_10/"
    faulty["op_config"]["weight_tensor_config"] |= change
    stage.recipe.path.write_text(json.dumps([valid, faulty]))
    with pytest.raises(BuildError, match=words):
        layers.apply(stage, calibrate=False)


def test_gptq_in_a_recipe_is_refused_since_it_would_leave_floats_labelled_as_integers(layers, tmp_path):
    stage = recipe(tmp_path)
    stage.recipe.path.write_bytes(
        stage.recipe.path.read_bytes().replace(b"min_max_uniform_quantize", b"GPTQ")
    )
    with pytest.raises(BuildError, match="asks for GPTQ"):
        layers.apply(stage, calibrate=False)
