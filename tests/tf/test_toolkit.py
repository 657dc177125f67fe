"""The public toolkit, used as another plugin would."""

import numpy as np
import pytest
import tensorflow as tf

from modelbuild import Context
from modelbuild_formats import Interface, Repairs
from modelbuild_tf import Needs, toolkit


def test_a_function_becomes_a_model_with_its_names_state_and_needs(tmp_path):
    total = tf.Variable(1.0, name="total")

    def call(x, y):
        return {"z/b:0": x * total.assign_add(1.0), "input.1": y}

    specs = {"onnx::x": tf.TensorSpec([None, 2]), "input.1": tf.TensorSpec([3], tf.int64)}
    toolkit.save(toolkit.from_function(call, specs, Needs(static_batch=True), Repairs()), tmp_path)

    interface = Interface.read(tmp_path)
    assert [(port.name, port.shape) for port in interface.signature().outputs] == [
        ("z/b:0", (1, 2)),
        ("input.1", (3,)),
    ]
    assert [variable.name for variable in interface.state] == ["total"]
    assert interface.repairs == ("static_batch",)
    model = toolkit.load(tmp_path)
    inputs = {"onnx::x": np.ones((1, 2)), "input.1": np.arange(3)}
    assert [model.call("serving_default", inputs)["z/b:0"][0, 0] for _ in range(2)] == [2, 3]


@pytest.mark.parametrize(("off", "batch"), [((), 1), (("static_batch",), None)])
def test_a_saved_model_becomes_a_model_that_a_pass_can_edit(tmp_path, off, batch):
    module = tf.Module()
    module.call = tf.function(lambda x: {"y": tf.nn.relu(x)}, input_signature=[tf.TensorSpec([None, 2])])
    tf.saved_model.save(module, str(tmp_path / "source"), signatures=module.call)
    repairs = Repairs(Context({}, tmp_path, disabled_repairs=off))
    toolkit.save(toolkit.from_saved_model(tmp_path / "source", Needs(static_batch=True), repairs), tmp_path)

    def drop_relus(program):
        for node in program.nodes():
            if node.op == "Relu":
                node.forward(*node.inputs)

    assert "Relu" in toolkit.freeze(tmp_path).ops("serving_default")
    edited = toolkit.freeze(tmp_path, drop_relus)
    assert "Relu" not in edited.ops("serving_default")
    assert edited.interface.signature().inputs[0].shape == (batch, 2)
