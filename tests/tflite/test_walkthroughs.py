"""The three walk-throughs, built from their pages, each taken by its real consumer."""

import re
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf
import yaml
from PIL import Image

from modelbuild.testing import Workspace
from tflite.consumers import Firmware, compile_with, lavapipe
from tflite.models import artifact, save, trace, verdict

DOCS = Path(__file__).parents[2] / "docs"

# The declarations that the page's firmware uses, as Micro's headers have them.
MICRO_HEADER = """
enum TfLiteStatus { kTfLiteOk, kTfLiteError };
struct TfLiteTensor { union { void* data; } data; };
namespace tflite {
struct Model;
const Model* GetModel(const void*);
template <unsigned int> class MicroMutableOpResolver { public: %s };
struct MicroInterpreter {
  MicroInterpreter(const Model*, const board_model::OpResolver&, uint8_t*, size_t);
  TfLiteStatus AllocateTensors(), Invoke();
  TfLiteTensor *input(size_t), *output(size_t);
};
}
"""


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def follow(page, workspace):
    workspace.write("BUILD.yaml", example(page, "yaml"))
    build = workspace.build("//...", "--strict")
    assert build.exit_code == 0, build.stderr
    assert {verdict(build, name) for name in yaml.safe_load(example(page, "yaml"))["targets"]} == {"passed"}
    return build


def dense_softmax(weights):
    kernel = keras.initializers.Constant(0)
    layer = keras.layers.Dense(weights.shape[1], "softmax", kernel_initializer=kernel)
    layer.build((None, len(weights)))
    layer.kernel.assign(weights)
    return layer


def test_from_a_folder_of_images_to_a_phone(tmp_path, installed_apart):
    workspace, generator = Workspace(tmp_path), np.random.default_rng(0)
    workspace.environment |= lavapipe()
    classes = ["tomato", "leaf", "sky"]
    workspace.write("labels.txt", "\n".join(classes))

    def photo(path, channel):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = generator.uniform(0, 120, (20, 30, 3)) + 130 * np.eye(3)[channel]
        Image.fromarray(pixels.astype(np.uint8)).save(path)

    for channel, name in enumerate(classes):
        for number in range(8):
            photo(workspace.root / f"images/{'test' if number % 2 else 'train'}/{name}/{number}.jpg", channel)
    photo(workspace.root / "photo.jpg", 1)
    layers = [
        keras.layers.AveragePooling2D(4),
        keras.layers.Flatten(),
        dense_softmax(np.tile(np.eye(3), (16, 1))),
    ]
    keras.Sequential([keras.Input((16, 16, 3)), *layers]).save(workspace.root / "model.keras")

    build = follow("phones.md", workspace)
    command = [installed_apart("mediapipe", "mediapipe==1.5.*"), "-c", example("phones.md", "python")]
    assert subprocess.check_output(command, cwd=workspace.root, text=True) == "leaf\n"
    gpu = build.report(":phone_gpu")["gpu"]
    assert (gpu["device"].split()[0], gpu["cpu_ops"]) == ("llvmpipe", [])


def test_from_a_table_to_a_board(tmp_path):
    pytest.importorskip("tflite_micro")
    workspace, generator = Workspace(tmp_path), np.random.default_rng(0)
    gestures = ["punch", "rest", "wave"]
    for name in ("train", "test"):
        rows = ([*(generator.normal(0, 0.1, 3) + np.eye(3)[n % 3]), gestures[n % 3]] for n in range(60))
        workspace.write(
            f"{name}.csv", "ax,ay,az,gesture\n" + "\n".join(",".join(map(str, row)) for row in rows)
        )
    keras.Sequential([keras.Input((3,)), dense_softmax(3 * np.eye(3))]).save(workspace.root / "gestures.h5")

    build = follow("boards.md", workspace)
    model = artifact(build, "board")
    firmware = Firmware(model, "board_model", tmp_path)
    assert firmware.content == model.read_bytes()
    assert firmware.self_test()
    assert re.findall(r'^ +"(\w+)",$', model.with_suffix(".cc").read_text(), re.MULTILINE) == gestures

    header = tmp_path / "tensorflow/lite/micro/micro_interpreter.h"
    header.parent.mkdir(parents=True)
    header.write_text(MICRO_HEADER % "TfLiteStatus AddFullyConnected(), AddSoftmax();")
    (tmp_path / "main.cc").write_text(example("boards.md", "cpp"))
    compile_with(tmp_path / "main.cc", f"-I{model.parent}", "-fsyntax-only")


def test_from_audio_clips_to_an_npu(tmp_path):
    pytest.importorskip("ethosu")
    pytest.importorskip("tflite_micro")
    workspace, generator = Workspace(tmp_path), np.random.default_rng(0)
    time, pitches = np.arange(1600) / 16000, {"high": 3000, "low": 500}
    for word, hertz in pitches.items():
        (workspace.root / "clips" / word).mkdir(parents=True)
        for number in range(6):
            wave = generator.uniform(0.3, 0.9) * np.sin(2 * np.pi * (hertz * time + generator.random()))
            soundfile.write(workspace.root / f"clips/{word}/{number}.wav", wave, 16000)
    tones = np.sin(2 * np.pi * np.outer(time[:32], list(pitches.values()))).astype(np.float32)

    def spot(wave):
        bands = tf.nn.conv2d(tf.reshape(wave, [-1, 1, 1600, 1]), tones[None, :, None], 1, "VALID")
        return {"word": tf.nn.softmax(tf.reduce_mean(tf.nn.relu(bands), [1, 2]))}

    save(
        workspace,
        "kws/saved_model",
        dict.fromkeys(("serve", "serving_default"), trace(spot, wave=[None, 1600])),
    )
    build = follow("ethos-u.md", workspace)
    report, model = build.report(":npu"), artifact(build, "npu")
    assert (report["ethos_u"]["npu_ops"]["CONV_2D"], report["ethos_u"]["cpu_ops"]) == (1, [])
    assert "before ethos_u.compile" in report["check"]["summary"]
    assert re.findall(r"resolver\.(\w+)\(", model.with_suffix(".h").read_text()) == ["AddEthosU"]
    assert Firmware(model, "npu_model", tmp_path).content == model.read_bytes()
