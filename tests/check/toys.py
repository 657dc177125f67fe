"""Models that are Python functions, and the steps of a check run on them in this process."""

import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np

from modelbuild import Context, File
from modelbuild_check import Check, SampleSource
from modelbuild_check.samples import write_check_samples
from modelbuild_check.verdict import judge
from modelbuild_formats import Interface, LoadedModel, ModelRunner, Signature, Tensor, read_calls, read_header


def signature(name="serving_default", outputs=("y",), **inputs):
    """Each input is a shape, for float32, or else a `Tensor`'s other fields as a dict."""
    specs = {name: spec if isinstance(spec, dict) else {"shape": spec} for name, spec in inputs.items()}
    tensors = tuple(Tensor(name, **{"dtype": "float32", **spec}) for name, spec in specs.items())
    return Signature(name, tensors, tuple(Tensor(name, "float32", None) for name in outputs))


def interface(outputs=("y",), **inputs):
    return Interface((signature(outputs=outputs, **inputs),))


def npz(folder, name="data.npz", **arrays):
    np.savez(folder / name, **arrays)
    return SampleSource(File(folder / name))


def run(function, samples, folder):
    """A function takes the inputs in order, and may have a `reset`. A lone result is the output `y`."""

    class Loaded(LoadedModel):
        def call(self, signature, inputs):
            with np.errstate(all="ignore"):
                outputs = function(*inputs.values())
            return outputs if isinstance(outputs, dict) else {"y": outputs}

        def reset(self):
            getattr(function, "reset", lambda: None)()

    class Run(ModelRunner):
        def load(self, context):
            return Loaded()

    folder.mkdir()
    Run().run(Context({"samples": samples}, folder))
    return folder


def verdict(model, source, artifact, data=None, *, quantized=False, size=100, probes=True, **limits):
    """Check `artifact` against `source`, both with the interface `model`, on a dict of arrays."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        samples = folder / "samples"
        write_check_samples(data and npz(folder, **data), None, model, samples, probes=probes)
        reference, results = run(source, samples, folder / "a"), run(artifact, samples, folder / "b")
        return judge(
            Check(**limits),
            samples,
            reference,
            read_calls(results),
            interface=dataclasses.replace(
                model, quantization="int8" if quantized is True else quantized or None
            ),
            size=size,
            errors=read_header(results).get("errors"),
        )


def install(workspace, models, targets):
    """Add the toy backend, and `models`: by file name, an interface and a statement."""
    workspace.write("toy_backend.py", Path(__file__).with_name("toy_backend.py").read_text())
    for name, (model, step) in models.items():
        workspace.write(name, json.dumps({"interface": model.to_json(), "steps": [step]}))
    declare(workspace, targets)


def declare(workspace, targets):
    build_file = {
        "workspace": {"plugins": ["toy_backend.py"]},
        "defaults": {"backend": "toy"},
        "targets": targets,
    }
    workspace.write("BUILD.yaml", json.dumps(build_file, indent=1, ensure_ascii=False))
