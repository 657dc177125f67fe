"""Pruning and quantization-aware training wrap each layer in a class of tfmot, which Keras lacks.

Before: QuantizeWrapperV2(Dense, Default8BitQuantizeConfig)
After:  the same rounding, with the ranges that it learned, by this plugin's class of that name
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from modelbuild_formats import Repair, counted
from modelbuild_tf.sources.keras.file import Entry, KerasFile

_LAYERS = ("PruneLowMagnitude", "QuantizeAnnotate", "QuantizeLayer", "QuantizeWrapper", "QuantizeWrapperV2")
_SCHEME = re.compile(
    r"Default[8N]Bit(|Conv|ConvTranspose|Activation|Output)QuantizeConfig|NoOp(QuantizeConfig)"
)
_QUANTIZERS = ("AllValuesQuantizer", "LastValueQuantizer", "MovingAverageQuantizer")
#: An Activation layer with any other function keeps the range of its input, or has a fixed one.
_RANGED_ACTIVATIONS = ("relu", "swish", "gelu", "relu6")


class TfmotWrappers(Repair[KerasFile, Entry]):
    name = "tfmot_wrappers"

    def find(self, file: KerasFile) -> list[Entry]:
        layers = file.layers() if file.package == "tf_keras" else []
        return [
            each
            for each in layers
            if each["class_name"] in _LAYERS and each["class_name"] not in file.objects
        ]

    def why_not(self, file: KerasFile, layers: Sequence[Entry]) -> str | None:
        for layer in (layer for layer in layers if layer["class_name"] != "QuantizeAnnotate"):
            part = layer["config"].get("quantize_config") or layer["config"].get("quantizer")
            if part and not _SCHEME.fullmatch(part["class_name"]) and part["class_name"] not in _QUANTIZERS:
                return f"`{part['class_name']}` is not one of tfmot's default schemes"
        return None

    def rewrite(self, file: KerasFile, layers: Sequence[Entry]) -> str:
        classes = import_module("modelbuild_tf.sources.keras.tfmot")
        for layer in layers:
            kind, old = layer["class_name"], layer["config"]
            kept = ("name", "trainable", "dtype", "batch_input_shape", "layer")
            new = layer["config"] = {key: old[key] for key in kept if key in old}
            if kind == "QuantizeLayer":
                learned = old["quantizer"] and old["quantizer"]["config"]
                keys = ("num_bits", "narrow_range", "per_axis")
                new["quantizer"] = learned and {key: learned[key] for key in keys}
            elif kind.startswith("QuantizeWrapper"):
                new.update(_quantizers(old["quantize_config"], old["layer"]["config"]))
            layer.update({"module": None, "registered_name": kind} if "module" in layer else {})
            file.objects[kind] = getattr(classes, kind)
        parts = "masks" if layers[-1]["class_name"] == "PruneLowMagnitude" else "learned ranges"
        return f"read {counted(len(layers), 'layer')} of the Model Optimization toolkit, with their {parts}"


def _quantizers(scheme: Entry, inner: dict[str, Any]) -> dict[str, Any]:
    """What a scheme rounds. This also gives the wrapped layer its plain activations back."""
    found, settings = _SCHEME.fullmatch(scheme["class_name"]), scheme["config"]
    kind = found and (found[1] or found[2])
    of_weights = {
        "num_bits": settings.get("num_bits_weight", 8),
        "narrow_range": True,
        "per_axis": kind == "Conv",
        "transposed": kind == "ConvTranspose",
    }
    of_activations = {"num_bits": settings.get("num_bits_activation", 8)}
    rounded = [name for name in settings.get("activation_attrs", ()) if _unwrap_activation(inner, name)]
    _unwrap_activation(inner, "activation")
    rounds_output = settings.get("quantize_output", kind in ("Activation", "Output")) and (
        kind != "Activation" or inner["activation"] in _RANGED_ACTIVATIONS
    )
    return {
        "weight_quantizers": dict.fromkeys(settings.get("weight_attrs", ()), of_weights),
        "activation_quantizers": dict.fromkeys(rounded, of_activations),
        "output_quantizer": of_activations if rounds_output else None,
    }


def _unwrap_activation(settings: dict[str, Any], key: str) -> bool:
    """Returns False for the activation that stands for none, as before a BatchNormalization."""
    activation = settings.get(key)
    if isinstance(activation, dict) and activation["class_name"] == "QuantizeAwareActivation":
        activation = settings[key] = activation["config"]["activation"]
    if isinstance(activation, dict) and activation["class_name"] == "NoOpActivation":
        settings[key] = "linear"
        return False
    return True
