"""Builds Keras 3's built-in layers and applications on each backend, and lists those that fail.

    python benchmarks/keras_coverage.py layers|applications FOLDER [NAME...]

Layers are built several to a model; those of a model that fails are then built one by one.
Models are kept in FOLDER, so a run that was stopped goes on where it was.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from modelbuild_tf import ENVIRONMENT

os.environ.update(ENVIRONMENT)

import keras

BACKENDS = ("tflite", "xla", "mlrt")
GROUP_SIZE = 16
#: Most backends refuse these, so they would spoil a group.
ALONE = ("Hashing", "HashedCrossing")
INPUTS = {
    "rows": ([6], "float32"),
    "steps": ([6, 4], "float32"),
    "image": ([8, 8, 3], "float32"),
    "video": ([4, 6, 6, 3], "float32"),
    "videos": ([2, 3, 4, 4, 2], "float32"),
    "audio": ([128, 1], "float32"),
    "ids": ([5], "int32"),
    "id": ([1], "int32"),
}
BY_RANK = {1: "steps", 2: "image", 3: "video", 4: "videos"}
#: The smallest of each family, and the least size of image that it takes.
APPLICATIONS = {
    "ConvNeXtTiny": 32, "DenseNet121": 32, "EfficientNetB0": 32, "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75, "InceptionV3": 75, "MobileNet": 32, "MobileNetV2": 32, "MobileNetV3Small": 32,
    "NASNetMobile": 32, "ResNet50": 32, "ResNet50V2": 32, "VGG16": 32, "Xception": 71,
}  # fmt: skip
#: These families scale raw pixels themselves.
TAKE_PIXELS = ("ConvNeXt", "EfficientNet", "MobileNetV3")


def uses():
    """Each layer's class name, its inputs, and its arguments."""
    for rank in (1, 2, 3):
        data = BY_RANK[rank]
        yield f"Conv{rank}D", data, 6, 2, {"padding": "same", "dilation_rate": 2}
        yield f"Conv{rank}DTranspose", data, 4, 3, {"strides": 2, "padding": "same"}
        yield f"ConvLSTM{rank}D", BY_RANK[rank + 1], 2, 2, {"return_sequences": True}
        for kind in ("Average", "Max"):
            yield f"{kind}Pooling{rank}D", data, 3, 2, "same"
            yield f"Global{kind}Pooling{rank}D", data
            yield f"Adaptive{kind}Pooling{rank}D", data, 3
        yield from ((f"{kind}{rank}D", data, 1) for kind in ("Cropping", "ZeroPadding"))
        yield from ((f"UpSampling{rank}D", data, 2), (f"SpatialDropout{rank}D", data, 0.5))
    for rank in (1, 2):
        yield f"DepthwiseConv{rank}D", BY_RANK[rank], 3, {"depth_multiplier": 2}
        yield f"SeparableConv{rank}D", BY_RANK[rank], 4, 3
    for name in (
        "ActivityRegularization", "BatchNormalization", "ELU", "Flatten", "Identity", "LayerNormalization",
        "LeakyReLU", "Masking", "PReLU", "RMSNormalization", "ReLU", "Softmax", "UnitNormalization",
    ):  # fmt: skip
        yield name, "steps"
    for name in ("AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"):
        yield name, "steps", 0.3
    for name in (
        "Add", "AdditiveAttention", "Attention", "Average", "Concatenate", "Maximum", "Minimum", "Multiply",
        "Subtract",
    ):  # fmt: skip
        yield name, ["steps", "steps"]
    yield from ((name, "steps", 3, {"return_sequences": True}) for name in ("GRU", "LSTM", "SimpleRNN"))
    yield "Bidirectional", "steps", lambda: keras.layers.LSTM(3)
    cells = (keras.layers.GRUCell, keras.layers.LSTMCell, keras.layers.SimpleRNNCell)
    yield "RNN", "steps", lambda: keras.layers.StackedRNNCells([cell(3) for cell in cells])
    yield "TimeDistributed", "video", lambda: keras.layers.Conv2D(2, 3)
    yield "SpectralNormalization", "rows", lambda: keras.layers.Dense(3)
    yield "Pipeline", "image", lambda: [keras.layers.Rescaling(2.0), keras.layers.CenterCrop(4, 4)]
    yield from (("Dense", "rows", 3), ("EinsumDense", "steps", "abc,cde->abde", (6, 2, 3)))
    yield from (("Dot", ["steps", "steps"], 2, True), ("GroupNormalization", "steps", 2))
    yield from (
        ("MultiHeadAttention", ("steps", "steps"), 2, 4),
        ("GroupQueryAttention", ("steps", "steps"), 4, 4, 2),
    )
    yield from (("Permute", "steps", (2, 1)), ("RepeatVector", "rows", 3), ("Reshape", "steps", (-1, 3)))
    yield from (("Embedding", "ids", 20, 4), ("ReversibleEmbedding", "ids", 20, 4))
    yield from (("CategoryEncoding", "ids", 20, mode) for mode in ("one_hot", "multi_hot", "count"))
    yield from (("IntegerLookup", "ids", {"vocabulary": [3, 1, 7]}), ("Hashing", "ids", 5))
    yield from (("HashedCrossing", ["id", "id"], 5), ("Discretization", "rows", [-1.0, 0.0, 0.5]))
    yield from (("Normalization", "rows", -1, 0.5, 2.0), ("Rescaling", "image", 0.5, 1.0))
    yield from (
        ("CenterCrop", "image", 5, 6),
        ("AutoContrast", "image", (0, 1)),
        ("TernaryDense", "rows", 3),
    )
    for method in ("bilinear", "nearest", "bicubic", "lanczos3"):
        yield "Resizing", "image", 5, 11, method
    yield "Resizing", "image", 5, 11, {"pad_to_aspect_ratio": True}
    yield "STFTSpectrogram", "audio", "log", 32, 16
    yield "MelSpectrogram", "audio", {"fft_length": 32, "sequence_stride": 16, "num_mel_bins": 6}
    for name in dir(keras.activations):
        if name[0] != "_" and name not in ("deserialize", "get", "serialize", "threshold"):
            yield "Activation", "steps", name
    # These do nothing outside training.
    for name in dir(keras.layers):
        if name.startswith("Rand") or name in ("AugMix", "CutMix", "MixUp", "Solarization"):
            needed = {"RandomCrop": (6, 6), "RandomTranslation": (0.1, 0.1), "RandomPosterization": (4,)}
            has_factor = name[6:] in (
                "Brightness",
                "Contrast",
                "Hue",
                "Rotation",
                "Saturation",
                "Sharpness",
                "Zoom",
                "ColorDegeneration",
            )
            yield name, "image", *needed.get(name, (0.2,) * has_factor)


