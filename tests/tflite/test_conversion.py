import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from modelbuild.testing import Workspace
from modelbuild_tflite.conversion import diagnostics
from modelbuild_tflite.toolkit import flatbuffer
from tflite.models import artifact, normal, runner, save, trace, verdict

TWICE = "name: 'Twice' input_arg {name: 'x' type: DT_FLOAT} output_arg {name: 'y' type: DT_FLOAT}"
CUSTOM_GRAPH = """
node {name: "x" op: "Placeholder" attr {key: "dtype" value {type: DT_FLOAT}}
      attr {key: "shape" value {shape {dim {size: 2}}}}}
node {name: "doubled" op: "Twice" input: "x"}
"""


def unsupported(x):
    inverse = tf.linalg.inv(x[..., :2, :2], name="inverse")
    return {"y": tf.math.erf(tf.linalg.det(inverse[0, 0], name="determinant"))}


def collect_positives(x):
    def step(row, found):
        return row + 1, found.write(row, tf.boolean_mask(x[row], x[row] > 0))

    start = tf.TensorArray(tf.float32, 2, infer_shape=False)
    return {"y": tf.while_loop(lambda row, _: row < 2, step, (0, start))[1].stack()}


def save_ports(workspace):
    inputs = [keras.Input((size,), name=name) for name, size in (("zoom", 1), ("audio", 2), ("mask", 3))]
    joined = keras.layers.Concatenate()(inputs)
    outputs = [keras.layers.Dense(size, name=name)(joined) for name, size in (("z", 4), ("a", 5), ("m", 6))]
    keras.Model(inputs, outputs).save(workspace.root / "ports.keras")


def save_state(workspace):
    total, calls = tf.Variable([10.0, 20.0], name="total"), tf.Variable(5.0, name="calls")
    gain = tf.Variable(2.0, name="gain")

    def add(x):
        tf.while_loop(lambda turn: turn < 2, lambda turn: [turn + 1 + 0 * total.assign_add(x)[0]], [0.0])
        return {"calls": calls.assign_add(1.0)}

    signatures = {
        "add": trace(add, x=[2]),
        "serving_default": trace(lambda x: {"y": total * gain + x}, x=[2]),
    }
    save(workspace, "state", signatures, [total, calls, gain])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("conversion"))
    save_ports(workspace)
    save_state(workspace)
    signatures = {"pool": trace(unsupported, x=[1, 4, 4, 4, 2]), "flip": trace(lambda x: {"y": -x}, x=[1])}
    save(workspace, "unsupported", signatures, save_debug_info=True)
    save(workspace, "ragged", trace(collect_positives, x=[2, 3]))
    save(workspace, "infinite", trace(lambda x: {"y": tf.where(x > 0, x, -np.inf)}, x=[None, None]))
    save(workspace, "gelu", trace(lambda x: {"y": tf.nn.gelu(x @ normal(4, 4), name="act")}, x=[1, 4]))
    save(workspace, "unranked", trace(lambda x: {"y": -x}, x=None))
    history = tf.Variable([1.0], shape=[None], name="history")
    grow = trace(lambda x: {"y": tf.reduce_sum(history.assign(tf.concat([history, x], 0)))}, x=[1])
    save(workspace, "growing", grow, [history])
    grouped = keras.Sequential([keras.Input((3, 3, 4)), keras.layers.Conv2D(4, 3, groups=2)])
    grouped.export(workspace.root / "exported", verbose=False)
    workspace.write("custom.pbtxt", CUSTOM_GRAPH)
    custom = {"path": "custom.pbtxt", "op_defs": [TWICE]}
    targets = {
        "ports": {"source": "ports.keras"},
        "state": {"source": "state"},
        "unranked": {"source": "unranked"},
        "growing": {"source": "growing"},
        "exported": {"source": "exported"},
        "stateless": {"source": "state", "options": {"resource_variables": False}},
        "unsupported": {"source": "unsupported"},
        "flex": {"source": "unsupported", "options": {"flex_ops": True}},
        "ragged": {"source": "ragged"},
        "ragged_flex": {"source": "ragged", "options": {"flex_ops": True}},
        "custom_refused": {"source": custom},
        "custom": {"source": custom, "options": {"custom_ops": True}},
        "infinite": {"source": "infinite"},
        "finite": {
            "source": "infinite",
            "options": {"converter_flags": {"canonicalizing_inf_as_min_max_float": True}},
            "check": False,
        },
        "misspelt_flag": {"source": "gelu", "options": {"converter_flags": {"unfold_batch_matmul": True}}},
        "mistyped_flag": {"source": "gelu", "options": {"converter_flags": {"unfold_batchmatmul": "often"}}},
        "gelu": {
            "source": "gelu",
            "options": {"min_runtime": "2.9", "mlir": True, "metadata": {"by": "Zoë"}},
        },
        "too_new": {"source": "gelu", "options": {"min_runtime": "2.8"}},
    }
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace


