"""Which files of a folder are samples, and of which class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelbuild_data.labels import plain_name
from modelbuild_data.reader import Reader
from modelbuild_data.sample import bad_samples
from modelbuild_formats import counted, listed

_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "icon\r")
#: Folders with these names divide a data set by its use, not by class.
TRAINING_SPLITS = ("calibration", "train", "training")
TEST_SPLITS = ("test", "testing", "val", "valid", "validation", "eval")


@dataclass(frozen=True)
class Listing:
    reader: Reader
    #: Each file, with the name of its class's folder.
    files: Sequence[tuple[Path, str | None]]
    #: Those of empty folders too, which hold a place in the order.
    classes: Sequence[str] = ()


def list_file(path: Path, suffix: str, readers: Sequence[Reader]) -> Listing:
    """A snapshot has another name than the user's file, so its suffix is given apart."""
    if reader := reader_for(suffix, readers):
        return Listing(reader, [(path, None)])
    kind = f"`{suffix}` files" if suffix else "a file with no suffix"
    raise bad_samples(f"it is not an .npz or .npy file, and nothing reads {kind}", _what_is_read(readers))


def list_folder(folder: Path, readers: Sequence[Reader], remark: Callable[[str], None]) -> Listing:
    """The files of the commonest kind: those in the folder itself, or else those in its class folders."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*"))
    names = [name for name in names if not any(map(is_litter, name.parts))]
    kinds = {name: reader_for(name.suffix, readers) for name in names if (folder / name).is_file()}
    groups = Counter((reader, len(name.parts) > 1) for name, reader in kinds.items() if reader)
    if not groups:
        found = f"only {listed(kinds, 3)}" if kinds else "no files"
        raise bad_samples(f"the folder has no samples: it holds {found}", _what_is_read(readers))
    ((reader, in_folders), _), *_ = groups.most_common()
    chosen = [name for name, kind in kinds.items() if kind is reader and (len(name.parts) > 1) == in_folders]
    if others := sorted(kinds.keys() - chosen):
        remark(f"passed over {counted(len(others), 'file')} beside the samples: {listed(others, 3)}")
    classes = [plain_name(name.name) for name in names if len(name.parts) == 1 and name not in kinds]
    if not in_folders or all(name.casefold() in TRAINING_SPLITS + TEST_SPLITS for name in classes):
        return Listing(reader, [(folder / name, None) for name in chosen])
    return Listing(reader, [(folder / name, plain_name(name.parts[0])) for name in chosen], classes)


def reader_for(suffix: str, readers: Sequence[Reader]) -> Reader | None:
    return next((reader for reader in readers if suffix.lower() in reader.suffixes), None)


def is_litter(name: str) -> bool:
    """Whether a file manager or another tool left it there."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _what_is_read(readers: Sequence[Reader]) -> str:
    suffixes = " ".join(suffix for reader in readers for suffix in reader.suffixes)
    return f"give an .npz or .npy, files that end in {suffixes}, or a function: `{{python: data.py:samples}}`"
