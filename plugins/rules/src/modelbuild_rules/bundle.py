"""The rule `bundle`: targets and files in one zip, which is the same whenever they are."""

from __future__ import annotations

import json
import posixpath
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild import Context, File, Output, Rule, RulePlan, Stage, UsageError, Verdict, option
from modelbuild_rules.layout import files_below, is_inside, lay_out

MANIFEST = "manifest.json"
MANIFEST_VERSION = 1
_UNIX = 3


@dataclass(frozen=True)
class Bundle(Rule):
    """Pack artifacts, their reports and other files into a reproducible zip, with a manifest."""

    name = "bundle"

    contents: tuple[File, ...] = option((), "Labels, files and folders.")

    def __post_init__(self) -> None:
        if not self.contents:
            hint = 'add `contents: [":model", labels.txt]`'
            raise UsageError("a bundle needs `contents`", hint=hint, code="missing_key")

    def plan(self, plan: RulePlan) -> None:
        inputs: dict[str, Output | File] = {}
        places, targets = [], []
        for number, file in enumerate(dict.fromkeys(self.contents)):
            artifacts, place = plan.artifacts(file, with_report=True), plan.place(file)
            inputs[str(number)] = artifacts or file
            places.append("." if artifacts else place if is_inside(place) else posixpath.basename(place))
            targets += [str(number)] if artifacts else []
        packed = plan.add(Pack(tuple(places), tuple(targets)), **inputs)
        plan.publish(packed.select(*Pack.writes), ".zip")


@dataclass(frozen=True)
class Pack(Stage):
    name = "rules.bundle"
    writes = ("bundle.zip",)

    places: tuple[str, ...]
    #: The inputs that hold all that a target publishes.
    targets: tuple[str, ...]

    def run(self, context: Context) -> None:
        import zipfile

        targets = [_target(context.inputs[name]) for name in self.targets]
        root = Path("contents")
        lay_out(context, self.places, root, "contents")
        if (root / MANIFEST).exists():
            hint = "rename it, or move it into a folder"
            raise UsageError(f"the bundle writes its own {MANIFEST}", hint=hint, key="contents")
        files = list(files_below(root))
        manifest = {
            "version": MANIFEST_VERSION,
            "targets": sorted(targets, key=lambda target: target["label"]),
            "files": [_file(file, root) for file in files],
        }
        (root / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        with zipfile.ZipFile(context.output / self.writes[0], "w") as archive:
            for file in (root / MANIFEST, *files):
                # An entry made by hand has a fixed time. It is stored, since zlibs differ in their bytes.
                entry = zipfile.ZipInfo(file.relative_to(root).as_posix())
                entry.create_system, entry.external_attr = _UNIX, 0o100644 << 16
                entry.file_size = file.stat().st_size
                with open(file, "rb") as source, archive.open(entry, "w") as packed:
                    shutil.copyfileobj(source, packed)

    def memory(self, input_bytes: int) -> int:
        return 0


def _target(folder: Path) -> dict[str, Any]:
    """A command's outputs may be named like reports, but its own lies nearest to the top."""
    paths = [file.relative_to(folder) for file in files_below(folder)]
    own = min(
        (path for path in paths if path.name.endswith(".report.json")), key=lambda path: len(path.parts)
    )
    report = json.loads((folder / own).read_bytes())
    verdict = Verdict.from_json(report["check"])
    return {
        "label": report["label"],
        "check": Verdict(verdict.status, verdict.summary, verdict.reason).to_json(),
        "report": own.as_posix(),
        "files": [path.as_posix() for path in paths if path != own],
    }


def _file(file: Path, root: Path) -> dict[str, Any]:
    import hashlib

    with open(file, "rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return {"path": file.relative_to(root).as_posix(), "bytes": file.stat().st_size, "sha256": digest}