def label(use):
    words = [each for each in use[2:] if isinstance(each, str) and each.isidentifier()]
    return "-".join([use[0], *words, *(key for each in use[2:] if isinstance(each, dict) for key in each)])


def layer_model(group):
    inputs, outputs = {}, {}

    def given(name):
        shape, dtype = INPUTS[name]
        return inputs.setdefault(name, keras.Input(shape, dtype=dtype, name=name))

    for name, data, *arguments in group:
        keywords = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
        layer = getattr(keras.layers, name)(
            *(each() if callable(each) else each for each in arguments), **keywords
        )
        tensors = [given(data)] if isinstance(data, str) else [given(data[0]), given(data[1]) * 2]
        if name == "MelSpectrogram":
            tensors = [tensors[0][..., 0]]
        outputs[f"y{len(outputs)}"] = layer(tensors) if isinstance(data, list) else layer(*tensors)
    return keras.Model(inputs, outputs)


def application(name):
    """Random weights, with normalization fitted to one batch so that the signal reaches the output."""
    size = APPLICATIONS[name]
    # A softmax of small logits would be nearly constant, and hide errors.
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), classes=10, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    # Fitted to images that are all alike, a random network amplifies every rounding on any others.
    generator = np.random.default_rng(0)
    low, high = generator.uniform(-1, 1, (2, 32, 1, 1, 3)) * (255 if name.startswith(TAKE_PIXELS) else 1)
    model(low + (high - low) * generator.random((32, size, size, 3)), training=True)
    return model


def build(folder, makers, backends=BACKENDS):
    """Each model's faults, by backend."""
    targets = {}
    for name, make in makers.items():
        if not (folder / f"{name}.keras").exists():
            keras.utils.set_random_seed(0)
            make().save(folder / f"{name}.keras")
        targets |= {
            f"{name}.{backend}": {"source": f"{name}.keras", "backend": backend} for backend in backends
        }
    (folder / "BUILD.yaml").write_text(json.dumps({"workspace": {}, "targets": targets}, indent=1))
    command = [sys.executable, "-m", "modelbuild", ":all", "-k", "--strict", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    faults = {name: {} for name in makers}
    for target in json.loads(done.stdout)["targets"]:
        name, _, backend = target["label"].removeprefix("//:").rpartition(".")
        if target["error"]:
            faults[name][backend] = target["error"]["message"].splitlines()[0]
    return faults


def one_by_one(folder, chosen, backends=BACKENDS):
    makers = {label(use): functools.partial(layer_model, [use]) for use in chosen}
    return build(folder, makers, backends)


def layers(folder, names):
    if names:
        return one_by_one(folder, [use for use in uses() if use[0] in names])
    chosen = [use for use in uses() if use[0] not in ALONE]
    groups = {f"group{at}": chosen[at : at + GROUP_SIZE] for at in range(0, len(chosen), GROUP_SIZE)}
    faults = build(folder, {name: functools.partial(layer_model, group) for name, group in groups.items()})
    results = {label(use): {} for use in chosen} | layers(folder, ALONE)
    for name, group in groups.items():
        if faults[name]:
            results |= (alone := one_by_one(folder, group, list(faults[name])))
            if unexplained := faults[name].keys() - set().union(*alone.values()):
                results[name] = {backend: faults[name][backend] for backend in unexplained}
    return results


if __name__ == "__main__":
    kind, folder, *names = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    if kind == "layers":
        results = layers(Path(folder), names)
    else:
        results = build(
            Path(folder), {name: lambda name=name: application(name) for name in names or APPLICATIONS}
        )
    for name, faults in results.items():
        for backend, message in faults.items():
            print(f"{name} on {backend}: {message}")
    for backend in BACKENDS:
        print(
            f"{backend}: {sum(backend not in faults for faults in results.values())} of {len(results)} pass"
        )
