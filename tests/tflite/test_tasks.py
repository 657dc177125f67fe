"""`options.task`, judged by MediaPipe itself."""

import zipfile

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from modelbuild.testing import Workspace
from tflite.consumers import run_mediapipe
from tflite.models import artifact, save, trace, verdict

COLORS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
LABELS = ["rouge", "vert", "bleu pâle"]
IMAGE = [None, 8, 8, 3]
TIME = np.arange(800) / 8000

PASSES = """
import zipfile
from modelbuild import Pass, hookimpl

class Append(Pass):
    name, consumes = "own.append", "tflite.model"

    def run(self, context):
        context.copy_input()
        with zipfile.ZipFile(context.output / "model.tflite", "a") as archive:
            archive.writestr("notes.txt", "kept")

class Repack(Pass):
    name, consumes, after_quantization = "own.repack", "tflite.model", True

    def run(self, context):
        import flatbuffers
        from ai_edge_litert.schema_py_generated import ModelT

        context.copy_input()
        builder = flatbuffers.Builder()
        model = ModelT.InitFromPackedBuf((context.input / "model.tflite").read_bytes())
        builder.Finish(model.Pack(builder), b"TFL3")
        (context.output / "model.tflite").write_bytes(builder.Output())

@hookimpl
def modelbuild_passes():
    return [Append, Repack]
"""


def channel_means(image):
    return tf.reduce_mean(image, [1, 2])


def detect(image):
    """One box that counts, of the image's strongest colour."""
    means = channel_means(image)
    strongest = tf.cast(tf.argmax(means, 1, output_type=tf.int32), tf.float32)[:, None]
    one = tf.minimum(tf.reduce_max(means) + 9, 1)
    return {
        "a_count": one * tf.ones([1]),
        "scores": one * tf.constant([[0.9, 0.1]]),
        "boxes": one * tf.constant([[[0.125, 0.25, 0.5, 1], [0, 0, 1, 1]]]),
        "classes": tf.tile(strongest, [1, 2]),
    }


def pitch(wave):
    tones = np.sin(2 * np.pi * np.outer(TIME, [300, 1200])).astype(np.float32)
    return {"scores": tf.nn.softmax(tf.abs(wave @ tones) / 50)}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("tasks"))
    root = workspace.root
    workspace.write("labels.txt", "\n".join(LABELS))
    workspace.write("two.txt", "low\nhigh\n")
    workspace.write("passes.py", PASSES)
    for name, color in COLORS.items():
        Image.new("RGB", (32, 16), color).save(root / f"{name}.png")
    halves = Image.new("RGB", (32, 16), COLORS["blue"])
    halves.paste(COLORS["green"], (16, 0, 32, 16))
    halves.save(root / "halves.png")
    # Never brighter than 128, which by itself would give the input the wrong scale.
    dark = np.random.default_rng(0).uniform(0, 0.5, (30, 1, 1, 3)) * np.ones((8, 8, 1))
    np.savez(root / "dark.npz", image=dark.astype(np.float32))
    for name, hertz in (("low", 300), ("high", 1200)):
        np.savez(root / f"{name}.npz", wave=np.sin(2 * np.pi * hertz * np.arange(1600) / 16000), rate=16000)

    classify = trace(lambda image: {"scores": tf.nn.softmax(4 * channel_means(image))}, image=IMAGE)
    save(workspace, "classifier", {"serve": classify, "serving_default": classify})
    save(workspace, "means", trace(lambda image: {"means": channel_means(image)}, image=IMAGE))
    save(workspace, "grey", trace(lambda image: {"mean": channel_means(image)}, image=[None, 8, 8, 1]))
    save(workspace, "segmenter", trace(lambda image: {"logits": 4 * image}, image=IMAGE))
    save(workspace, "detector", trace(detect, image=[1, 8, 8, 3]))
    save(workspace, "pitch", trace(pitch, wave=[None, 800]))

    def target(source, task, **keys):
        return {"source": source, "options": {"task": task}, **keys}

    def integers(io):
        return {"mode": "int8", "calibration": "dark.npz", "io": io}

    by_channel = {"mean": [10, 20, 30], "std": [2, 4, 5]}
    bgr = {"mean": [5, 10, 20], "std": [200, 250, 300], "color": "bgr"}
    targets = {
        "float16": target("classifier", "image_classifier", quantization="float16"),
        "uint8": target("classifier", "image_classifier", quantization=integers("uint8")),
        "pixels": target("means", "image_embedder", quantization=integers({"inputs": "uint8"})),
        "embedder": target("means", "image_embedder", preprocessing=by_channel),
        "grey": target("grey", "image_embedder"),
        "segmenter": target("segmenter", "image_segmenter"),
        "detector": target("detector", "object_detector"),
        "audio": target("pitch", "audio_classifier", preprocessing={"sample_rate": 8000}, labels="two.txt"),
        "again": {"source": ":float16", "options": {"metadata": {"stage": "second"}}},
        "passes": target(
            "classifier", "image_classifier", passes=["own.append", "own.repack"], quantization="float16"
        ),
        "float_passes": target("classifier", "image_classifier", passes=["own.append", "own.repack"]),
        "int8": target("classifier", "image_classifier", quantization=integers("int8")),
        "few_labels": target("classifier", "image_classifier", labels="two.txt"),
        "no_boxes": target("classifier", "object_detector"),
        "no_image": target("pitch", "image_classifier"),
        "no_rate": target("pitch", "audio_classifier", preprocessing={}, labels="two.txt"),
        "bgr_uint8": target(
            "means", "image_embedder", preprocessing=bgr, quantization=integers({"inputs": "uint8"})
        ),
    }
    defaults = {"backend": "tflite", "preprocessing": {"std": 255}, "labels": "labels.txt"}
    targets = {name: defaults | keys for name, keys in targets.items()}
    for name in ("uint8", "pixels", "bgr_uint8"):
        targets[name]["check"] = {"data": "dark.npz", "max_error": 0.05}
    workspace.targets(targets, workspace={"plugins": ["passes.py"]})
    return workspace


