import io
import json
import zipfile

import numpy as np
import pytest

from modelbuild.testing import Workspace
from modelbuild_tflite.source.description import quantization_mode
from modelbuild_tflite.toolkit import flatbuffer, schema
from tflite.models import Graph, artifact, dense, normal, quantized_relu, repairs, runner, verdict

WEIGHTS = normal(3, 5)


def embedding():
    graph = Graph()
    ids = graph.op("CAST", [graph.input("ids", (1, 6))], graph.tensor("cast", (1, 6), "int32"))
    table = graph.constant("table", WEIGHTS)
    return graph.content(
        graph.op("GATHER", [table, ids], graph.tensor("y", (1, 6, 5)), schema.GatherOptionsT())
    )


def unassigned_variable():
    graph = Graph()
    handle = graph.op(
        "VAR_HANDLE", [], graph.tensor("h", (), "resource"), schema.VarHandleOptionsT("", "kernel")
    )
    return graph.content(graph.op("READ_VARIABLE", [handle], graph.tensor("y", (2,))))


def empty_table():
    graph = Graph()
    options = schema.HashtableOptionsT(1, schema.TensorType.STRING, schema.TensorType.INT64)
    table = graph.op("HASHTABLE", [], graph.tensor("vocabulary", (1,), "resource"), options)
    inputs = [table, graph.input("words", (2,), "string"), graph.constant("default", np.array([-1]))]
    return graph.content(graph.op("HASHTABLE_FIND", inputs, graph.tensor("ids", (2,), "int64")))


def mismatched_shapes():
    graph = Graph()
    inputs = [graph.input("x", (1, 4)), graph.constant("bias", normal(3))]
    return graph.content(graph.op("ADD", inputs, graph.tensor("y", (1, 4)), schema.AddOptionsT()))


def on_any_batch(op, operand, result_shape):
    graph = Graph()
    inputs = [graph.input("x", (None, 4)), graph.constant("operand", np.array(operand, np.int32))]
    return graph.content(graph.op(op, inputs, graph.tensor("y", result_shape)))


def without_ops():
    graph = Graph()
    graph.input("x", (1, 4))
    return graph.content(graph.tensor("y", (1, 4)))


def positive_places():
    graph = Graph()
    x = graph.input("x", (3,))
    is_positive = graph.op(
        "GREATER", [x, graph.constant("zero", np.zeros(1, "f4"))], graph.tensor("", (3,), "bool")
    )
    places = graph.op("WHERE", [is_positive], graph.tensor("places", (None, 1), "int64"))
    return graph.content(places, graph.op("NEG", [x], graph.tensor("negated", (3,))))


def wasteful():
    graph = Graph()
    flatbuffer.add_opcode(graph.model, "GELU", 3)
    flatbuffer.add_buffer(graph.model, normal(4096))
    y, almost = graph.input("x", (4096,)), normal(4096)
    almost[1] += 1
    for index, bias in enumerate([normal(4096), almost, normal(4096)]):
        inputs = [y, graph.constant(f"bias_{index}", bias)]
        y = graph.op("ADD", inputs, graph.tensor(f"sum_{index}", (4096,)), schema.AddOptionsT())
    return graph.content(y)


def with_labels(content):
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\nfox\n")
    return file.getvalue()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("sources"))
    files = {
        "dense": with_labels(dense(WEIGHTS, batch=None)),
        "quantized": quantized_relu(),
        "embedding": embedding(),
        "unassigned": unassigned_variable(),
        "empty_table": empty_table(),
        "mismatched": mismatched_shapes(),
        "mismatched_batch": on_any_batch("TRANSPOSE", [2, 1, 0], (4, None)),
        "seven_rows": on_any_batch("RESHAPE", [28], (28,)),
        "without_ops": without_ops(),
        "places": positive_places(),
        "truncated": dense(WEIGHTS)[:-7],
        "wasteful": wasteful(),
        "recent": dense(WEIGHTS, version=12),
    }
    targets = {name: {"source": workspace.write(f"{name}.bin", content)} for name, content in files.items()}
    targets["recent"]["options"] = targets["wasteful"]["options"] = {"min_runtime": "2.14"}
    targets["seven_rows"]["check"] = False
    targets["relabelled"] = {"source": ":dense", "options": {"metadata": {"stage": "second"}}}
    targets["unnamed"] = {"source": "dense.bin", "repairs": {"missing_signature": False}}
    workspace.targets(targets, defaults={"backend": "tflite"})
    return workspace


@pytest.fixture(scope="module")
def build(project):
    return project.build("//...", "-k")


def test_a_model_without_a_signature_gets_one(build):
    assert (verdict(build, "dense"), repairs(build, "dense")) == ("passed", ["missing_signature"])
    x = normal(2, 5)
    np.testing.assert_allclose(runner(build, "dense", "serving_default")(x=x)["y"], x @ WEIGHTS.T, rtol=1e-5)


