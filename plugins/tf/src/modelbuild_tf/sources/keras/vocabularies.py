"""`source.vocabularies`. Keras 3 keeps a vocabulary that `adapt` learned only in a `.keras` file."""

from __future__ import annotations

from collections.abc import Mapping

from modelbuild import BuildError, File
from modelbuild_formats import decode_text, listed
from modelbuild_tf.sources.keras.file import Entry, KerasFile, name_of
from modelbuild_tf.sources.selection import require_known

_LOOKUPS = ("TextVectorization", "StringLookup", "IntegerLookup")


def supply(file: KerasFile, given: Mapping[str, File]) -> None:
    """Put the user's vocabularies into the configuration, and fail if a layer is left without one."""
    lookups = {name_of(entry): entry for entry in file.entries() if entry["class_name"] in _LOOKUPS}
    require_known("lookup layer", given, lookups, "source.vocabularies")
    for name, words in given.items():
        lookups[name]["config"]["vocabulary"] = _read(words, lookups[name])
    if file.package != "keras" or file.container not in ("hdf5", "json"):
        return
    if lost := [name for name, entry in lookups.items() if entry["config"].get("vocabulary") is None]:
        raise BuildError(
            f"{file.path} lacks the vocabulary of {listed(lost)}: Keras 3 saves one only in a `.keras` file",
            hint="save the model as `.keras`. Or write the layer's `get_vocabulary()` to a file, one entry "
            f"to a line, and set `source.vocabularies: {{{lost[0]}: vocabulary.txt}}`",
            code="missing_vocabulary",
            key="source",
        )


def _read(words: File, lookup: Entry) -> list[str] | list[int]:
    lines = decode_text(words.path.read_bytes()).removesuffix("\n").split("\n")
    if lookup["class_name"] != "IntegerLookup":
        return lines
    try:
        return [int(line) for line in lines]
    except ValueError as error:
        raise BuildError(
            f"{words.path} is not the vocabulary of an IntegerLookup: {error}",
            hint="write one integer to a line",
            code="missing_vocabulary",
            key=f"source.vocabularies.{name_of(lookup)}",
        ) from error