@pytest.fixture(scope="module")
def build(project):
    return project.build("//...", "-k")


def test_inputs_and_outputs_keep_their_names_and_order(build):
    assert verdict(build, "ports") == "passed"
    interpreter = Interpreter(str(artifact(build, "ports")))
    ports = interpreter.get_input_details() + interpreter.get_output_details()
    found = [(port["name"], *port["shape_signature"]) for port in ports]
    assert found == [
        (name, -1, size + 1) for size, name in enumerate(["zoom", "audio", "mask", "z", "a", "m"])
    ]


def test_variables_start_from_their_saved_values_and_are_shared_by_signatures(build):
    assert verdict(build, "state") == "passed"
    interpreter = Interpreter(str(artifact(build, "state")))
    add, read = map(interpreter.get_signature_runner, ("add", "serving_default"))
    zeros, ones = np.zeros(2, np.float32), np.ones(2, np.float32)
    assert read(x=zeros)["y"].tolist() == [20, 40]
    assert [add(x=ones)["calls"], add(x=ones)["calls"]] == [6, 7]
    assert read(x=zeros)["y"].tolist() == [28, 48]


def test_only_written_variables_stay_and_are_initialized_by_name(build):
    model = flatbuffer.load(artifact(build, "state"))
    initializer = model.subgraphs[model.subgraphs[0].operators[0].builtinOptions.initSubgraphIndex]
    handles = [op for op in initializer.operators if flatbuffer.op_name(model, op) == "VAR_HANDLE"]
    assert [op.builtinOptions.sharedName for op in handles] == [b"calls", b"total"]


def test_the_default_signature_is_the_first_subgraph(build):
    outputs = Interpreter(str(artifact(build, "state"))).get_output_details()
    assert [output["name"] for output in outputs] == ["y"]


def test_the_two_names_of_a_keras_export_share_one_subgraph(build):
    assert verdict(build, "exported") == "passed"
    model = flatbuffer.load(artifact(build, "exported"))
    signatures = {definition.signatureKey: definition.subgraphIndex for definition in model.signatureDefs}
    assert (signatures, len(model.subgraphs)) == ({b"serve": 0, b"serving_default": 0}, 1)


def test_a_variable_that_grows_is_refused(build):
    error = build.target(":growing")["error"]
    assert (error["code"], "`history`" in error["message"]) == ("variable_shape", True)


def test_resource_variables_false_names_the_variables_and_the_option(build):
    error = build.target(":stateless")["error"]
    assert error["code"] == "resource_variables"
    assert "`calls`, `total`" in error["message"]
    assert "resource_variables" in error["message"]


def test_every_unsupported_op_is_listed_with_its_node_and_line(build):
    error = build.target(":unsupported")["error"]
    line = unsupported.__code__.co_firstlineno
    summary, *places = error["message"].splitlines()
    assert error["code"] == "needs_flex_ops"
    assert "flex_ops: true" in error["hint"]
    assert "source.signatures: [flip]" in error["hint"]
    assert all(
        word in summary for word in ("MatrixDeterminant, MatrixInverse", "Erf", "ERROR_NEEDS_FLEX_OPS")
    )
    assert [place.split(", ")[0] for place in places] == [
        "MatrixDeterminant (node determinant",
        "MatrixInverse (node inverse",
    ]
    assert places[1].endswith(f"test_conversion.py:{line + 1})")


