"""The hooks of the `ethos_u` backend."""

from __future__ import annotations

from modelbuild import Backend, Plan, UsageError, hookimpl
from modelbuild_ethos_u.options import QUANTIZATION_HINT
from modelbuild_ethos_u.stages import Compile
from modelbuild_tflite import FORMAT, Export, publish_c_bundle


class EthosUBackend(Backend):
    def plan(self, plan: Plan) -> None:
        # Only a flatbuffer can have been quantized already.
        if plan.formats[0] != FORMAT and plan.setting("quantization") is None:
            raise UsageError(
                "an Ethos-U computes in integers, and the target has no `quantization`",
                hint=QUANTIZATION_HINT,
                code="not_quantized",
                key="backend",
            )
        super().plan(plan)
        publish_c_bundle(plan, plan.model)


@hookimpl
def modelbuild_backends() -> list[Backend]:
    fixed = {"runtime": "micro", "task": None}
    return [EthosUBackend("ethos_u", exporters=[Export, Compile], fixed_options=fixed)]
