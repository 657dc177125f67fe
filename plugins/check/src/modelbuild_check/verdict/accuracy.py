"""How well source and artifact do on the samples: top-1 accuracy, or the user's metric."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelbuild import BuildError, PythonFile, UsageError, did_you_mean
from modelbuild_check.samples.folder import Arrays, Batch
from modelbuild_check.samples.tensors import LABELS
from modelbuild_data.toolkit import what_it_raised
from modelbuild_formats import listed, shape_text

_FEWEST_CHOICES = 10
#: With a chance above this, the labels are all of one class, and guessing cannot be told from knowing.
_ONE_CLASS = 0.999
_SMALL_LEAD, _CLEAR_LEAD = 0.1, 0.2


@dataclass(frozen=True)
class Score:
    #: `accuracy`, or the name of the user's function.
    name: str
    source: float
    artifact: float
    output: str | None = None
    #: For top-1 accuracy: how many choices it counts, and what the source's would score if shuffled.
    samples: int = 0
    chance: float = 0.0

    @property
    def is_near_chance(self) -> bool:
        if self.samples < _FEWEST_CHOICES or self.chance > _ONE_CLASS:
            return False
        luck = math.sqrt(self.chance * (1 - self.chance) / self.samples)
        return self.source - self.chance < min(max(_SMALL_LEAD * (1 - self.chance), 2 * luck), _CLEAR_LEAD)

    @property
    def beats_chance(self) -> bool:
        return self.samples > 0 and self.source > self.chance and not self.is_near_chance

    def text(self, figure: float) -> str:
        return f"{figure:.2%}" if self.output else f"{figure:.4g}"


class NoScore(UsageError):
    """The samples and outputs give no accuracy. That is an error only if a limit needs one."""

    default_code = "no_accuracy"


class TopOne:
    """Top-1 accuracy of the named output, or of the only one in the first signature that the labels fit."""

    def __init__(self, output: str | None) -> None:
        self._output = output
        self._signature: str | None = None
        self._tallies: dict[str, _Tally] = {}
        self._misfits: dict[str, str] = {}
        self._extras: list[str] = []

    @property
    def saw_labels(self) -> bool:
        return self._signature is not None

    def add(self, batch: Batch, expected: Arrays, actual: Arrays) -> None:
        self._extras = self._extras or list(batch.extras)
        if not batch.labelled or self._output not in (None, *expected):
            return
        self._signature = self._signature or batch.call.signature
        if batch.call.signature != self._signature:
            return
        for name in expected:
            if self._output in (None, name) and name not in self._misfits:
                try:
                    scores = (batch.per_sample(outputs[name]) for outputs in (expected, actual))
                    self._tallies.setdefault(name, _Tally()).add(batch.extras[LABELS], *scores)
                except ValueError as misfit:
                    self._misfits[name] = f"`{name}` {misfit}"
                    del self._tallies[name]

    def score(self) -> Score:
        if len({tally.choices.digest() for tally in self._tallies.values()}) > 1:
            raise NoScore(
                f"the labels could be for any of the outputs {listed(self._tallies)}",
                hint="say which with `check.output`",
            )
        for name, tally in self._tallies.items():
            return tally.score(name)
        if self._misfits:
            raise NoScore(
                "the labels fit no output: " + "; ".join(list(self._misfits.values())[:3]),
                hint="give class numbers from 0 or one-hot rows, or score with `metric: file.py:function`",
            )
        found = f"; they have {listed(self._extras)}" if self._extras else ""
        raise NoScore(
            f"accuracy needs samples with `labels`{found}",
            hint="under `check.data`, give a folder for each class, a table's `label_column`, "
            "or an array `labels` of class numbers or one-hot rows",
        )


class _Tally:
    """One output's correct answers."""

    def __init__(self) -> None:
        #: Outputs that always choose alike, such as logits and their softmax, are interchangeable.
        self.choices = hashlib.sha256()
        self._total = 0
        # A lone score divides two classes at 0.5, or at 0 if any value shows it to be a logit.
        self._correct = {0.5: np.zeros(2), 0.0: np.zeros(2)}
        self._threshold = 0.5
        #: How often each class is a label, and is the source's choice at each threshold.
        self._labels: Counter[Any] = Counter()
        self._chosen: dict[float, Counter[Any]] = {threshold: Counter() for threshold in self._correct}

    def add(self, labels: NDArray[Any], expected: NDArray[Any], actual: NDArray[Any]) -> None:
        is_float = expected.dtype.kind == "f"
        width = expected.shape[-1] if is_float and expected.ndim > 1 else 1
        if is_float and (expected.min(initial=0) < 0 or expected.max(initial=0) > 1):
            self._threshold = 0.0
        truth = _classes(labels, expected, width)
        self._total += truth.size
        self._labels.update(truth.tolist())
        for threshold, correct in self._correct.items():
            choices = [_chosen(scores, width, threshold) for scores in (expected, actual)]
            correct += [np.count_nonzero(chosen == truth) for chosen in choices]
            self._chosen[threshold].update(choices[0].tolist())
        self.choices.update(str(_chosen(expected, width, self._threshold).tolist()).encode())

    def score(self, output: str) -> Score:
        total, chosen = max(self._total, 1), self._chosen[self._threshold]
        source, artifact = self._correct[self._threshold] / total
        chance = sum(count * chosen[label] for label, count in self._labels.items()) / total**2
        return Score("accuracy", float(source), float(artifact), output, self._total, chance)


