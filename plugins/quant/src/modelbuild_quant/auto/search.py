"""Which variants to try: each mode, and then the failed ones with their most sensitive layers spared."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence

from modelbuild import BuildError, UsageError
from modelbuild_quant.auto.trials import MODE_MARGIN, SPARING_MARGIN, OutOfTrials, Trial, Trials
from modelbuild_quant.scheme import MODE_OF_KEY, Mode, Scheme, WeightMode

#: What each mode's sensitive layers become.
_SPARED_AS: dict[str, WeightMode] = {
    "weight_int4": "weight_int8",
    "dynamic": "float16",
    "weight_int8": "float16",
    "int8": "float16",
    "int16x8": "float16",
    "float16": "none",
}
#: What sparing a layer gains and costs depends on the refinements, so the worst few are each tried alone.
_PROBED_LAYERS = 4


def search(trials: Trials, base: Scheme, modes: Sequence[Mode]) -> None:
    """Run the trials. `modes` are in the order of their usual sizes."""
    with contextlib.suppress(OutOfTrials):
        plain = _try_modes(trials, base, modes)
        if base.require_integer:
            return  # A spared layer computes in float.
        failed = [trial for trial in plain if trial.verdict and not trial.is_accurate and trial.lossy_layers]
        # The nearer a mode came, the fewer layers it needs spared; what it finds then bounds the others.
        for trial in sorted(failed, key=lambda trial: trial.error):
            if trials.could_win(trial.size):
                _spare_layers(trials, trial)


def _try_modes(trials: Trials, base: Scheme, modes: Sequence[Mode]) -> list[Trial]:
    plain = []
    if trials.refiner.maker.source.learned and "int8" in modes:
        modes = ["int8"]
    for mode in modes:
        unused = {key: getattr(Scheme(), key) for key, owner in MODE_OF_KEY.items() if owner != mode}
        try:
            plain.append(trials.run(dataclasses.replace(base, mode=mode, **unused), MODE_MARGIN))
        except BuildError as error:
            # A mistake in BUILD.yaml holds for every mode. Anything else rules out only this one.
            if isinstance(error, UsageError) or (mode == modes[-1] and not plain):
                raise
            trials.context.warn(f"`auto` left out {mode}: {error.message}")
    return plain


def _spare_layers(trials: Trials, plain: Trial) -> None:
    """Find the shortest run of the most sensitive layers whose sparing makes the mode accurate."""
    higher = "none" if trials.refiner.maker.runtime.micro else _SPARED_AS[plain.scheme.mode]

    def sparing(layers: Sequence[str]) -> Trial:
        spared = dict.fromkeys(sorted(layers), higher)
        # The user's own entries come last, and so win.
        scheme = dataclasses.replace(plain.scheme, layers={**spared, **plain.scheme.layers})
        return trials.run(scheme, SPARING_MARGIN)

    def is_enough(trial: Trial) -> bool:
        return trial.is_accurate or not trials.could_win(trial.size)

    probes = {layer: sparing([layer]) for layer in plain.lossy_layers[:_PROBED_LAYERS]}

    def gain_per_byte(layer: str) -> float:
        return (plain.error - probes[layer].error) / max(probes[layer].size - plain.size, 1)

    # A layer that is enough alone, or too large even alone, is left out: several small ones may do better.
    layers = sorted(
        (layer for layer in probes if not is_enough(probes[layer])), key=gain_per_byte, reverse=True
    )
    layers += plain.lossy_layers[_PROBED_LAYERS:]
    if not layers or not is_enough(sparing(layers)):
        return
    too_few, enough = 0, len(layers)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(sparing(layers[:middle])) else (middle, enough)
