// RUN: outline-modules
func.func @serve(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tf.XlaCallModule"(%x) {module = "bytes", __op_key = 3 : i32} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
// CHECK:      func.func private @module_0
// CHECK-NEXT:   "tf.XlaCallModule"
// CHECK:      func.func @serve
// CHECK-NEXT:   "tf.PartitionedCall"(%x) {{.*}}#tf_type.func<"module_0">{{.*}}__op_key = 3
