"""`build run`: one call of an artifact, on the user's tensors."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelbuild import (
    BuildError,
    Command,
    Context,
    File,
    Output,
    Plan,
    Session,
    UsageError,
    output_file,
    print_json,
)
from modelbuild_check.commands.saving import write_file
from modelbuild_check.commands.targets import StandIns, build_one, failure_json
from modelbuild_check.commands.terminal import print_table
from modelbuild_check.planning import model_inputs
from modelbuild_check.stages import NumPyStage, artifact_interface
from modelbuild_formats import Call, CallsHeader, CallWriter, Interface, gist, read_calls, shape_text

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


#: A file of costs has such a key, and other JSON, such as a tokenizer's, does not.
_COSTS_KEY = 'nanoseconds":'
_OUTPUTS_MARK = "written by build run"


@dataclass(frozen=True)
class _Request(CallsHeader):
    #: Why the inputs were refused.
    refusal: dict[str, Any] | None = None


@dataclass(frozen=True)
class Inputs(NumPyStage):
    """Hold whole tensors to one of the artifact's signatures.

    Neither this stage nor the next ones fail on bad inputs, since that would take the target's artifact
    away. They pass the refusal on, for the command to raise.
    """

    name = "check.inputs"
    produces = "samples"

    file: File | None
    signature: str | None
    raw: bool
    record_costs: bool

    def run(self, context: Context) -> None:
        interface = artifact_interface(context)
        interface.write(context.output)
        with CallWriter(context.output, record_costs=self.record_costs, keep_going=True) as calls:
            try:
                call = self._call(interface, context)
            except BuildError as error:
                calls.header |= {"unchecked": error.message, "refusal": _to_json(error)}
                return
            # Whoever gives a quantized input as integers reads the outputs that way too.
            calls.header["raw"] = self.raw or any(
                tensor.scale is not None and call.tensors[tensor.name].dtype.kind in "iu"
                for tensor in interface.signature(call.signature).inputs
            )
            calls.write(call)

    def _call(self, interface: Interface, context: Context) -> Call:
        from modelbuild_check.samples.whole import read_whole

        if not interface.signatures:
            raise BuildError(
                "the artifact has no interface.json", hint="its backend must write one", code="cannot_run"
            )
        place = "--signature"
        try:
            signature = interface.signature(self.signature)
            place = "--inputs"
            tensors = read_whole(self.file.path if self.file else None, signature, context.warn)
        except BuildError as error:
            raise UsageError(f"{place}: {error.message}", hint=error.hint, code=error.code) from error
        return Call(signature.name, tensors, reset=True)


@dataclass(frozen=True)
class Outputs(NumPyStage):
    """Write the results of one call as an .npz, with a description of them or of why there are none."""

    name = "check.outputs"

    def run(self, context: Context) -> None:
        request = _Request.read(context.inputs["samples"])
        try:
            told = {"error": request.refusal} if request.refusal else self._write(context, request)
        except BuildError as error:
            told = {"error": _to_json(error)}
        (context.output / "call.json").write_text(json.dumps(told))

    def _write(self, context: Context, request: _Request) -> dict[str, Any]:
        from modelbuild_check.samples.whole import describe, write_npz

        results = context.inputs["results"]
        header = CallsHeader.read(results)
        if reason := header.unchecked:
            hint = "run it in the app that it is for"
            raise BuildError(f"the artifact cannot run here: {reason}", hint=hint, code="cannot_run")
        if failure := header.errors.get("0"):
            hint = "give inputs that the model accepts"
            raise BuildError(
                f"the artifact fails on these inputs: {gist(failure)}", hint=hint, code="run_failed"
            )
        if request.record_costs:
            if not (results / "costs.json").exists():
                raise UsageError("this backend's runner records no costs", hint="leave out --record-costs")
            shutil.copyfile(results / "costs.json", context.output / "costs.json")
        [call] = read_calls(results)
        write_npz(context.output / "outputs.npz", call.tensors, _OUTPUTS_MARK)
        outputs = {name: describe(tensor) for name, tensor in call.tensors.items()}
        return {"signature": call.signature, "outputs": outputs}


def _to_json(error: BuildError) -> dict[str, Any]:
    return {
        "message": error.message,
        "hint": error.hint,
        "code": error.code,
        "is_usage": isinstance(error, UsageError),
    }


class RunCommand(Command):
    """Build a target, then run its artifact once.

    The inputs are whole tensors by name, with no axis of samples. A quantized input takes floats, or
    integers as they are stored; given integers, the outputs stay integers too.
    """

    name = "run"
    example = "build run //models:foo --inputs in.npz --outputs out.npz"
    builds = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("label", metavar="LABEL", help="the target")
        add(
            "--inputs",
            type=Path,
            metavar="IN.npz",
            help="an array per input name; an .npy for a single input",
        )
        add(
            "--outputs",
            type=output_file(_OUTPUTS_MARK),
            metavar="OUT.npz",
            help="write an array per output name",
        )
        add("--signature", metavar="NAME", help="default: serving_default, or else the first")
        add("--raw", action="store_true", help="leave quantized outputs as integers")
        add(
            "--record-costs",
            type=output_file(_COSTS_KEY),
            metavar="FILE",
            help="write the measured cost of each op (mlrt)",
        )

    def run(self, session: Session, arguments: Namespace) -> int:
        if arguments.inputs and not arguments.inputs.exists():
            raise UsageError(
                f"--inputs: there is no file {arguments.inputs}", hint="give an .npz or .npy file"
            )
        if (
            arguments.inputs
            and arguments.outputs
            and arguments.inputs.resolve() == arguments.outputs.resolve()
        ):
            raise UsageError("--outputs would overwrite --inputs", hint="name another file")
        stand_ins = StandIns()
        result, folder = build_one(
            session, arguments.label, lambda plan: _plan_call(plan, arguments, stand_ins)
        )
        if result.exit_code:
            if arguments.json:
                print_json(failure_json(result))
            return result.exit_code
        if folder is None:
            raise UsageError(
                f"{arguments.label} cannot be run: its backend has no runner",
                hint="the backend's plugin can add one with the hook `modelbuild_runners`",
                code="cannot_run",
            )

        call = json.loads((folder / "call.json").read_bytes())
        if error := call.get("error"):
            kind = UsageError if error["is_usage"] else BuildError
            raise kind(f"{arguments.label}: {error['message']}", hint=error["hint"], code=error["code"])
        for name, destination in (("outputs.npz", arguments.outputs), ("costs.json", arguments.record_costs)):
            if destination:
                write_file(destination, (folder / name).read_bytes())
        stand_ins.tell("ran")
        if arguments.json:
            print_json({"ok": True, **call, "stand_in": next(iter(stand_ins.stages.values()), None)})
        else:
            print_table(_row(name, output) for name, output in call["outputs"].items())
        return 0


def _plan_call(plan: Plan, arguments: Namespace, stand_ins: StandIns) -> Output | None:
    file = File(arguments.inputs.absolute()) if arguments.inputs else None
    measures = arguments.record_costs is not None
    model = stand_ins.model_to_run(plan)
    samples = plan.add(
        Inputs(file, arguments.signature, arguments.raw, measures), **model_inputs(plan, model)
    )
    results = plan.run(model, samples)
    if results is None:
        return None
    plan.always_run(results)  # The model may be random, and costs are measured.
    return plan.add(Outputs(), samples=samples, results=results)


def _row(name: str, output: dict[str, Any]) -> list[str]:
    values = [f"{value:.6g}" if isinstance(value, float) else str(value) for value in output["first_values"]]
    more = " ..." if output["size"] > len(values) else ""
    return [name, output["dtype"], shape_text(output["shape"]), " ".join(values) + more]
