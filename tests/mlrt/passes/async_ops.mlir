// RUN: async-ops remove-dead-symbols
func.func private @pure(%x: !tf_mlrt.tensor, %promise: !mlrt.promise) {
  %y = "tf_mlrt.executeop"(%x) {node_def = "op: 'Exp'", op_key = 0 : i32} : (!tf_mlrt.tensor) -> !tf_mlrt.tensor
  "tf_mlrt.promise"(%promise, %y) : (!mlrt.promise, !tf_mlrt.tensor) -> ()
  func.return
}
func.func private @reads(%x: !tf_mlrt.tensor, %promise: !mlrt.promise) {
  %y = "tf_mlrt.executeop"(%x) {node_def = "op: 'ReadVariableOp'", op_key = 1 : i32} : (!tf_mlrt.tensor) -> !tf_mlrt.tensor
  "tf_mlrt.promise"(%promise, %y) : (!mlrt.promise, !tf_mlrt.tensor) -> ()
  func.return
}
func.func @serve(%x: !tf_mlrt.tensor, %first: !mlrt.promise, %second: !mlrt.promise) {
  %a = "mlrt.async"(%x, %first) {callee = @pure} : (!tf_mlrt.tensor, !mlrt.promise) -> !mlrt.async_handle
  %b = "mlrt.async"(%x, %second) {callee = @reads} : (!tf_mlrt.tensor, !mlrt.promise) -> !mlrt.async_handle
  "mlrt.await_handle"(%a) : (!mlrt.async_handle) -> ()
  "mlrt.await_handle"(%b) : (!mlrt.async_handle) -> ()
  func.return
}
// CHECK-NOT: @pure
// CHECK:      func.func @serve
// CHECK-NEXT:   %[[FUTURE:\w+]] = "tf_mlrt.async_executeop"(%x) {{.*}}op_key = 0
// CHECK-NEXT:   "tf_mlrt.promise_future"(%first, %[[FUTURE]])
// CHECK-NEXT:   %b = "mlrt.async"(%x, %second) {callee = @reads}
// CHECK-NEXT:   "mlrt.await_handle"(%b)
// CHECK-NEXT:   func.return
