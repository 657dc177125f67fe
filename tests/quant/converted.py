"""Small models from the stock converter, with the plugin's stages run on them in this process."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from modelbuild import Context
from modelbuild_formats import Call, CallWriter, Interface
from modelbuild_quant.scheme import ACTIVATION_TYPES, Scheme
from modelbuild_quant.stages import Apply, Calibrate
from modelbuild_tflite.toolkit import flatbuffer, run_calls

SAMPLES = 16


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def weights(*shape, seed=1):
    return tf.constant(normal(*shape, seed=seed) / np.sqrt(np.prod(shape[:-1]), dtype=np.float32))


class NotingContext(Context):
    def __init__(self, inputs, output):
        output.mkdir()
        super().__init__(inputs, output)
        self.warnings, self.records = [], {}

    def warn(self, message):
        self.warnings.append(message)

    def progress(self, message):
        pass

    def record(self, key, value):
        self.records[key] = value


class Converted:
    """A `tflite.model` folder, and samples for it. Each input's samples are along axis 0."""

    def __init__(self, folder, content, inputs, signatures=None):
        self.root, self.folder, self.samples = folder, folder / "float", folder / "samples"
        self.folder.mkdir(parents=True)
        self.samples.mkdir()
        (self.folder / "model.tflite").write_bytes(content)
        interface = flatbuffer.describe(flatbuffer.parse(content))
        interface.write(self.folder)
        names = signatures or [signature.name for signature in interface.signatures]
        count = min(map(len, inputs.values()), default=SAMPLES)
        self.calls = [
            Call(name, {key: values[index : index + 1] for key, values in inputs.items()})
            for name in names
            for index in range(count)
        ]
        with CallWriter(self.samples, signatures=dict.fromkeys(names, count)) as writer:
            for call in self.calls:
                writer.write(call)
        self._numbers = itertools.count()

    @classmethod
    def of(cls, folder, functions, *, flex=False, module=None, signatures=None, **inputs):
        """Convert a function, or a dict of them by signature, for a batch of one."""
        specs = {name: tf.TensorSpec((1, *x.shape[1:]), x.dtype, name) for name, x in inputs.items()}
        functions = functions if isinstance(functions, dict) else {"serving_default": functions}
        traced = {
            name: tf.function(function, autograph=False).get_concrete_function(**specs)
            for name, function in functions.items()
        }
        tf.saved_model.save(module or tf.Module(), folder / "saved_model", traced)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved_model"))
        if flex:
            converter.target_spec.supported_ops = [
                tf.lite.OpsSet.TFLITE_BUILTINS,
                tf.lite.OpsSet.SELECT_TF_OPS,
            ]
        return cls(folder, converter.convert(), inputs, signatures)

    def quantize(self, mode, min_runtime=None, runtime="litert", calibration=None, **keys):
        """By default only the integer modes get the samples."""
        is_integer = mode in ACTIVATION_TYPES
        stage = Apply(Scheme(mode, **keys), min_runtime, runtime)
        return self.apply(stage, is_integer, is_integer if calibration is None else calibration)

    def apply(self, stage, calibrate, samples=True):
        inputs = {"model": self.folder} | ({"samples": self.samples} if samples else {})
        if calibrate:
            inputs["ranges"] = self._run(Calibrate(), inputs).output
        context = self._run(stage, inputs)
        return Quantized(self, context.output, context.records, context.warnings)

    def _run(self, stage, inputs):
        context = NotingContext(dict(inputs), self.root / f"stage{next(self._numbers)}")
        stage.run(context)
        return context


@dataclass
class Quantized:
    source: Converted
    folder: Path
    records: dict
    warnings: list

    @property
    def content(self):
        return (self.folder / "model.tflite").read_bytes()

    @property
    def model(self):
        return flatbuffer.parse(self.content)

    @property
    def interface(self):
        return Interface.read(self.folder)

    @property
    def size_ratio(self):
        return len(self.content) / (self.source.folder / "model.tflite").stat().st_size

    @property
    def float_layers(self):
        return self.records["quantization"]["float_layers"]

    @property
    def kept(self):
        """The names of the refinements that were kept."""
        return [step["name"] for step in self.records["quantization"]["refinements"] if step["kept"]]

    def input_types(self, op_name):
        """For each op of this type, the types of its inputs."""
        model = self.model
        return [
            [flatbuffer.dtype_name(subgraph.tensors[index]) for index in op.inputs if index >= 0]
            for subgraph, op in flatbuffer.operators(model)
            if flatbuffer.op_name(model, op) == op_name
        ]

    @property
    def errors(self):
        """Each output's root-mean-square error, relative to the float model's."""
        expected, actual = (self._outputs(folder) for folder in (self.source.folder, self.folder))
        return {
            name: np.linalg.norm(actual[name] - values) / np.linalg.norm(values)
            for name, values in expected.items()
        }

    @property
    def error(self):
        return max(self.errors.values())

    def _outputs(self, folder):
        outputs = {}
        for call in run_calls(
            (folder / "model.tflite").read_bytes(), Interface.read(folder), self.source.calls
        ):
            for name, values in call.tensors.items():
                outputs.setdefault((call.signature, name), []).append(values.astype(np.float32))
        return {name: np.stack(values) for name, values in outputs.items()}
