"""Checks as BUILD.yaml declares them, on the toy backend."""

import dataclasses
import hashlib

import numpy as np
import pytest

from check.toys import declare, install, interface
from modelbuild.testing import Workspace

MODEL = interface(x=(None, 4))
X = np.random.default_rng(0).normal(size=(20, 4))
FLIP = {"then": "out['y'] = out['y'][:, ::-1]"}
COMPILED = {"source": "double.toy", "backend": "vendor", "options": {"quantized": True}}
SAMPLES = """
import numpy as np
def samples():
    for row in np.loadtxt("rows/x.csv", delimiter=","):
        yield {"x": row, "labels": row.argmax()}
"""
TARGETS = {
    "right": {"source": "double.toy"},
    "wrong": {"source": "double.toy", "options": FLIP},
    "off": {"source": "double.toy", "options": FLIP, "check": False},
    "inaccurate": {
        "source": "double.toy",
        "options": {**FLIP, "quantized": True},
        "check": {"data": "test.npz", "max_accuracy_drop": 0.01},
    },
    "unbounded": {"source": "double.toy", "options": {**FLIP, "quantized": True}},
    "unbounded_drop": {
        "source": "double.toy",
        "options": {**FLIP, "quantized": True},
        "check": {"data": "test.npz"},
    },
    "percent": {"source": "double.toy", "check": {"data": "test.npz", "max_accuracy_drop": 1}},
    "function": {
        "source": "double.toy",
        "check": {"data": {"python": "data.py:samples", "files": ["rows/"]}},
    },
    "misnamed": {"source": "double.toy", "check": {"data": "misnamed.npz"}},
    "random": {"source": "random.toy"},
    "custom_op": {"source": "double.toy", "options": {"then": "raise CannotRun('it has a custom op')"}},
    "opaque": {"source": "double.toy", "backend": "opaque", "check": {"max_size": "1kB"}},
    "opaque_large": {"source": "double.toy", "backend": "opaque", "check": {"max_size": 999}},
    "unapplied": {"source": "random.toy", "check": {"min_accuracy": 0.999, "max_size": "1kB"}},
    "no_arena": {"source": "double.toy", "check": {"max_arena": "1kB"}},
    "compiled": {**COMPILED, "check": {"max_size": 2000, "max_arena": 300}},
    "compiled_large": {**COMPILED, "check": {"max_size": 1999}},
    "compiled_hungry": {**COMPILED, "check": {"max_arena": 299}},
    "compiled_wrong": {**COMPILED, "options": FLIP},
    "compiled_off": {**COMPILED, "check": False},
}


def set_up(workspace, targets):
    np.savez(workspace.root / "test.npz", x=X, labels=X.argmax(axis=1))
    np.savez(workspace.root / "misnamed.npz", input=X)
    workspace.write("data.py", SAMPLES)
    workspace.write("rows/x.csv", "1,2,3,4\n4,3,2,1\n")
    models = {
        "double.toy": (MODEL, "out['y'] = 2 * x"),
        "random.toy": (dataclasses.replace(MODEL, unchecked="it draws random numbers"), "out['y'] = x"),
    }
    install(workspace, models, targets)
    return workspace


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return set_up(Workspace(tmp_path_factory.mktemp("checks")), TARGETS).build("//:all", "-k")


def test_a_right_artifact_passes_with_its_figures_in_the_report(build):
    check = build.report("//:right")["check"]
    assert (check["status"], check["error"], check["samples"]) == ("passed", 0, {"random": 16})
    assert "error 0 on 16 random samples" in build.stderr


def test_targets_of_one_source_share_the_reference_run(build):
    runs = [stage["targets"] for stage in build.json["stages"] if stage["name"] == "toy.reference"]
    assert any({"//:right", "//:wrong", "//:custom_op"} <= set(targets) for targets in runs)


def test_a_wrong_artifact_fails_and_is_not_published(build):
    target = build.target("//:wrong")
    assert (target["check"]["status"], target["error"]["code"], target["outputs"]) == (
        "failed",
        "check_failed",
        [],
    )
    assert "output `y` differs from the source's in all 4 channels" in target["error"]["message"]


def test_a_failed_limit_shows_the_figure_the_layers_and_the_fix(build):
    error = build.target("//:inaccurate")["error"]
    assert error["message"].splitlines() == [
        "accuracy of `y` drops by 1 (100.00% to 0.00%), over max_accuracy_drop 0.01",
        "layers that lose most: dense (0.4), stem (0.01)",
    ]
    assert "quantization.skip" in error["hint"]
    assert error["location"].startswith("BUILD.yaml:")


