"""What each kernel of the bytecode does.

Every method of `Linker` that is named in `_KERNELS` takes a kernel's attributes, and returns the step
that the interpreter calls with its operands.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from google.protobuf import text_format

from modelbuild_mlrt import nodes, tf_internals
from modelbuild_mlrt.bytecode import Executable
from modelbuild_mlrt.bytecode.attributes import decode_attributes
from modelbuild_mlrt.errors import BundleError, damaged
from modelbuild_mlrt.runtime import requests, tasks
from modelbuild_mlrt.runtime.async_while import async_while
from modelbuild_mlrt.runtime.batcher import Batcher
from modelbuild_mlrt.runtime.futures import Future, completed
from modelbuild_mlrt.runtime.interpreter import Handle, Promise, Routine, Step, Values
from modelbuild_mlrt.runtime.map_fn import map_fn
from modelbuild_mlrt.runtime.tasks import Task
from modelbuild_mlrt.runtime.tensors import as_tensors, is_true, to_array
from modelbuild_mlrt.runtime.tf_kernels import Kernel, KernelFactory
from modelbuild_mlrt.tf_internals import NodeDef, TensorProto


class Linker:
    """Turns an executable's functions into routines that share one model's kernels and resources."""

    def __init__(
        self,
        executable: Executable,
        factory: KernelFactory,
        kernels: dict[int, Kernel],
        resources: dict[int, Any],
    ) -> None:
        self._factory = factory
        self._kernels = kernels
        self._resources = resources
        self.routines = {function.name: Routine(function) for function in executable.functions}
        for function in executable.functions:
            for kernel in function.kernels:
                if (name := executable.kernel_names[kernel.code]) == "return":
                    break
                if name not in _KERNELS:
                    raise BundleError(
                        f"the bundle uses an unknown kernel, `{name}`", hint="upgrade modelbuild"
                    )
                step = _KERNELS[name](self, **decode_attributes(executable, kernel))
                self.routines[function.name].append(kernel, step)

    # TensorFlow's ops

    def create_op(self, node_def: bytes, op_key: int) -> Step:
        def step(_: Values) -> Values:
            if op_key in self._kernels:
                raise damaged(f"op key {op_key} is created twice")
            node = text_format.Parse(node_def, NodeDef())
            self._kernels[op_key] = self._factory.create(node.name.removesuffix(f"_{op_key}"), node)
            return ()

        return step

    def execute_op(self, node_def: bytes, op_key: int) -> Step:
        kernels = self._kernels
        return lambda operands: kernels[op_key](operands)

    def start_op(self, node_def: bytes, op_key: int) -> Step:
        kernels, count = self._kernels, len(nodes.output_ports(text_format.Parse(node_def, NodeDef())))

        def run(operands: Values) -> Task[Values]:
            yield from ()
            return kernels[op_key](operands)

        def step(operands: Values) -> Values:
            requests.raise_if_stopped()
            results = tasks.spawn(run(operands))
            futures: list[Future[Any]] = [Future() for _ in range(count)]
            for position, future in enumerate(futures):
                results.forward(future, itemgetter(position))
            return futures

        return step

    def constant(self, tensor_proto: bytes) -> Step:
        attributes = ("out_type", TensorProto.FromString(tensor_proto).dtype)
        results = tf_internals.execute("ParseTensor", [np.array(tensor_proto, object)], attributes, 1)
        return lambda _: results

    def get_resources(self, indices: tuple[int, ...]) -> Step:
        resources = self._resources
        return lambda _: [resources[index] for index in indices]

    def set_resource(self, index: int) -> Step:
        def step(operands: Values) -> Values:
            (self._resources[index],) = operands
            return ()

        return step

    def batch_function(self, device: bytes, f: str, node_def: bytes) -> Step:
        node = text_format.Parse(node_def, NodeDef())
        batcher = Batcher(node, self.routines[f])

        def step(operands: Values) -> Task[Values]:
            return [completed(array) for array in (yield from batcher.submit(operands))]

        return step

    # Control flow

    def call(self, callee: str) -> Step:
        return self.routines[callee].__call__

    def predicate(self) -> Step:
        return lambda operands: [is_true(operands[0])]

    def to_int32(self) -> Step:
        return lambda operands: [to_array(operands[0]).item()]

    def cond(self, a_true_fn: str, b_false_fn: str) -> Step:
        return self.case((b_false_fn, a_true_fn))

    def case(self, branches: tuple[str, ...]) -> Step:
        routines = [self.routines[name] for name in branches]

        def step(operands: Values) -> Task[Values]:
            index, *arguments = operands
            return (yield from routines[index if 0 <= index < len(routines) else -1](arguments))

        return step

    def while_(self, body_fn: str) -> Step:
        body = self.routines[body_fn]

        def step(operands: Values) -> Task[Values]:
            again, *values = as_tensors(operands)
            while again:
                *values, again = yield from body(values)
            return [*values, again]

        return step

    def map_fn(self, body_fn: str, num_tensor_list_or_flow_in: int) -> Step:
        body, end = self.routines[body_fn], 1 + num_tensor_list_or_flow_in

        def step(operands: Values) -> Task[Values]:
            count = to_array(operands[0]).item()
            return (yield from map_fn(body_fn, body, count, operands[1:end], as_tensors(operands[end:])))

        return step

    def async_while(self, body_fn: str, invariant_size: int) -> Step:
        body = self.routines[body_fn]

        def step(operands: Values) -> Task[Values]:
            end = len(operands) - invariant_size
            return (yield from async_while(body, operands[0], operands[1:end], as_tensors(operands[end:])))

        return step

    def cancel(self) -> Step:
        def step(_: Values) -> Values:
            requests.raise_if_stopped()
            return ()

        return step

    # Streams

    def start_stream(self, callee: str) -> Step:
        stream = self.routines[callee]
        return lambda operands: [Handle(tasks.spawn(stream(operands)))]

    def allocate_futures(self, num_futures: int) -> Step:
        def step(_: Values) -> Values:
            futures: list[Future[Any]] = [Future() for _ in range(num_futures)]
            return [*map(Promise, futures), *futures]

        return step

    def allocate_control_futures(self, num: int) -> Step:
        return self.allocate_futures(num)

    def fulfil(self) -> Step:
        def step(operands: Values) -> Values:
            operands[0].future.set_result(operands[1] if operands[1:] else None)
            return ()

        return step

    def forward_future(self) -> Step:
        def step(operands: Values) -> Values:
            operands[1].forward(operands[0].future)
            return ()

        return step

    def await_values(self) -> Step:
        return _results

    def await_controls(self) -> Step:
        def step(futures: Values) -> Task[Values]:
            yield from _results(futures)
            return ()

        return step

    def await_handles(self) -> Step:
        def step(handles: Values) -> Task[Values]:
            futures = [handle.future for handle in handles]
            # Every stream ends before the first error is raised.
            yield from (future for future in futures if not future.done)
            yield from _results(futures)
            return ()

        return step


def _results(futures: Values) -> Task[Values]:
    values = []
    for future in futures:
        values.append((yield from tasks.wait(future)))
    return values


_KERNELS: dict[str, Callable[..., Step]] = {
    "call": Linker.call,
    "mlrt.allocate_control_futures": Linker.allocate_control_futures,
    "mlrt.async": Linker.start_stream,
    "mlrt.await_all_control": Linker.await_controls,
    "mlrt.await_all_handle": Linker.await_handles,
    "mlrt.await_control": Linker.await_controls,
    "mlrt.await_handle": Linker.await_handles,
    "mlrt.case": Linker.case,
    "mlrt.cond": Linker.cond,
    "mlrt.promise_control": Linker.fulfil,
    "mlrt.while": Linker.while_,
    "tf_mlrt.allocate_futures": Linker.allocate_futures,
    "tf_mlrt.async_executeop": Linker.start_op,
    "tf_mlrt.async_while": Linker.async_while,
    "tf_mlrt.await": Linker.await_values,
    "tf_mlrt.await_all": Linker.await_values,
    "tf_mlrt.batch_function": Linker.batch_function,
    "tf_mlrt.cancel": Linker.cancel,
    "tf_mlrt.constop": Linker.constant,
    "tf_mlrt.createop": Linker.create_op,
    "tf_mlrt.executeop": Linker.execute_op,
    "tf_mlrt.get_resource": Linker.get_resources,
    "tf_mlrt.map_fn": Linker.map_fn,
    "tf_mlrt.predicate": Linker.predicate,
    "tf_mlrt.promise": Linker.fulfil,
    "tf_mlrt.promise_future": Linker.forward_future,
    "tf_mlrt.promise_return": Linker.fulfil,
    "tf_mlrt.set_resource": Linker.set_resource,
    "tf_mlrt.tensor_to_int32": Linker.to_int32,
}
