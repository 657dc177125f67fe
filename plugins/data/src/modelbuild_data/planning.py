"""The stages that a target's data adds to it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from modelbuild import File, Output, Plan, UsageError
from modelbuild_data.preprocessing import Preprocessing
from modelbuild_data.reader import EXTENSION_POINT
from modelbuild_data.readers import BUILT_IN
from modelbuild_data.sample_source import DecodedSource, SampleSource
from modelbuild_data.stages import Decode, Labels, Ports

# The keys under which a target names samples. They are of one model, so they share its classes and columns.
_DATA_KEYS = ("check.data", "quantization.calibration")
_ARRAY_SUFFIXES, _ARRAY_STARTS = (".npz", ".npy"), (b"PK", b"\x93NUMPY")


@dataclass(frozen=True)
class PlannedData:
    """What a stage needs to read samples: `source` as a field, and `inputs` among its own."""

    source: SampleSource
    inputs: Mapping[str, Output] = field(default_factory=dict)


def plan_data(plan: Plan, source: SampleSource, *, key: str) -> PlannedData:
    """Add the stages that decode a source, if it needs any. `key` is the target key that names it."""
    if decoded := _plan_decoding(plan, source, key):
        preprocessing = plan.setting("preprocessing") or Preprocessing()
        labels = _plan_labels(plan, {**dict(_sources(plan)), key: source})
        assert labels
        ready = DecodedSource(signature=source.signature, preprocessing=preprocessing)
        return PlannedData(ready, {"decoded": decoded, "labels": labels})
    return PlannedData(source)


def plan_labels(plan: Plan) -> Output | None:
    """A file for `read_labels`: the names in the target's `labels`, or else its data's classes, sorted.

    None if the target has nothing that could name classes. Call this once the model is loaded.
    """
    return _plan_labels(plan, dict(_sources(plan)))


def _plan_labels(plan: Plan, sources: Mapping[str, SampleSource]) -> Output | None:
    inputs = {"file": file} if (file := plan.setting("labels")) else {}
    for key, source in sources.items():
        if decoded := _plan_decoding(plan, source, key):
            inputs |= {key: decoded.select("summary.json"), "ports": _ports(plan, source)}
    return plan.add(Labels(), **inputs).select("labels.txt") if inputs else None


def _plan_decoding(plan: Plan, source: SampleSource, key: str) -> Output | None:
    if source.path is None:
        return None
    if _holds_arrays(source.path):
        if source.columns or source.label_column is not None:
            raise UsageError(
                f"`label_column` and `columns` are for a table, and {source.path.path.name} holds arrays",
                hint="remove them, and name the labels' array `labels`",
                key=key,
            )
        return None
    sources = [source, *(other for _, other in _sources(plan))]
    preprocessing = plan.setting("preprocessing")
    stage = Decode(
        key,
        source.path.path.suffix.lower(),
        readers=(*plan.extensions(EXTENSION_POINT), *BUILT_IN),
        preprocessing=preprocessing and dataclasses.replace(preprocessing, mean=(0.0,), std=(1.0,)),
        label_column=next((each.label_column for each in sources if each.label_column is not None), None),
        columns=next((each.columns for each in sources if each.columns), ()),
        label_column_is_optional=source.label_column is None,
    )
    return plan.add(stage, data=source.path, ports=_ports(plan, source))


def _ports(plan: Plan, source: SampleSource) -> Output:
    return plan.add(Ports(source.signature), interface=plan.imported.select("interface.json"))


def _sources(plan: Plan) -> Iterator[tuple[str, SampleSource]]:
    for key in _DATA_KEYS:
        setting, name = key.split(".")
        if isinstance(source := getattr(plan.setting(setting), name, None), SampleSource):
            yield key, source


def _holds_arrays(file: File) -> bool:
    """By its name, since another target may still have to make it, or else by its first bytes."""
    if file.path.suffix.lower() in _ARRAY_SUFFIXES:
        return True
    try:
        with file.path.open("rb") as opened:
            return opened.read(8).startswith(_ARRAY_STARTS) and file.path.suffix.lower() != ".xlsx"
    except OSError:
        return False