def test_a_label_is_a_source_and_packed_files_survive_both_steps(build):
    assert verdict(build, "relabelled") == "passed"
    path = artifact(build, "relabelled")
    assert flatbuffer.metadata(flatbuffer.load(path))["stage"] == b"second"
    assert zipfile.ZipFile(path).read("labels.txt") == b"cat\ndog\nfox\n"


def test_a_quantized_model_reports_its_scales(build):
    report = build.report(":quantized")
    ports = [
        (port["dtype"], port["scale"], port["zero_point"]) for port in report["inputs"] + report["outputs"]
    ]
    assert ports == [("int8", 0.5, -3), ("int8", 0.25, -128)]
    assert verdict(build, "quantized") == "passed"


def test_real_numbers_are_quantized_on_the_way_in_and_restored_on_the_way_out(project, build):
    np.savez(project.root / "in.npz", x=np.array([[-7, 1.3, 20, 1e6]], np.float32))
    done = project.command("run", ":quantized", "--inputs", "in.npz", "--outputs", "out.npz")
    assert done.returncode == 0, done.stderr
    assert np.load(project.root / "out.npz")["y"].tolist() == [[0, 1.5, 20, 63.75]]


def test_an_empty_output_is_read_with_the_others(project, build):
    np.savez(project.root / "negative.npz", x=np.array([-1, -2, -3], np.float32))
    done = project.command("run", ":places", "--inputs", "negative.npz", "--outputs", "places.npz")
    assert done.returncode == 0, done.stderr
    outputs = np.load(project.root / "places.npz")
    assert (outputs["places"].shape, outputs["negated"].tolist()) == ((0, 1), [1, 2, 3])


def test_a_model_that_takes_only_one_odd_batch_builds_with_a_warning(build):
    target = build.target(":seven_rows")
    assert (target["error"], "for a batch of 1" in str(target["warnings"])) == (None, True)


def test_indices_are_drawn_from_the_rows_of_their_table(build):
    assert verdict(build, "embedding") == "passed"
    assert build.report(":embedding")["inputs"][0]["bounds"] == [0, 2]


def test_equal_constants_are_stored_once_and_unused_parts_go(build):
    assert verdict(build, "wasteful") == "passed"
    model = flatbuffer.load(artifact(build, "wasteful"))
    assert [flatbuffer.opcode_name(opcode) for opcode in model.operatorCodes] == ["ADD"]
    assert artifact(build, "wasteful").stat().st_size // normal(4096).nbytes == 2


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("unassigned", "unassigned_variable", "`kernel`"),
        ("empty_table", "empty_table", "`vocabulary`"),
        ("mismatched", "invalid_model", "(ADD) failed to prepare"),
        ("mismatched_batch", "invalid_model", "(TRANSPOSE) failed to prepare"),
        ("without_ops", "empty_model", "has no ops"),
        ("truncated", "damaged_model", "truncated.bin is a damaged or truncated"),
        ("recent", "runtime_too_old", "FULLY_CONNECTED version 12 needs 2.17"),
        ("unnamed", "repair_disabled", "no signature"),
    ],
)
def test_a_faulty_model_is_refused_with_its_cause(build, name, code, words):
    error = build.target(f":{name}")["error"]
    assert error["code"] == code
    assert words in error["message"]


def test_inspect_shows_ops_sizes_and_details(project, build):
    inspection = json.loads(project.command("inspect", "dense.bin", "--json").stdout)
    assert inspection["ops"] == {"FULLY_CONNECTED": 1}
    assert inspection["sizes"]["float32 weights"] == WEIGHTS.nbytes
    assert inspection["details"]["associated_files"] == "labels.txt"


@pytest.mark.parametrize(
    ("activations", "weights", "op", "mode"),
    [
        ("float32", "float32", "FULLY_CONNECTED", None),
        ("float32", "int8", "FULLY_CONNECTED", "dynamic"),
        ("float32", "int8", "DEQUANTIZE", "weight_int8"),
        ("float32", "float16", "DEQUANTIZE", "float16"),
        ("uint8", "uint8", "FULLY_CONNECTED", "int8"),
        ("int16", "int8", "FULLY_CONNECTED", "int16x8"),
    ],
)
def test_the_quantization_mode_is_read_from_the_tensors(activations, weights, op, mode):
    graph = Graph()
    x = graph.input("x", (1, 5), activations, scale=0.1 if "int" in activations else None)
    stored = graph.constant("weights", np.ones((3, 5), weights), scale=0.1 if "int" in weights else None)
    graph.op(op, [stored] if op == "DEQUANTIZE" else [x, stored], graph.tensor("y"))
    assert quantization_mode(graph.model) == mode
