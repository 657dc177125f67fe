"""The plugin's stages, run in this process."""

import dataclasses
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from modelbuild import BuildError, Context, PythonFile
from modelbuild_formats import Interface
from modelbuild_tf import InputSpec
from modelbuild_torch.stages import Import, ToOnnx


def exported(path, module, *inputs, **options):
    torch.export.save(torch.export.export(module, inputs, **options), path)
    return path


def module_file(folder, body, name="build"):
    path = folder / "net.py"
    path.write_text(f"import torch\nfrom torch import nn\n{body}\n")
    return PythonFile(path, name)


@dataclasses.dataclass
class Source:
    path: Path
    stage: Import
    notes: list = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, path, inputs=None, **keys):
        """Each input is a shape, or a dict of its keys."""
        specs = {
            name: InputSpec(**spec) if isinstance(spec, dict) else InputSpec(spec)
            for name, spec in (inputs or {}).items()
        }
        return cls(path, Import(format=Import.recognise(path), inputs=specs, **keys))

    def imported(self):
        return self._run(self.stage.run, self.path)[0]

    def interface(self):
        return Interface.read(self.imported())

    def reference(self):
        return self._run(self.stage.reference().load, self.path)[1]

    def answers(self, **inputs):
        return self.reference().call("serving_default", {name: np.asarray(x) for name, x in inputs.items()})

    def as_onnx(self):
        folder = self._run(ToOnnx().run, self.imported())[0]
        return onnxruntime.InferenceSession(folder / "model.onnx"), Interface.read(folder)

    def _run(self, method, model):
        scratch = Path(tempfile.mkdtemp(dir=self.path.parent))
        (scratch / "out").mkdir()
        context = Context({"model": model}, scratch / "out")
        context.warn = context.remark = self.notes.append
        with chdir(scratch):
            return context.output, method(context)


def refusal(path, **keys):
    with pytest.raises(BuildError) as caught:
        Source.of(path, **keys).imported()
    return f"{caught.value.message} | {caught.value.hint}"


def ports(tensors):
    return {tensor.name: tensor.shape for tensor in tensors}
