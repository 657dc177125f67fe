from dataclasses import dataclass

from modelbuild import Backend, Context, Exporter, Pass, hookimpl, option

modelbuild_api = 1


@dataclass(frozen=True)
class Stamp(Pass):
    """Leave a note beside the model."""

    name = "bare.stamp"
    consumes = "tf.model"

    text: str

    def run(self, context: Context) -> None:
        context.copy_input()
        (context.output / "stamp.txt").write_text(self.text)


@dataclass(frozen=True)
class ExportGraph(Exporter):
    """Ship the bare graph."""

    name = "bare.export"
    consumes, produces = "tf.model", "bare.model"
    writes = ("model.pb",)

    banner: str = option("", "Text to put first.")

    def run(self, context: Context) -> None:
        graph = (context.input / "saved_model.pb").read_bytes()
        (context.output / "model.pb").write_bytes(self.banner.encode() + graph)
        context.record("bare", {"stamp": (context.input / "stamp.txt").read_text()})


class Bare(Backend):
    def plan(self, plan):
        plan.load(static_batch=True)
        plan.then(plan.configure(ExportGraph))
        plan.record("planned", {"label": plan.label, "from": plan.imported.format})


@hookimpl
def modelbuild_backends() -> list[Backend]:
    return [Bare("bare", exporters=[ExportGraph])]


@hookimpl
def modelbuild_passes() -> list[type[Pass]]:
    return [Stamp]
