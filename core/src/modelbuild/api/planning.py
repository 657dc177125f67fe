"""How a target becomes stages: backends, and the plan that they and other plugins add to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from modelbuild.api.notes import Verdict
from modelbuild.api.options import File
from modelbuild.api.stages import Pass, Stage, StageT


class Output(Protocol):
    """The folder that a planned stage will write."""

    @property
    def stage(self) -> Stage: ...

    @property
    def format(self) -> str: ...

    def select(self, path: str) -> Output:
        """One file or folder of it. A stage given only this part reruns only when it changes."""


class Plan(Protocol):
    """One target's stages. Equal stages with equal inputs are shared between targets."""

    @property
    def label(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def backend(self) -> Backend: ...

    @property
    def formats(self) -> Sequence[str]:
        """Every format that the model will have, in order, from the source's to the backend's last."""

    @property
    def imported(self) -> Output:
        """The source without any pass, imported and converted until its ports are settled.

        That is once a stage has written `interface.json`, and no later converter changes ports
        or meets a need.
        """

    @property
    def model(self) -> Output:
        """The end of the chain so far; once the backend has planned, the artifact."""

    @property
    def chain(self) -> Sequence[Output]:
        """Each value that `model` has had, in order."""

    @property
    def checked(self) -> Output:
        """The model that checks judge: the input of the first `after_check` exporter, or else `model`."""

    @property
    def outputs(self) -> Sequence[Output]:
        """Everything planned for this target so far, in order."""

    def setting(self, key: str) -> Any:
        """The value of a key from `modelbuild_target_keys`, or None if the target lacks it."""

    def extensions(self, point: str) -> Sequence[Any]:
        """What plugins offer for an extension point, through `modelbuild_extensions`."""

    def configure(self, stage: type[StageT], /, **fixed: Any) -> StageT:
        """Make a stage from `fixed` and those keys of the target's `options` that it has fields for.

        The backend's own keys reach another plugin's stage only if the field has the same type there.
        """

    def load(self, **needs: Any) -> Output:
        """Start the chain: import the source, and convert it by the shortest route to the backend."""

    def then(self, stage: Stage, /, **inputs: Output | File) -> Output:
        """Extend the chain with a stage, giving it `model` as its input of that name.

        When a format first appears, here or in `load`, the target's passes for it are added, then
        `modelbuild_transform` is called, and then come the passes that asked to be `after_quantization`.
        The new end of the chain is returned.
        """

    def add(self, stage: Stage, /, **inputs: Output | File) -> Output:
        """Add a stage beside the chain. The target succeeds only if all its stages do."""

    def publish(self, output: Output) -> None:
        """Publish the `model.<suffix>` entries of another output beside the artifact's."""

    def can_run(self, model: Output) -> bool:
        """Whether this model's format has a runner."""

    def run(self, model: Output, samples: Output, *, plain: bool = False, **inputs: Output) -> Output | None:
        """Add the runner of this model's format, or return None if it has none.

        A `plain` one does not get the target's options, which are about the artifact.
        """

    def run_reference(self, samples: Output) -> Output | None:
        """Add a run of the untouched source, or return None if nothing can run it."""

    def inspect(self, model: Output) -> Output | None:
        """Add the inspector of this model's format, or return None if it has none."""

    def always_run(self, output: Output) -> None:
        """Never reuse this stage's result, because it measures something."""

    def record(self, key: str, value: Any) -> None:
        """Like `Context.record`, for what is known while planning."""

    def set_verdict(self, verdict: Verdict) -> None:
        """Like `Context.set_verdict`. A stage's verdict replaces it."""


@dataclass(frozen=True)
class Suggestion:
    """A key that `build init` writes into a target, as `key: value  # comment`."""

    key: str
    #: Plain YAML data. Paths are relative to the current folder.
    value: Any
    comment: str = ""
    #: False writes it commented out, and only if no plugin suggests the key in earnest.
    enabled: bool = True


@dataclass(frozen=True)
class Backend:
    """A value of `backend`: a chain of exporters, entered wherever the source's format fits.

    `passes` run before the target's own. `needs` are asked of the importer and the converters.
    `fixed_options` are given to other plugins' stages, such as those of a format that it starts
    from. For branches or extra inputs, subclass this and override `plan`;
    `exporters` still lists every stage of its own that takes `options`.
    """

    name: str
    exporters: Sequence[type[Stage]]
    passes: Sequence[type[Pass]] = ()
    needs: Mapping[str, Any] = field(default_factory=dict)
    fixed_options: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def formats(self) -> tuple[str, ...]:
        """The formats that it can start from. Of those that are as near to the source, the last is used."""
        return tuple(dict.fromkeys(stage.consumes for stage in self.exporters if stage.consumes))

    def plan(self, plan: Plan) -> None:
        """Lay out the chain."""
        source_format = plan.load().format
        start = [stage.consumes for stage in self.exporters].index(source_format)
        for exporter in self.exporters[start:]:
            plan.then(plan.configure(exporter))