@pytest.fixture(scope="module")
def build(project):
    return project.build("//...", "-k")


@pytest.fixture(scope="module")
def seen(project, build, installed_apart):
    colors = [f"{name}.png" for name in COLORS]
    jobs = {
        **dict.fromkeys(("float16", "uint8", "again", "passes"), ("image_classifier", colors)),
        "pixels": ("image_embedder", ["dim.png"]),
        "bgr_uint8": ("image_embedder", ["dim.png"]),
        "embedder": ("image_embedder", ["red.png"]),
        "grey": ("image_embedder", ["dim.png"]),
        "segmenter": ("image_segmenter", ["halves.png"]),
        "detector": ("object_detector", ["green.png"]),
        "audio": ("audio_classifier", ["low.npz", "high.npz"]),
    }
    Image.new("RGB", (8, 8), (100, 50, 25)).save(project.root / "dim.png")
    assert {name: verdict(build, name) for name in jobs} == dict.fromkeys(jobs, "passed")
    jobs = {
        name: (task, artifact(build, name), [project.root / file for file in files])
        for name, (task, files) in jobs.items()
    }
    return run_mediapipe(installed_apart, jobs)


@pytest.mark.parametrize("name", ["float16", "uint8", "again", "passes"])
def test_a_classifier_names_the_right_classes(seen, name):
    assert [label for label, _ in seen[name]] == LABELS


def test_pixels_are_normalized_as_preprocessing_says(seen):
    np.testing.assert_allclose(seen["embedder"], [[95, 5, 2]], rtol=1e-4)
    np.testing.assert_allclose(seen["bgr_uint8"], [[20 / 200, 40 / 250, 80 / 300]], atol=0.005)


def test_a_grey_model_takes_rgb_images(project, seen):
    grey = Image.open(project.root / "dim.png").convert("L").getpixel((0, 0))
    np.testing.assert_allclose(seen["grey"], [[grey / 255]], atol=0.5 / 255)


def test_a_uint8_input_takes_pixels_whatever_the_calibration_saw(seen):
    np.testing.assert_allclose(255 * np.array(seen["pixels"]), [[100, 50, 25]], atol=1.5)


def test_a_segmenters_logits_become_named_confidences(seen):
    names, corner = seen["segmenter"]
    assert names == [LABELS[2], LABELS[1]]
    np.testing.assert_allclose(corner, tf.nn.softmax(4 * np.array(COLORS["blue"]) / 255), atol=1e-3)


def test_a_detectors_outputs_are_found_in_any_order(seen):
    assert seen["detector"] == [["vert", {"origin_x": 8, "origin_y": 2, "width": 24, "height": 6}]]


def test_audio_is_resampled_to_the_models_rate(seen):
    assert [(label, score > 0.9) for label, score in seen["audio"]] == [("low", True), ("high", True)]


@pytest.mark.parametrize("name", ["passes", "float_passes"])
def test_a_file_that_a_pass_packs_survives_the_quantizer_and_later_passes(build, name):
    archive = zipfile.ZipFile(artifact(build, name))
    assert (archive.namelist(), archive.read("notes.txt")) == (["notes.txt", "labels.txt"], b"kept")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("int8", "`image` is int8"),
        ("few_labels", "2 names for 3 scores"),
        ("no_boxes", "reads four outputs"),
        ("no_image", "`wave` is [?, 800]"),
        ("no_rate", "sample rate"),
    ],
)
def test_a_model_that_the_task_would_misread_is_refused(build, name, words):
    error = build.target(f":{name}")["error"]
    assert (error["code"], words in error["message"]) == ("task_unsupported", True), error