def _chosen(scores: NDArray[Any], width: int, threshold: float) -> NDArray[Any]:
    if scores.dtype.kind != "f":
        return scores.ravel()
    chosen = (
        scores.reshape(-1, width).argmax(axis=1) if width > 1 else (scores.ravel() > threshold).astype(int)
    )
    return np.asarray(chosen)


def _classes(labels: NDArray[Any], scores: NDArray[Any], width: int) -> NDArray[Any]:
    """One class for each of the output's choices. Raises ValueError if the labels cannot be those."""
    if (labels.dtype.kind == "S") != (scores.dtype.kind == "S"):
        raise ValueError(
            f"holds {'strings' if scores.dtype.kind == 'S' else 'numbers'}, and the labels do not"
        )
    choices = scores.size // width
    if labels.size == choices:
        classes = labels.ravel()
    elif labels.ndim > 1 and labels.size == choices * labels.shape[-1] and width in (1, labels.shape[-1]):
        rows = labels.reshape(choices, -1)
        if rows.dtype.kind == "S" or rows.min() < 0 or not np.allclose(rows.sum(axis=1), 1, atol=0.01):
            raise ValueError("has the labels' shape, but they are not one-hot")
        classes = rows.argmax(axis=1)
    else:
        raise ValueError(
            f"is {shape_text(scores.shape[1:])} for a label of shape {shape_text(labels.shape[1:])}"
        )
    if scores.dtype.kind == "f" and (stray := classes[~np.isin(classes, np.arange(max(width, 2)))]).size:
        raise ValueError(f"has classes 0 to {max(width, 2) - 1}, and a label is {stray[0]:g}")
    return classes


class Metric:
    """The user's function of all outputs and all samples of the first signature."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._signature: str | None = None
        self._samples: list[Arrays] = []
        self._expected: list[Arrays] = []
        self._actual: list[Arrays] = []

    def add(self, batch: Batch, expected: Arrays, actual: Arrays) -> None:
        self._signature = self._signature or batch.call.signature
        if batch.call.signature != self._signature:
            return
        inputs, expected, actual = (
            {name: batch.per_sample(array) for name, array in arrays.items()}
            for arrays in (batch.call.tensors, expected, actual)
        )
        self._samples.append({**inputs, **batch.extras})
        self._expected.append(expected)
        self._actual.append(actual)

    def score(self) -> Score:
        if not self._samples:
            raise NoScore("no sample gave outputs for the metric", hint="name samples under `check.data`")
        source, artifact = self._measure(self._expected), self._measure(self._actual)
        if not math.isfinite(source):
            raise self._unusable(f"{source} for the source")
        return Score(str(self._file.attribute), source, artifact)

    def _measure(self, outputs: list[Arrays]) -> float:
        function = self._file.load()
        arguments = _stacked(outputs), _stacked(self._samples)
        try:
            figure = function(*arguments)
        except (Exception, SystemExit) as error:
            hint = "it is given two dicts: outputs ({}) and samples ({})".format(*map(listed, arguments))
            raise self._failed(what_it_raised(self._file, error), hint) from error
        array = np.asarray(figure)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise self._unusable(f"{type(figure).__name__} {shape_text(array.shape)}".removesuffix(" []"))
        return float(array.item())

    def _unusable(self, what: str) -> BuildError:
        hint = "return one finite number, where higher is better"
        return self._failed(f"`{self._file.attribute}` returned {what}", hint)

    def _failed(self, problem: str, hint: str) -> BuildError:
        message = f"check.metric ({self._file.path}): {problem}"
        return BuildError(message, hint=hint, code="python_failed", key="check.metric")


def _stacked(parts: list[Arrays]) -> dict[str, NDArray[Any]]:
    """Samples of different shapes become an array of arrays."""
    stacked = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        if len({array.shape[1:] for array in arrays}) == 1:
            stacked[name] = np.concatenate(arrays)
        else:
            stacked[name] = np.fromiter((row for array in arrays for row in array), dtype=object)
    return stacked


def require_output(name: str | None, outputs: set[str]) -> None:
    if name is not None and name not in outputs:
        raise UsageError(
            f"the model has no output `{name}`", hint=did_you_mean(name, outputs), key="check.output"
        )
