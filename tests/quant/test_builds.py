"""`quantization` through the real command."""

import re

import keras
import numpy as np
import pytest
import yaml

from modelbuild.testing import Workspace
from modelbuild_tflite.toolkit import flatbuffer
from quant.converted import normal

STATIC = {"calibration": "calibration.npz"}
#: Refining would mend the fragile layer.
PLAIN = STATIC | {"refine": False}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Holds a small network with one layer that is far more sensitive than the rest."""
    workspace = Workspace(tmp_path_factory.mktemp("quant"))
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(64, "tanh", name=name) for name in ("first", "fragile", "third", "last")]
    model = keras.Sequential([keras.Input((64,), name="x"), *layers], name="net")
    # A huge weight on a unit that is always zero stretches the scales and adds nothing.
    kernel = layers[0].kernel.numpy()
    kernel[:, 0] = 0
    layers[0].kernel.assign(kernel)
    kernel = layers[1].kernel.numpy()
    kernel[0] = 30
    layers[1].kernel.assign(kernel)
    model.save(workspace.root / "model.keras")
    np.savez(workspace.root / "calibration.npz", x=normal(40, 64))
    np.savez(workspace.root / "test.npz", x=normal(40, 64, seed=1))
    return workspace


def target(quantization, **keys):
    return {"source": "model.keras", "backend": "tflite", "quantization": quantization, **keys}


def test_all_variants_share_one_conversion_and_one_calibration(workspace):
    modes = {mode: target(mode) for mode in ("none", "float16", "dynamic", "weight_int8")}
    modes |= {mode: target({"mode": mode, **STATIC}) for mode in ("int8", "int16x8")}
    modes["bytes"] = target({"mode": "int8", "io": "uint8", **STATIC})
    workspace.targets(modes)
    build = workspace.build("//:all")
    assert build.exit_code == 0, build.stderr
    names = [stage["name"] for stage in build.json["stages"]]
    assert [names.count(name) for name in ("tf.import", "tflite.convert", "quant.calibrate")] == [1, 1, 1]
    assert {build.target(f"//:{name}")["check"]["status"] for name in modes} == {"passed"}
    report = build.report("//:bytes")
    assert report["quantization"]["ops_share"] == report["quantization"]["weights_share"] == 1
    assert report["inputs"][0]["dtype"] == "uint8" and report["inputs"][0]["scale"] > 0


def test_a_new_limit_reruns_only_the_comparison_which_names_the_fragile_layer(workspace):
    workspace.targets({"foo": target({"mode": "int8", **PLAIN}, check={"max_error": 5})})
    assert workspace.build("//:foo").exit_code == 0
    workspace.targets({"foo": target({"mode": "int8", **PLAIN}, check={"max_error": 0.01})})
    build = workspace.build("//:foo")
    assert (build.exit_code, build.ran) == (3, ["check.compare"])
    assert re.search(r"lose most: \S*fragile", build.stderr)


def test_auto_spares_the_fragile_layer_and_its_recipe_can_be_pinned(workspace):
    check = {"data": "test.npz", "max_error": 0.03}
    workspace.targets({"auto": target({"mode": "auto", **PLAIN}, check=check), "half": target("float16")})
    build = workspace.build("//:all")
    assert build.exit_code == 0, build.stderr
    found = build.report("//:auto")["quantization"]["auto"]
    assert [name.split("/")[1] for name in found["recipe"]["layers"]] == ["fragile"]
    assert len(found["trials"]) <= 40
    content = build.outputs("//:auto")[0].read_bytes()
    assert len(content) < 0.8 * build.outputs("//:half")[0].stat().st_size

    printed = re.search(r"`quantization: (\{.*\})`", workspace.command("//:auto").stderr)[1]
    workspace.targets({"pinned": target(yaml.safe_load(printed) | STATIC, check=check)})
    assert workspace.build("//:pinned").outputs("//:pinned")[0].read_bytes() == content


def test_auto_gives_the_nearest_miss_and_keeps_to_its_trials(workspace):
    limits = {"max_error": 1e-5, "max_size": "30KiB"}
    workspace.targets({"foo": target({"mode": "auto", "max_trials": 3}, check=limits)})
    build = workspace.build("//:foo")
    error = build.target("//:foo")["error"]
    assert (build.exit_code, error["code"]) == (3, "nothing_fits")
    assert "in 3 trials" in error["message"] and "nearest miss" in error["message"]


def test_auto_with_only_a_size_takes_the_most_faithful_that_fits(workspace):
    workspace.targets({"foo": target("auto", check={"max_size": "40KiB"})})
    assert workspace.build("//:foo").report("//:foo")["quantization"]["mode"] == "float16"


def test_auto_counts_the_exported_size_and_keeps_to_the_mode_and_the_runtime(workspace):
    options = {"options": {"metadata": {"note": "x" * 2000}}}
    workspace.targets({"half": target("float16", **options)})
    size = workspace.build("//:half").target("//:half")["size"]
    hopeless = {"data": "test.npz", "max_error": 1e-4}
    workspace.targets(
        {
            "tight": target(
                {"mode": "auto", "modes": ["float16", "dynamic"]}, check={"max_size": size - 1}, **options
            ),
            "hopeless": target(
                {"mode": "auto", "modes": ["int8"], **PLAIN}, check=hopeless, options={"runtime": "micro"}
            ),
            "board": target("none", check={"max_size": 100}, options={"runtime": "micro"}),
        }
    )
    build = workspace.build("//:all", "-k")
    assert build.report("//:tight")["quantization"]["mode"] == "dynamic"
    # Only with every layer in float would int8 meet that limit.
    assert build.target("//:hopeless")["error"]["code"] == "nothing_fits"
    hint = build.target("//:board")["error"]["hint"]
    assert "auto" in hint and "dynamic" not in hint


@pytest.mark.parametrize("backend", ["xla", "mlrt"])
def test_other_backends_get_narrow_weights(workspace, backend):
    modes = ("none", "float16", "weight_int8")
    quantization = {mode: {"mode": mode, "layers": {"fragile": "float16"}} for mode in modes} | {
        "none": "none"
    }
    check = {"max_error": 0.03}
    workspace.targets({mode: target(quantization[mode], backend=backend, check=check) for mode in modes})
    build = workspace.build("//:all")
    assert build.exit_code == 0, build.stderr
    full, halves, eighths = (build.report(f"//:{mode}") for mode in modes)
    assert full["check"]["error"] < 1e-5 < halves["check"]["error"] < eighths["check"]["error"]
    assert eighths["quantization"]["weights"]["int8"] == 3 * 64 * 64

    def size(mode):
        paths = [path for path in build.outputs(f"//:{mode}") if path.suffix in (".pb", ".mlrt")]
        return sum(
            file.stat().st_size for path in paths for file in (path, *path.rglob("*")) if file.is_file()
        )

    assert size("weight_int8") < size("float16") < 0.7 * size("none")


def test_a_keras_3_lstm_computes_in_int8(workspace):
    model = keras.Sequential([keras.Input((4, 8), name="x"), keras.layers.LSTM(16), keras.layers.Dense(3)])
    model.save(workspace.root / "lstm.keras")
    np.savez(workspace.root / "sequences.npz", x=normal(20, 4, 8))
    quantization = {"mode": "int8", "calibration": "sequences.npz"}
    keys = {"source": "lstm.keras", "check": {"max_error": 0.1}}
    workspace.targets(
        {"loop": target(quantization, **keys), "flat": target(quantization | {"io": "int8"}, **keys)}
    )
    build = workspace.build("//:all")
    assert build.exit_code == 0, build.stderr
    weights = build.report("//:loop")["quantization"]["weights"]
    assert weights["int8"] >= (8 + 16) * 4 * 16 + 16 * 3
    assert weights["float32"] == 2 * 16  # The state that the loop starts from.
    (flat,) = flatbuffer.load(build.outputs("//:flat")[0]).subgraphs
    assert "float32" not in map(flatbuffer.dtype_name, flat.tensors)


REFUSALS = {
    "no_samples": (target("int8"), "needs calibration samples"),
    "typo": (target("dinamic"), "dynamic"),
    "micro": (target("dynamic", options={"runtime": "micro"}), "Micro cannot run .* none, int8, int16x8"),
    "xla": (target({"mode": "int8", **STATIC}, backend="xla"), "are none, float16, weight_int8"),
    "no_limits": (target("auto"), "needs a limit"),
    "io_without_integers": (target({"mode": "dynamic", "io": "int8"}), "does nothing in mode `dynamic`"),
    "wrong_io": (target({"mode": "int16x8", "io": "uint8", **STATIC}), "does not suit"),
    "no_mode": (target(STATIC), "needs a `mode`"),
    "mode_and_recipe": (target({"mode": "int8", "recipe": "test.npz"}), "cannot be combined"),
    "unmatched": (target({"mode": "dynamic", "skip": "frajile"}), "did you mean `fragile`"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_setting_that_cannot_work_is_refused(workspace, name):
    keys, words = REFUSALS[name]
    workspace.targets({"foo": keys})
    build = workspace.build("//:foo")
    assert build.exit_code == 2
    assert re.search(words, build.stderr), build.stderr
    assert "BUILD.yaml:" in build.stderr
