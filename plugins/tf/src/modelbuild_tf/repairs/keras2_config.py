"""Keras 3 rejects or misreads the layer configurations of Keras 2, so `tf_keras` loads those files.

From 2.13, Keras 2 also writes a custom activation into HDF5 in a form that it cannot read back.

Before: "activation": {"class_name": "function", "config": "square"}
After:  "activation": "square"
"""

from __future__ import annotations

from collections.abc import Sequence

from modelbuild_formats import Repair
from modelbuild_tf.sources.keras.file import KerasFile


class Keras2Config(Repair[KerasFile, str]):
    name = "keras2_config"

    def find(self, file: KerasFile) -> list[str]:
        return [file.version] if file.version.startswith(("1.", "2")) else []

    def rewrite(self, file: KerasFile, versions: Sequence[str]) -> str:
        file.package = "tf_keras"
        for entry in file.entries() if file.container == "hdf5" else ():
            for key, value in entry["config"].items():
                if isinstance(value, dict) and value.get("class_name") == "function":
                    entry["config"][key] = value["config"]
                elif key == "activation" and value == "softmax_v2":  # `tf.nn.softmax`, in TensorFlow 2.0.
                    entry["config"][key] = "softmax"
        return f"loaded with Keras 2, because Keras {file.version} wrote the file"
