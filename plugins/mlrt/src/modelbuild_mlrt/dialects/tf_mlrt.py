"""`tf_mlrt`: the bytecode's kernels that know about tensors.

Some appear while tensors still have a higher dialect's types, and so do not constrain them.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, BytesAttr, IntegerAttr, StringAttr, SymbolRefAttr, i1, i32
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    attr_def,
    base,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, Pure

from modelbuild_mlrt.dialects.base import FlatOperation
from modelbuild_mlrt.dialects.inlining import Inlinable
from modelbuild_mlrt.dialects.mlrt import PROMISE_OR_FUTURE, FutureType, PromiseType


@irdl_attr_definition
class TensorType(ParametrizedAttribute, TypeAttribute):
    name = "tf_mlrt.tensor"


TENSOR = TensorType()


@irdl_op_definition
class CreateOp(FlatOperation):
    name = "tf_mlrt.createop"
    node_def = attr_def(StringAttr)
    op_key = attr_def(IntegerAttr)


@irdl_op_definition
class ExecuteOp(FlatOperation):
    name = "tf_mlrt.executeop"
    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    node_def = attr_def(StringAttr)
    op_key = attr_def(IntegerAttr)


@irdl_op_definition
class AsyncExecuteOp(FlatOperation):
    """Starts a kernel on another thread, and gives a future for each of its results."""

    name = "tf_mlrt.async_executeop"
    inputs = var_operand_def(TensorType)
    futures = var_result_def(FutureType)
    node_def = attr_def(StringAttr)
    op_key = attr_def(IntegerAttr)


@irdl_op_definition
class CancelOp(FlatOperation):
    """Fails if the call was cancelled, or is past its deadline."""

    name = "tf_mlrt.cancel"


@irdl_op_definition
class ConstOp(FlatOperation):
    name = "tf_mlrt.constop"
    tensor = result_def(TensorType)
    tensor_proto = attr_def(base(BytesAttr) | base(StringAttr))
    traits = traits_def(Pure())


@irdl_op_definition
class SetResourceOp(FlatOperation):
    name = "tf_mlrt.set_resource"
    tensor = operand_def()
    index = attr_def(IntegerAttr)


@irdl_op_definition
class GetResourceOp(FlatOperation):
    name = "tf_mlrt.get_resource"
    tensors = var_result_def()
    indices = attr_def(ArrayAttr[IntegerAttr])
    traits = traits_def(Pure())


@irdl_op_definition
class PredicateOp(FlatOperation):
    name = "tf_mlrt.predicate"
    tensor = operand_def()
    condition = result_def(i1)
    traits = traits_def(Pure())


@irdl_op_definition
class TensorToInt32Op(FlatOperation):
    name = "tf_mlrt.tensor_to_int32"
    tensor = operand_def()
    number = result_def(i32)
    traits = traits_def(Pure())


@irdl_op_definition
class AllocateFuturesOp(FlatOperation):
    """Gives `num_futures` promises, and then their futures."""

    name = "tf_mlrt.allocate_futures"
    ends = var_result_def(PROMISE_OR_FUTURE)
    num_futures = attr_def(IntegerAttr)


@irdl_op_definition
class AwaitOp(FlatOperation):
    name = "tf_mlrt.await"
    future = operand_def(FutureType)
    tensor = result_def()


@irdl_op_definition
class AwaitAllOp(FlatOperation):
    name = "tf_mlrt.await_all"
    futures = var_operand_def(FutureType)
    tensors = var_result_def()


@irdl_op_definition
class PromiseOp(FlatOperation):
    name = "tf_mlrt.promise"
    promise = operand_def(PromiseType)
    tensor = operand_def()


@irdl_op_definition
class PromiseFutureOp(FlatOperation):
    """Passes a future's value or error on once it has one, and does not wait for that."""

    name = "tf_mlrt.promise_future"
    promise = operand_def(PromiseType)
    future = operand_def(FutureType)


@irdl_op_definition
class PromiseReturnOp(FlatOperation):
    name = "tf_mlrt.promise_return"
    promise = operand_def(PromiseType)
    tensor = operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class MapFnOp(FlatOperation):
    """Takes a count, lists and invariants. `body_fn(i, invariants...)` gives element `i` of each list."""

    name = "tf_mlrt.map_fn"
    count = operand_def()
    arguments = var_operand_def()
    lists = var_result_def()
    body_fn = attr_def(SymbolRefAttr)
    num_tensor_list_or_flow_in = attr_def(IntegerAttr)


@irdl_op_definition
class AsyncWhileOp(FlatOperation):
    """Takes a condition, changing values and `invariant_size` fixed ones, and gives a future for each."""

    name = "tf_mlrt.async_while"
    condition = operand_def()
    arguments = var_operand_def()
    futures = var_result_def(FutureType)
    body_fn = attr_def(SymbolRefAttr)
    invariant_size = attr_def(IntegerAttr)


@irdl_op_definition
class BatchFunctionOp(FlatOperation):
    name = "tf_mlrt.batch_function"
    arguments = var_operand_def(TensorType)
    futures = var_result_def(FutureType)
    device = attr_def(StringAttr)
    f = attr_def(SymbolRefAttr)
    node_def = attr_def(StringAttr)


DIALECT = Dialect(
    "tf_mlrt",
    [
        CreateOp,
        ExecuteOp,
        AsyncExecuteOp,
        CancelOp,
        ConstOp,
        SetResourceOp,
        GetResourceOp,
        PredicateOp,
        TensorToInt32Op,
        AllocateFuturesOp,
        AwaitOp,
        AwaitAllOp,
        PromiseOp,
        PromiseFutureOp,
        PromiseReturnOp,
        MapFnOp,
        AsyncWhileOp,
        BatchFunctionOp,
    ],
    [TensorType],
    [Inlinable()],
)
