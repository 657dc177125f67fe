"""Makes variants of one model, and measures them at its outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from modelbuild_formats import Interface
from modelbuild_quant.lite.dataflow import Dataflow
from modelbuild_quant.lite.making import VariantMaker
from modelbuild_quant.lite.variant import Variant
from modelbuild_quant.measure.effects import layer_effects
from modelbuild_quant.measure.outputs import OutputError, Outputs, output_ports
from modelbuild_quant.measure.samples import Samples
from modelbuild_tflite.toolkit import Model, flatbuffer, run_calls

#: Ranking layers takes a run for each. These bound its time by the model's bytes, and not by a clock,
#: so that equal inputs give equal results. An op takes as long to set up as so many bytes of weights.
_RANKING_BYTES, _BYTES_PER_OP = 600_000_000, 100_000
_RANKING_CALLS = 16


@dataclass
class Bench:
    maker: VariantMaker
    samples: Samples
    _ranked: tuple[object, dict[str, float]] = field(default=(None, {}))

    def error(self, variant: Variant) -> float:
        """On the samples that no refinement was fitted on."""
        return self._error_of(self._outputs(variant.model, variant.interface))

    def effects(self, variant: Variant) -> dict[str, float]:
        """By layer key: the error at the outputs from quantizing only that layer of the variant's draft."""
        if self._ranked[0] is not variant.draft:
            source = self.maker.source
            cost = source.size + _BYTES_PER_OP * len(source.layers)
            runs = _RANKING_BYTES // cost // (1 if variant.scheme.refine else 2)
            calls = self.samples.judging[: _RANKING_CALLS if source.is_small else 2]
            effects = layer_effects(
                variant.draft.model, variant.model, variant.own_errors, calls, self._error_of, runs
            )
            self._ranked = variant.draft, effects
        return self._ranked[1]

    @cached_property
    def _error_of(self) -> OutputError:
        source = self.maker.source
        return OutputError(Dataflow(source.model), self._outputs(source.model, source.interface))

    def _outputs(self, model: Model, interface: Interface) -> Iterator[Outputs]:
        names = output_ports(model)
        for result in run_calls(flatbuffer.to_bytes(model), interface, self.samples.judging):
            yield [result.tensors[name] for name in names]
