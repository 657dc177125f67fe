"""`source.vocabularies`. Keras 3 keeps a vocabulary that `adapt` learned only in a `.keras` file."""

from __future__ import annotations

from collections.abc import Mapping

from modelbuild import BuildError, File
from modelbuild_formats import counted, decode_text, listed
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
    if unweighted := [name for name, entry in lookups.items() if _lacks_idf_weights(entry["config"])]:
        raise BuildError(
            f"{file.path} lacks the vocabulary and the TF-IDF weights of {listed(unweighted)}",
            hint="save the model as `.keras`: Keras 3 keeps them in no other file",
            code="missing_vocabulary",
            key="source",
        )
    if lost := [name for name, entry in lookups.items() if entry["config"].get("vocabulary") is None]:
        raise BuildError(
            f"{file.path} lacks the vocabulary of {listed(lost)}: Keras 3 saves one only in a `.keras` file",
            hint="save the model as `.keras`. Or write the layer's `get_vocabulary()` to a file, one entry "
            f"to a line, and set `source.vocabularies: {{{lost[0]}: vocabulary.txt}}`",
            code="missing_vocabulary",
            key="source",
        )


def _lacks_idf_weights(settings: Entry) -> bool:
    return settings.get("output_mode") == "tf_idf" and settings.get("idf_weights") is None


def _read(words: File, lookup: Entry) -> list[str] | list[int]:
    lines = decode_text(words.path.read_bytes()).rstrip("\n").split("\n")
    # One line too many or too few would shift every index after it.
    if (size := lookup["config"].get("vocabulary_size")) and size != len(lines):
        raise _refusal(
            words, lookup, f"it has {counted(len(lines), 'line')}, and the layer has {size:,} entries"
        )
    try:
        return [int(line) for line in lines] if lookup["class_name"] == "IntegerLookup" else lines
    except ValueError as error:
        raise _refusal(words, lookup, str(error)) from error


def _refusal(words: File, lookup: Entry, reason: str) -> BuildError:
    return BuildError(
        f"{words.path} is not the vocabulary of `{name_of(lookup)}`: {reason}",
        hint="write all of the layer's `get_vocabulary()`, one entry to a line, even an empty one",
        code="missing_vocabulary",
        key=f"source.vocabularies.{name_of(lookup)}",
    )
