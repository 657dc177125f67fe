"""The plugin's stages, run in this process on a plan that runs each one as it is added."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from modelbuild import Context, File
from modelbuild_data import Preprocessing, SampleSource, plan_data, read_labels
from modelbuild_data.toolkit import read_samples
from modelbuild_formats import Interface, Signature, Tensor


@dataclass(frozen=True)
class Folder:
    path: Path

    def select(self, name):
        return Folder(self.path / name)


class EagerPlan:
    def __init__(self, folder, settings):
        self.imported = Folder(folder)
        self.setting = settings.get
        self.notes = []
        self._done = {}

    def extensions(self, point):
        return []

    def add(self, stage, **inputs):
        key = repr((stage, inputs))
        if key not in self._done:
            output = self.imported.path / str(len(self._done))
            output.mkdir()
            context = Context({name: each.path for name, each in inputs.items()}, output)
            context.warn = context.remark = self.notes.append
            stage.run(context)
            self._done[key] = Folder(output)
        return self._done[key]


@dataclass
class Read:
    samples: list
    classes: tuple
    notes: list

    def __getitem__(self, name):
        return np.stack([sample.arrays[name] for sample in self.samples])


def run_stages(
    folder,
    path,
    inputs,
    *,
    dtype="float32",
    classes=2,
    labels=None,
    preprocessing=None,
    calibration=None,
    **keys,
):
    """`inputs` is the shape of `x`, or a list of tensors. `keys` are the source's."""
    inputs = inputs if isinstance(inputs, list) else [Tensor("x", dtype, inputs)]
    scores = Tensor("scores", "float32", (1, classes))
    interface = Interface((Signature("serving_default", tuple(inputs), (scores,)),))
    interface.write(folder)
    settings = {
        "labels": labels and File(labels),
        "preprocessing": preprocessing and Preprocessing(**preprocessing),
    }
    if calibration:
        settings["quantization"] = SimpleNamespace(calibration=SampleSource(File(calibration)))
    settings["check"] = SimpleNamespace(data=(source := SampleSource(File(path), **keys)))
    plan = EagerPlan(folder, settings)
    data = plan_data(plan, source, key="check.data")
    paths = {name: output.path for name, output in data.inputs.items()}
    return Read(list(read_samples(data.source, interface, paths)), read_labels(paths["labels"]), plan.notes)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
