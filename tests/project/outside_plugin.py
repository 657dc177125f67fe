"""What a stranger might add, on public names alone."""

import json
from dataclasses import dataclass

from modelbuild import Backend, Converter, Exporter, Importer, hookimpl
from modelbuild_formats import Interface, LoadedModel, ModelRunner, Repairs
from modelbuild_tf import ENVIRONMENT, GRAPH_REPAIRS, Needs


@dataclass(frozen=True)
class ImportMatrix(Importer):
    """A source format: one dense layer, as JSON."""

    name = "matrix.import"
    formats, produces = ("matrix",), "matrix.model"

    @classmethod
    def recognise(cls, path):
        return "matrix" if path.suffix == ".matrix" else None

    def reference(self):
        return RunMatrix()

    def run(self, context):
        (context.output / "rows.json").write_bytes(context.input.read_bytes())


@dataclass(frozen=True)
class RunMatrix(ModelRunner):
    name = "matrix.run"

    def load(self, context):
        rows = json.loads(context.input.read_bytes())

        class Loaded(LoadedModel):
            def call(self, signature, inputs):
                return {"y": (inputs["x"] @ rows).astype("float32")}

        return Loaded()


@dataclass(frozen=True)
class MatrixToTensorFlow(Needs, Converter):
    name = "matrix.to_tf"
    consumes, produces = "matrix.model", "tf.model"
    writes = ("saved_model.pb", "interface.json")
    environment, preload, repairs = ENVIRONMENT, ("tensorflow",), GRAPH_REPAIRS

    def run(self, context):
        import tensorflow as tf

        from modelbuild_tf.toolkit import from_function, save

        rows = json.loads((context.input / "rows.json").read_bytes())
        specs = {"x": tf.TensorSpec([None, len(rows)])}
        save(
            from_function(lambda x: {"y": x @ tf.constant(rows)}, specs, self, Repairs(context)),
            context.output,
        )


@dataclass(frozen=True)
class Wrap(Exporter):
    """Starts from a flatbuffer. Its options have the names of TFLite's own."""

    name = "npu.wrap"
    consumes, produces = "tflite.model", "npu.model"
    writes = ("model.npu",)

    runtime: str = "v1"
    min_runtime: str = ""
    flex_ops: int = 0

    def run(self, context):
        (context.output / "model.npu").write_bytes((context.input / "model.tflite").read_bytes())
        context.record("npu", {**vars(self), "mode": Interface.read(context.input).quantization})


@dataclass(frozen=True)
class StockConversion(Exporter):
    name = "stock.convert"
    consumes, produces = "tf.model", "tflite.model"
    writes = ("model.tflite", "interface.json")
    environment, preload = ENVIRONMENT, ("tensorflow",)

    def run(self, context):
        import tensorflow as tf

        converter = tf.lite.TFLiteConverter.from_saved_model(str(context.input))
        (context.output / "model.tflite").write_bytes(converter.convert())
        Interface.read(context.input).write(context.output)


@dataclass(frozen=True)
class WriteKeras(Exporter):
    name = "keras.write"
    consumes, produces = "matrix.model", "keras.file"
    writes = ("model.keras",)
    environment, preload = ENVIRONMENT, ("tensorflow",)

    def run(self, context):
        import keras
        import numpy as np

        rows = np.array(json.loads((context.input / "rows.json").read_bytes()))
        model = keras.Sequential(
            [keras.Input(rows.shape[:1]), keras.layers.Dense(rows.shape[1], use_bias=False)]
        )
        model.set_weights([rows])
        model.save(context.output / "model.keras")


@dataclass(frozen=True)
class ImportOther(Importer):
    name = "other.import"
    formats, produces = ("other",), "xla.stablehlo"


@dataclass(frozen=True)
class ImportAnother(ImportOther):
    name = "another.import"


@hookimpl
def modelbuild_importers():
    return [ImportMatrix, ImportOther, ImportAnother]


@hookimpl
def modelbuild_converters():
    return [MatrixToTensorFlow]


@hookimpl
def modelbuild_backends():
    return [Backend("npu", [Wrap]), Backend("stock", [StockConversion]), Backend("keras", [WriteKeras])]
