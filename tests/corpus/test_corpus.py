"""Every model of the test data, on every backend, against the answers recorded with it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from modelbuild.testing import Workspace

SETS = ("corpus", "cases/models", "cases/reported", "cases/foreign")
VARIANTS = {
    "tflite": {"backend": "tflite"},
    "xla": {"backend": "xla"},
    "mlrt": {"backend": "mlrt"},
    "mlrt_per_op": {"backend": "mlrt", "options": {"cluster": "none"}},
}


# Keras 3 leaves an adapted vocabulary out of an .h5, so this file cannot give its recorded answer.
REFUSED = {"expect": dict.fromkeys(("tflite", "xla", "mlrt"), "refuse"), "message_has": ["vocabular"]}
CORRECTIONS = {"text_keras3_h5": REFUSED}


def read_rows():
    data = os.environ.get("MODELBUILD_TEST_DATA")
    folders = [Path(data, name).resolve() for name in SETS] if data else []
    return {
        name: {**row, "folder": folder / name, **CORRECTIONS.get(name, {})}
        for folder in folders
        for name, row in json.loads((folder / "models.json").read_text()).items()
    }


ROWS = read_rows()
CASES = [
    (name, variant)
    for name, row in ROWS.items()
    for variant in VARIANTS
    if VARIANTS[variant]["backend"] in row["expect"]
    # The later sets are about reading sources, for which one form of MLRT is enough.
    and (variant != "mlrt_per_op" or row["folder"].parent.name in ("corpus", "models"))
]
pytestmark = pytest.mark.skipif(
    not ROWS, reason="MODELBUILD_TEST_DATA does not name the folder of corpus models"
)


def keys_of(row, variant):
    keys = {key: row[key] for key in ("source", "quantization", "options") if key in row}
    if variant == "xla" and "xla_inputs" in row:
        keys["source"] = {"path": row["source"], "inputs": row["xla_inputs"]}
    return keys | VARIANTS[variant]


@pytest.fixture(scope="module")
def built(request, tmp_path_factory):
    """One build of all the rows that this run selected."""
    selected = [
        f"//{item.callspec.params['name']}:{item.callspec.params['variant']}"
        for item in request.session.items
        if item.module is request.module
    ]
    workspace = Workspace(tmp_path_factory.mktemp("corpus"))
    for name, row in ROWS.items():
        workspace.targets({variant: keys_of(row, variant) for case, variant in CASES if case == name}, name)
        for file in row["folder"].iterdir():
            (workspace.root / name / file.name).symlink_to(file)
    return workspace, workspace.build("-k", *selected)


def run_tflite(artifact, row, inputs, calls):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(artifact))
    if str(row["source"]).endswith(".tflite"):  # These answers are recorded by tensor name.
        interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"]])
        interpreter.invoke()
        return [
            {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}
        ]
    runner = interpreter.get_signature_runner(row.get("signature", "serving_default"))
    if "order" in row:
        sides = (
            (runner.get_input_details(), interpreter.get_input_details()),
            (runner.get_output_details(), interpreter.get_output_details()),
        )
        for names, (by_name, by_position) in zip(row["order"], sides, strict=True):
            assert [by_name[name]["index"] for name in names] == [port["index"] for port in by_position]
    given, taken = runner.get_input_details(), runner.get_output_details()
    inputs = {name: quantized(array, given[name]) for name, array in inputs.items()}
    return [
        {name: real(array, taken[name]) for name, array in runner(**inputs).items()} for _ in range(calls)
    ]


def quantized(array, port):
    scale, zero_point = port["quantization"]
    if not scale or array.dtype == port["dtype"]:
        return array
    limits = np.iinfo(port["dtype"])
    return np.clip(np.round(array / scale) + zero_point, limits.min, limits.max).astype(port["dtype"])


def real(array, port):
    scale, zero_point = port["quantization"]
    return (array.astype(np.float32) - zero_point) * scale if scale else array


def run_mlrt(artifact, row, inputs, calls):
    import modelbuild_mlrt

    signature = modelbuild_mlrt.load(artifact).signatures[row.get("signature", "serving_default")]
    return [signature(**inputs) for _ in range(calls)]


def run_by_command(workspace, label, row, inputs):
    """One call only; the build's own check has carried the state through several."""
    np.savez(workspace.root / "in.npz", **inputs)
    signature = ["--signature", row["signature"]] if "signature" in row else []
    done = workspace.command("run", label, "--inputs", "in.npz", "--outputs", "out.npz", *signature)
    assert done.returncode == 0, done.stderr
    return [dict(np.load(workspace.root / "out.npz"))]


@pytest.mark.parametrize(("name", "variant"), CASES)
def test_row_meets_its_expectation(built, name, variant):
    workspace, build = built
    row, label, backend = ROWS[name], f"//{name}:{variant}", VARIANTS[variant]["backend"]
    target, expectation = build.target(label), row["expect"][backend]
    if expectation in ("refuse", "check-fails") or (expectation == "either" and target["error"]):
        assert target["status"] == "failed"
        assert (target["check"]["status"] == "failed") == (expectation == "check-fails")
        assert target["check"].get("reason") != "no plugin checks it"
        assert target["error"]["code"] not in ("stage_exception", "crashed", "plugin_fault")
        for word in row.get("message_has", ()):
            assert word.lower() in f"{target['error']['message']} {target['error']['hint']}".lower()
        return
    assert not target["error"]
    verdicts = ("passed", "unchecked") if row.get("may_be_unchecked") else ("passed",)
    assert target["check"]["status"] in verdicts, target["check"]

    groups = {}
    for key, array in np.load(row["folder"] / "expected.npz").items():
        group, _, tensor = key.partition("/")
        groups.setdefault(group, {})[tensor] = array
    inputs = groups.pop("in")
    if backend == "xla":
        calls = run_by_command(workspace, label, row, inputs)
    else:
        calls = (run_tflite if backend == "tflite" else run_mlrt)(
            build.outputs(label)[0], row, inputs, len(groups)
        )
    for index, outputs in enumerate(calls):
        for tensor, expected in groups[f"out{index}"].items():
            actual = np.asarray(outputs[tensor])
            assert actual.shape == expected.shape
            if expected.dtype.kind == "f":
                allowed = row.get("tolerance", 1e-4) * np.abs(expected).max()
                np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)
            else:
                np.testing.assert_array_equal(actual.astype(expected.dtype), expected)
