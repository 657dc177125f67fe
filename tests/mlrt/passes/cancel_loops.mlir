// RUN: cancel-loops
func.func private @forever(%again: i1) -> (i1, i1) {
  func.return %again, %again : i1, i1
}
func.func @serve(%again: i1) {
  %last:2 = "mlrt.while"(%again, %again) {body_fn = @forever} : (i1, i1) -> (i1, i1)
  func.return
}
// CHECK:      func.func private @forever
// CHECK-NEXT:   "tf_mlrt.cancel"()
// CHECK:      func.func @serve
// CHECK-NEXT:   "mlrt.while"
