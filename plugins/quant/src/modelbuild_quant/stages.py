"""The plugin's stages. Their work is in other modules, which only a running stage imports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from modelbuild import Context, File, Stage
from modelbuild_check import CALIBRATION_SAMPLES, Check, SampleSource
from modelbuild_formats import Interface
from modelbuild_quant.scheme import Mode, Runtime, Scheme
from modelbuild_tf import ENVIRONMENT
from modelbuild_tf import PRELOAD as TENSORFLOW
from modelbuild_tflite import PRELOAD, TOOLS, Export, Release

FLATBUFFER, GRAPH = "tflite.model", "tf.model"
_REFINER = "modelbuild_quant.refine.refiner"


@dataclass(frozen=True)
class Samples(Stage):
    """Validate the calibration samples and bind them to the model's inputs."""

    name = "quant.samples"
    produces = CALIBRATION_SAMPLES
    preload = ("numpy",)
    tools = ("numpy",)

    source: SampleSource

    def run(self, context: Context) -> None:
        from modelbuild_check.toolkit import write_calibration

        interface = Interface.read(context.inputs["interface"])
        write_calibration(self.source, interface, context, key="quantization.calibration")


@dataclass(frozen=True)
class Calibrate(Stage):
    """Measure the range of each activation. Every integer variant of a model shares the result."""

    name = "quant.calibrate"
    consumes, produces = FLATBUFFER, "quant.ranges"
    writes = ("ranges.json",)
    preload, tools = PRELOAD, TOOLS

    def run(self, context: Context) -> None:
        from modelbuild_quant.lite.float_model import FloatModel
        from modelbuild_quant.lite.ranges import Calibration

        Calibration.measure(FloatModel(context.input), context.inputs.get("samples")).write(context.output)


@dataclass(frozen=True)
class _FlatbufferStage(Stage):
    name = "quant.apply"
    consumes = produces = FLATBUFFER
    writes = ("model.tflite", "interface.json", "layers.json")
    preload, tools = PRELOAD, TOOLS


@dataclass(frozen=True)
class Apply(_FlatbufferStage):
    """Quantize a float flatbuffer in one mode, and refine it if there are samples."""

    preload = (*PRELOAD, _REFINER)
    tools: ClassVar[tuple[str, ...]] = (*TOOLS, "scipy")

    scheme: Scheme = field(default_factory=Scheme)
    # These two are the backend's options.
    min_runtime: Release | None = None
    runtime: Literal["litert", "micro"] = "litert"

    def run(self, context: Context) -> None:
        from modelbuild_quant.refine.refiner import Refiner

        refiner = Refiner.for_stage(context, self._runtime)
        refiner.refine(refiner.maker.plain(self.scheme)).write(context)

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.min_runtime, micro=self.runtime == "micro")


@dataclass(frozen=True)
class ApplyWithTensorFlow(Apply):
    """Quantize a float flatbuffer to int8, the one mode whose quantizer is TensorFlow's."""

    environment, preload, tools = ENVIRONMENT, (*TENSORFLOW, _REFINER), ("tensorflow", *Apply.tools)


@dataclass(frozen=True)
class Search(Apply):
    """Find the smallest variant of a float flatbuffer that meets the limits on the tuning samples."""

    name = "quant.auto"

    modes: tuple[Mode, ...] = ()
    max_trials: int = 1
    limits: Check = field(default_factory=Check)
    #: The stage that will ship the result, which adds to its size.
    export: Export | None = None

    def run(self, context: Context) -> None:
        from modelbuild_quant.auto.search import search
        from modelbuild_quant.auto.trials import Trials
        from modelbuild_quant.refine.refiner import Refiner

        refiner = Refiner.for_stage(context, self._runtime)
        trials = Trials(refiner, self.limits, self.export, self.max_trials, context)
        search(trials, self.scheme, self.modes)
        trials.conclude()


@dataclass(frozen=True)
class SearchWithTensorFlow(Search, ApplyWithTensorFlow):
    """The search, when int8 is among its modes."""


@dataclass(frozen=True)
class ApplyRecipe(_FlatbufferStage):
    """Quantize a float flatbuffer with ai-edge-quantizer, as a recipe file says."""

    tools = ("ai-edge-quantizer", *TOOLS)

    recipe: File

    def run(self, context: Context) -> None:
        from modelbuild_quant.lite.making import VariantMaker
        from modelbuild_quant.lite.recipe import apply_recipe

        maker = VariantMaker.for_stage(context, Runtime())
        apply_recipe(maker.source, self.recipe.path, maker.calibration).write(context)


@dataclass(frozen=True)
class ShrinkWeights(Stage):
    """Store a TensorFlow graph's weights as float16 or int8, for backends other than TFLite."""

    name = "quant.shrink_weights"
    consumes = produces = GRAPH
    writes = ("saved_model.pb", "interface.json", "layers.json")
    environment, preload, tools = ENVIRONMENT, TENSORFLOW, ("tensorflow", "numpy")

    scheme: Scheme

    def run(self, context: Context) -> None:
        from modelbuild_quant.graph import shrink_weights

        shrink_weights(context, self.scheme)