def test_flex_ops_build_but_are_unchecked(build):
    assert verdict(build, "flex") == "unchecked"
    report = build.report(":flex")
    assert report["tflite"]["custom_ops"] == ["FlexErf", "FlexMatrixDeterminant", "FlexMatrixInverse"]
    assert "Flex" in report["check"]["reason"]


def test_a_loop_with_results_of_unknown_size_needs_flex(build):
    assert build.target(":ragged")["error"]["code"] == "dynamic_loop"
    assert "FlexTensorListSetItem" in build.report(":ragged_flex")["tflite"]["custom_ops"]


def test_custom_ops_are_off_by_default(build):
    error = build.target(":custom_refused")["error"]
    assert (error["code"], "Twice (node doubled)" in error["message"]) == ("needs_custom_ops", True)
    assert verdict(build, "custom") == "unchecked"
    assert build.report(":custom")["tflite"]["custom_ops"] == ["Twice"]


def test_infinity_stays_infinite_unless_a_converter_flag_says_otherwise(build):
    x = np.array([[2, -2]], np.float32)
    assert runner(build, "infinite")(x=x)["y"].tolist() == [[2, -np.inf]]
    assert runner(build, "finite")(x=x)["y"].tolist() == [[2, np.finfo(np.float32).min]]


def test_an_input_of_unknown_size_is_checked_and_warned_of(build):
    assert verdict(build, "infinite") == "passed"
    assert "must resize" in build.report(":infinite")["warnings"][0]


def test_an_input_of_unknown_rank_is_warned_of(build):
    assert "stored as a scalar" in build.report(":unranked")["warnings"][0]


def test_a_wrong_converter_flag_is_a_mistake_in_the_build_file(build):
    misspelt, mistyped = (build.target(f":{name}_flag")["error"] for name in ("misspelt", "mistyped"))
    assert misspelt["hint"] == "did you mean `unfold_batchmatmul`?"
    assert "cannot be 'often'" in mistyped["message"]
    assert {misspelt["code"], mistyped["code"]} == {"usage"}
    assert "BUILD.yaml:" in misspelt["location"]


def test_min_runtime_names_the_op_that_is_too_new(build):
    assert verdict(build, "gelu") == "passed"
    assert "GELU version 1 needs 2.9" in build.target(":too_new")["error"]["message"]


def test_export_options_share_one_conversion(build):
    conversions = [stage["targets"] for stage in build.json["stages"] if stage["name"] == "tflite.convert"]
    assert {"//:gelu", "//:too_new"} in map(set, conversions)


def test_metadata_holds_tags_entries_and_the_oldest_runtime(build):
    metadata = flatbuffer.metadata(flatbuffer.load(artifact(build, "gelu")))
    assert json.loads(metadata.pop("saved_model_tags")) == ["serve"]
    assert metadata == {"min_runtime_version": b"2.9.0".ljust(16, b"\0"), "by": "Zoë".encode()}


def test_mlir_text_is_written_on_request(build):
    (text,) = [path.read_text() for path in build.outputs(":gelu") if path.name == "gelu.mlir"]
    assert "tfl.fully_connected" in text
    assert "tfl.gelu" in text


def test_dump_ir_converts_again_and_changes_nothing(project, build):
    before = artifact(build, "gelu").read_bytes()
    again = project.build(":gelu", "--dump-ir", "ir")
    assert "tflite.convert" in again.ran
    assert any("tfl.gelu" in path.read_text() for path in (project.root / "ir").rglob("*_after.mlir"))
    assert artifact(again, "gelu").read_bytes() == before


def test_warnings_are_the_converters_remarks_on_the_model():
    printed = [
        "W0000 00:00:1.2 3 tf_tfl_flatbuffer_helpers.cc:425] Ignored output_format.",
        'loc("a"): warning: quantization scale is zero',
        'loc("b"): warning: quantization scale is zero',
    ]
    assert diagnostics.warnings(printed) == ["converter: quantization scale is zero"]
