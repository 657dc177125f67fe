"""Today's Keras 3 rejects some of what Keras 3.0 to 3.6 wrote.

Before: {"class_name": "OrthogonalInitializer"}    "output_layers": [["relu", 0, 0]]
After:  {"class_name": "Orthogonal"}               "output_layers": ["relu", 0, 0]
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from modelbuild_formats import Repair, listed
from modelbuild_tf.sources.keras.file import Entry, KerasFile, layers_of, name_of

_RENAMED = {"OrthogonalInitializer": "Orthogonal", "IdentityInitializer": "Identity", "CtcLoss": "CTCLoss"}
#: Settings that had no effect.
_DROPPED = {"RandomRotation": "value_range", "FFT": "axis"}
#: Arguments of an op's call that are now its settings: each one's name and position.
_NOW_SETTINGS = {
    "Slice": ("shape", 2),
    "Scatter": ("shape", 2),
    "ZerosLike": ("dtype", 1),
    "OnesLike": ("dtype", 1),
    "FullLike": ("dtype", 2),
    "Array": ("dtype", 1),
    "Isclose": ("equal_nan", 4),
    "SearchSorted": ("side", 2),
}


#: What is outdated, and the edit that updates it.
_Update = tuple[str, Callable[[], object]]


class OldKeras3(Repair[KerasFile, _Update]):
    name = "old_keras3"

    def find(self, file: KerasFile) -> list[_Update]:
        entries = file.entries() if file.package == "keras" else []
        own = (entry for entry in entries if entry["class_name"] not in file.objects)
        return [update for entry in own for update in _updates(entry)]

    def rewrite(self, file: KerasFile, updates: Sequence[_Update]) -> str:
        for _, edit in updates:
            edit()
        outdated = listed((what for what, _ in updates), 3, form="{}")
        return f"updated {outdated}, which an earlier Keras 3 wrote in another way"


def _updates(entry: Entry) -> Iterator[_Update]:
    kind, settings = entry["class_name"], entry["config"]
    if kind in _RENAMED:
        yield kind, partial(entry.update, class_name=_RENAMED[kind], registered_name=None)
    if _DROPPED.get(kind) in settings:
        yield kind, partial(settings.pop, _DROPPED[kind])
    # This was once the type of its result. Now its input would be cast to it, and land in other bins.
    if kind == "Discretization" and str(settings.get("dtype")).startswith("int"):
        yield kind, partial(settings.pop, "dtype")
    if kind in _NOW_SETTINGS and "trainable" not in settings:
        name, position = _NOW_SETTINGS[kind]
        for call in entry.get("inbound_nodes", ()):
            if name in call["kwargs"] or len(call["args"]) > position:
                yield kind, partial(_move_to_settings, call, name, position, settings)
    # These pass a nested model's result on as it is, and a list of one was once the tensor itself.
    inner = {"Sequential": layers_of(entry), "TimeDistributed": [settings.get("layer")]}.get(kind, [])
    for model in filter(None, inner):
        outputs = model["config"].get("output_layers")
        if isinstance(outputs, list) and len(outputs) == 1:
            yield (
                f"the output of `{name_of(model)}`",
                partial(model["config"].update, output_layers=outputs[0]),
            )


def _move_to_settings(call: Entry, name: str, position: int, settings: Entry) -> None:
    settings[name] = call["kwargs"].pop(name) if name in call["kwargs"] else call["args"].pop(position)