def test_a_large_error_on_random_inputs_passes_with_a_warning(build):
    report = build.report("//:unbounded")
    assert (report["check"]["status"], report["check"]["quality"]) == ("passed", "unmeasured")
    assert "no limit bounds it" in report["warnings"][0]


def test_a_ruined_artifact_fails_with_the_layers_and_the_way_to_accept_it(build):
    error = build.target("//:unbounded_drop")["error"]
    assert error["message"].splitlines() == [
        "the artifact is ruined: accuracy drops from 100.00% to 0.00%",
        "layers that lose most: dense (0.4), stem (0.01)",
    ]
    assert "to accept the loss, set `check.max_accuracy_drop`" in error["hint"]


def test_a_drop_of_one_is_probably_meant_as_a_percentage(build):
    assert "write 0.01 for 1%" in build.report("//:percent")["warnings"][0]


def test_the_report_describes_an_artifact_whose_check_is_off(build):
    report = build.report("//:off")
    assert report["check"] == {"status": "off"}
    assert [(tensor["name"], tensor["shape"]) for tensor in report["inputs"]] == [("x", [None, 4])]
    assert report["size"] == build.outputs("//:off")[0].stat().st_size


def test_a_function_reads_its_files(build):
    check = build.report("//:function")["check"]
    assert (check["samples"], check["accuracy"]) == ({"data": 2}, 1)


def test_bad_data_is_named_by_the_users_path(build):
    assert build.target("//:misnamed")["error"]["message"].startswith(
        "check.data (misnamed.npz): nothing is given"
    )


@pytest.mark.parametrize(
    ("label", "reason"),
    [("//:random", "random numbers"), ("//:custom_op", "custom op"), ("//:opaque", "no runner")],
)
def test_what_cannot_be_run_is_unchecked_with_a_warning(build, label, reason):
    target = build.target(label)
    assert (target["status"], target["check"]["status"]) == ("built", "unchecked")
    assert any(reason in line for line in build.stderr.splitlines() if line.startswith("warning"))


def test_size_is_enforced_without_a_runner(build):
    assert "(1,000 bytes), over max_size" in build.target("//:opaque_large")["error"]["message"]


@pytest.mark.parametrize(("label", "limit"), [("//:unapplied", "min_accuracy"), ("//:no_arena", "max_arena")])
def test_a_limit_that_could_not_be_applied_is_named(build, label, limit):
    target = build.target(label)
    assert (target["status"], target["check"]["status"]) == ("built", "unchecked")
    assert target["check"]["unapplied_limits"] == [limit]
    assert f"not applied: `{limit}`" in build.stderr


def test_the_model_before_a_vendors_compiler_is_checked_and_what_ships_is_measured(build):
    report = build.report("//:compiled")
    digest = hashlib.sha256(build.outputs("//:right")[0].read_bytes()).hexdigest()
    checked = {"stage": "toy.export", "file": "model.toy", "sha256": digest, "then": ["vendor.compile"]}
    assert (report["check"]["status"], report["check"]["checked"]) == ("passed", checked)
    assert f"checked model.toy of toy.export (sha256 {digest[:12]}), before vendor.compile" in build.stderr
    assert report["size"] == build.report("//:compiled_off")["size"] == 2000
    assert "(2,000 bytes), over max_size" in build.target("//:compiled_large")["error"]["message"]
    assert "(300 bytes), over max_arena" in build.target("//:compiled_hungry")["error"]["message"]


def test_a_vendors_compiler_never_gets_a_wrong_model(build):
    assert build.target("//:compiled_wrong")["check"]["status"] == "failed"
    compiled = [stage["targets"] for stage in build.json["stages"] if stage["name"] == "vendor.compile"]
    assert compiled
    assert not any("//:compiled_wrong" in targets for targets in compiled)


def test_run_calls_the_checked_model_and_says_so(workspace):
    np.savez(workspace.root / "in.npz", x=np.ones((1, 4)))
    done = set_up(workspace, {"t": COMPILED}).command("run", "//:t", "--inputs", "in.npz")
    assert "2 2 2 2" in done.stdout
    assert "ran the checked model, from toy.export, and not the artifact" in done.stderr


def test_changing_a_limit_reruns_only_the_comparison(workspace):
    def target(**limits):
        options = {"then": "out['y'] = out['y'] * 1.01"}
        return {"t": {"source": "double.toy", "options": options, "check": {"data": "test.npz", **limits}}}

    assert set_up(workspace, target(max_error=0.02)).build("//:t").exit_code == 0
    declare(workspace, target(max_error=0.005, min_accuracy=0.5))
    build = workspace.build("//:t")
    assert build.exit_code == 3
    assert [stage["name"] for stage in build.json["stages"] if stage["status"] != "cached"] == [
        "check.compare"
    ]
