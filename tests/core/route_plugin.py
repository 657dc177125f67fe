"""Text formats joined by converters. Each stage appends its name, so an artifact tells its route."""

from dataclasses import dataclass
from typing import Literal

from modelbuild import (
    Backend,
    CheckError,
    Converter,
    Exporter,
    Importer,
    Inspector,
    Pass,
    Stage,
    hookimpl,
    option,
)


@dataclass(frozen=True)
class Signed(Stage):
    writes = ("model.txt",)

    def run(self, context):
        source = context.input / "model.txt" if context.input.is_dir() else context.input
        values = "".join(
            f",{name}={value}" for name, value in vars(self).items() if value and name != "format"
        )
        (context.output / "model.txt").write_text(f"{source.read_text()} {self.name}{values}".strip())


@dataclass(frozen=True)
class Import(Signed, Importer):
    name = "a.import"
    formats, suffixes = ("a",), {".a": "a"}
    produces = "a.model"
    fixed_size: bool = option(False, internal=True)

    @classmethod
    def recognise(cls, path):
        return "a" if path.suffix == ".a" else None


@dataclass(frozen=True)
class AToB(Signed, Converter):
    name = "a.to_b"
    consumes, produces = "a.model", "b.model"
    narrow: bool = option(False, internal=True)
    comment: str = ""


@dataclass(frozen=True)
class BToC(Signed, Converter):
    name = "b.to_c"
    consumes, produces = "b.model", "c.model"
    speed: Literal["", "slow", "fast"] = ""

    @property
    def needs(self):
        return {"fixed_size": self.speed == "fast"}


@dataclass(frozen=True)
class CToB(Signed, Converter):
    name = "c.to_b"
    consumes, produces = "c.model", "b.model"
    backwards: bool = False


@dataclass(frozen=True)
class Early(Signed, Pass):
    name = "c.early"
    consumes = "c.model"


@dataclass(frozen=True)
class Late(Early):
    name = "c.late"
    after_quantization = True


@dataclass(frozen=True)
class Shrink(Signed):
    name = "c.shrink"
    consumes = "c.model"
    bits: int = 0


@dataclass(frozen=True)
class Judge(Stage):
    name = "c.judge"
    verdict: str

    def run(self, context):
        if self.verdict == "wrong":
            raise CheckError("it is wrong")
        context.record("judged", (context.input / "model.txt").read_text())


@dataclass(frozen=True)
class Export(Signed, Exporter):
    name = "c.export"
    consumes = "c.model"


@dataclass(frozen=True)
class Inspect(Inspector):
    name = "b.inspect"
    consumes = "b.model"

    def run(self, context):
        listing = (context.input / "model.txt").read_text()
        (context.output / "inspection.json").write_text(f'{{"listing": "{listing}"}}')


@hookimpl
def modelbuild_importers():
    return [Import]


@hookimpl
def modelbuild_converters():
    return [AToB, BToC, CToB]


@hookimpl
def modelbuild_passes():
    return [Early, Late]


@hookimpl
def modelbuild_inspectors():
    return [Inspect]


@hookimpl
def modelbuild_backends():
    return [Backend("c", exporters=[Export])]


@hookimpl
def modelbuild_target_keys():
    return {"shrink": bool, "verdict": str}


@hookimpl
def modelbuild_transform(plan):
    if plan.setting("shrink") and plan.model.format == Shrink.consumes:
        plan.then(plan.configure(Shrink))


@hookimpl
def modelbuild_plan_check(plan):
    verdict = plan.setting("verdict")
    return plan.add(Judge(verdict), model=plan.checked) if verdict else None
