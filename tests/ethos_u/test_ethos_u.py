import numpy as np
import pytest
import tensorflow as tf

from modelbuild.testing import Workspace
from modelbuild_tflite.toolkit import flatbuffer
from tflite.consumers import Firmware
from tflite.models import artifact, dense, normal, save, trace, verdict

pytest.importorskip("ethosu")
pytest.importorskip("tflite_micro")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("ethos_u"))

    def net(x):
        features = tf.nn.relu(tf.nn.conv2d(x, normal(3, 3, 2, 8), 1, "SAME"))
        return {"y": tf.reshape(features, [tf.shape(x)[0], -1]) @ normal(2048, 4)}

    save(workspace, "net", trace(net, x=[None, 16, 16, 2]))
    np.savez(workspace.root / "x.npz", x=normal(16, 16, 16, 2))
    workspace.write("float.tflite", dense(normal(3, 5)))
    float_ports = {"mode": "int8", "calibration": "x.npz"}
    int8 = {"source": "net", "quantization": float_ports | {"io": "int8"}}
    tuned = {
        "accelerator": "ethos-u65-256",
        "system_config": "Ethos_U65_Mid_End",
        "memory_mode": "Shared_Sram",
    }
    targets = {
        "npu": int8,
        "cpu": int8 | {"backend": "tflite", "options": {"runtime": "micro"}},
        "phone": int8 | {"backend": "tflite"},
        "from_flatbuffer": {"source": ":phone"},
        "float_ports": int8 | {"quantization": float_ports},
        "tuned": int8 | {"options": tuned | {"optimize": "size", "arena_cache_size": "64KiB"}},
        "misspelt": int8 | {"options": {"memory_mode": "Sram_Onl"}},
        "too_large": int8 | {"check": {"max_arena": "1KiB"}},
        "inexact": int8 | {"check": {"max_error": 1e-6}},
        "unquantized": {"source": "net"},
        "float": {"source": "float.tflite"},
        "recompiled": {"source": ":npu", "backend": "tflite", "options": {"runtime": "micro"}},
    }
    workspace.targets(targets, defaults={"backend": "ethos_u"})
    return workspace


@pytest.fixture(scope="module")
def build(project):
    return project.build("//...", "-k")


def test_one_target_quantizes_checks_and_compiles(build):
    assert verdict(build, "npu") == "passed"
    assert {path.suffix for path in build.outputs(":npu")} >= {".tflite", ".cc", ".h"}
    assert flatbuffer.op_counts(flatbuffer.load(artifact(build, "npu"))) == {"ethos-u": 1}
    report = build.report(":npu")["ethos_u"]
    assert (report["npu_ops"], report["cpu_ops"]) == (build.report(":cpu")["tflite"]["ops"], [])
    assert report["estimate"]["cycles"] > 16 * 16 * 8 * 18 / 128
    assert (
        2048 <= report["memory_bytes"]["sram"] < report["arena_bytes"] < report["memory_bytes"]["sram"] + 4096
    )


def test_the_bundle_holds_the_compiled_model_and_the_checked_ones_outputs(build, tmp_path):
    firmware = Firmware(artifact(build, "npu"), "npu_model", tmp_path)
    assert firmware.content == artifact(build, "npu").read_bytes()
    assert firmware.arena_size == build.report(":npu")["ethos_u"]["arena_bytes"]
    assert firmware.self_test(artifact(build, "cpu").read_bytes())


def test_a_flatbuffer_with_an_unknown_batch_goes_wholly_onto_the_npu(build):
    assert "SHAPE" in build.report(":phone")["tflite"]["ops"]
    assert verdict(build, "from_flatbuffer") == "passed"
    assert build.report(":from_flatbuffer")["ethos_u"]["cpu_ops"] == []


def test_ops_left_on_the_cpu_have_velas_reasons(build):
    reasons = {each["op"]: each["reason"] for each in build.report(":float_ports")["ethos_u"]["cpu_ops"]}
    assert reasons.keys() == {"QUANTIZE", "DEQUANTIZE"}
    assert "Float32" in reasons["QUANTIZE"]


def test_options_reach_vela(build):
    report = build.report(":tuned")["ethos_u"]
    assert (report["system_config"], report["memory_mode"]) == ("Ethos_U65_Mid_End", "Shared_Sram")


def test_a_compiled_model_as_a_source_is_unchecked(build):
    assert verdict(build, "recompiled") == "unchecked"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("misspelt", "Sram_Onl"),
        ("too_large", "arena"),
        ("inexact", "error"),
        ("unquantized", "no `quantization`"),
        ("float", "placed no op on the NPU: FULLY_CONNECTED"),
    ],
)
def test_a_target_that_cannot_ship_says_why(project, build, name, words):
    assert words in build.target(f":{name}")["error"]["message"]
    assert not (project.root / f"build-out/{name}.tflite").exists()
