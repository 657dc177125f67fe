"""Sources that need care: trained for int8, with token ids in floats, or with another tool's metadata."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild import BuildError, UsageError
from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import SAMPLES, Converted, normal, weights


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """It has the ops that tfmot adds, and they stay as a float conversion leaves them."""
    source = Converted.of(
        tmp_path_factory.mktemp("float"),
        lambda x: tf.nn.softmax(
            tf.reshape(
                tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 2, 8), 1, "SAME")), 2, 2, "VALID"),
                (1, 32),
            )
            @ weights(32, 4)
        ),
        x=normal(SAMPLES, 4, 4, 2),
    )
    model = flatbuffer.load(source.folder / "model.tflite")
    (graph,) = model.subgraphs

    def rounded(index, scale, zero_point):
        parameters = flatbuffer.schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
        stored = flatbuffer.add_tensor(graph, graph.tensors[index], "uint8", f"stored{index}", 0, parameters)
        real = flatbuffer.add_tensor(graph, graph.tensors[index], "float32", f"real{index}")
        graph.operators.append(flatbuffer.new_op(model, "QUANTIZE", 1, [index], [stored]))
        graph.operators.append(flatbuffer.new_op(model, "DEQUANTIZE", 1, [stored], [real]))
        return real

    learned = {"CONV_2D": (2 / 255, 128), "MAX_POOL_2D": (1 / 255, 0), "SOFTMAX": (4 / 255, 128)}
    ops, graph.operators = graph.operators, []
    for op in ops:
        if (name := flatbuffer.op_name(model, op)) in learned:
            op.inputs[0] = rounded(op.inputs[0], *learned[name])
        if name in ("CONV_2D", "FULLY_CONNECTED"):
            largest = np.abs(flatbuffer.constant(model, graph.tensors[op.inputs[1]])).max()
            op.inputs[1] = rounded(op.inputs[1], largest / 127, 128)
        graph.operators.append(op)
    return Converted(
        tmp_path_factory.mktemp("trained"), flatbuffer.to_bytes(model), {"x": normal(SAMPLES, 4, 4, 2)}
    )


@pytest.mark.parametrize("calibration", [False, True])
def test_a_model_that_was_trained_for_int8_keeps_its_learned_ranges(trained, calibration):
    quantized = trained.quantize(
        "int8", runtime="micro", calibration=calibration, io="int8", require_integer=True
    )
    assert "float32" not in map(flatbuffer.dtype_name, quantized.model.subgraphs[0].tensors)
    # Narrower than the samples, which calibration would have covered.
    assert quantized.interface.signature().inputs[0].scale == pytest.approx(2 / 255)
    assert quantized.error < 0.015


def test_it_takes_no_other_mode(trained):
    with pytest.raises(BuildError, match="trained for int8, and cannot take mode `dynamic`"):
        trained.quantize("dynamic")


def test_any_other_model_needs_samples(tmp_path):
    with pytest.raises(UsageError, match="needs calibration samples"):
        Converted.of(tmp_path, tf.tanh, x=normal(SAMPLES, 4)).quantize("int8", calibration=False)


@pytest.mark.parametrize("io", ["float32", "int8"])
def test_token_ids_in_floats_are_not_rounded(tmp_path, io):
    def model(ids, x):
        words = tf.gather(normal(1000, 8), tf.cast(tf.reshape(ids, (1, 2, 3))[:, 1], tf.int32))
        return tf.reshape(words, (1, 24)) @ weights(24, 4) + x

    ids = np.random.default_rng(0).integers(0, 1000, (SAMPLES, 6)).astype(np.float32)
    quantized = Converted.of(tmp_path, model, ids=ids, x=normal(SAMPLES, 4)).quantize(
        "int8", io=io, refine=False
    )
    assert {port.name: port.dtype for port in quantized.interface.signature().inputs} == {
        "ids": "float32",
        "x": io,
    }
    assert any("`ids` stays float32" in warning for warning in quantized.warnings) == (io == "int8")
    assert quantized.error < 0.03


def test_metadata_does_not_keep_the_quantizer_from_the_weights(tmp_path):
    x = normal(SAMPLES, 4, 4, 8)
    source = Converted.of(tmp_path / "bare", lambda x: tf.nn.conv2d(x, weights(3, 3, 8, 32), 1, "SAME"), x=x)
    model = flatbuffer.load(source.folder / "model.tflite")
    flatbuffer.set_metadata(model, "keep_stablehlo_constant", b"true")
    quantized = Converted(tmp_path, flatbuffer.to_bytes(model), {"x": x}).quantize("int8")
    assert quantized.input_types("CONV_2D") == [["int8", "int8", "int32"]]
    assert flatbuffer.metadata(quantized.model)["keep_stablehlo_constant"] == b"true"
