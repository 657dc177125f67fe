"""What the runtime's integer kernels ask of an op."""

#: By the integer type.
QUANTIZE_VERSIONS = {"int8": 1, "int16": 2}
DEQUANTIZE_VERSIONS = {"int8": 2, "int16": 3}

#: The version of each op's int16 kernel.
INT16_VERSIONS = {
    "ABS": 3, "ADD": 3, "AVERAGE_POOL_2D": 3, "BATCH_MATMUL": 3, "BATCH_TO_SPACE_ND": 4, "BROADCAST_TO": 3,
    "CONCATENATION": 3, "CONV_2D": 4, "DEPTHWISE_CONV_2D": 5, "EXP": 2, "EXPAND_DIMS": 1,
    "FULLY_CONNECTED": 7, "GATHER": 4, "GELU": 2, "LEAKY_RELU": 2, "LOG": 2, "LOGISTIC": 3, "MAXIMUM": 4,
    "MAX_POOL_2D": 3, "MEAN": 3, "MINIMUM": 4, "MIRROR_PAD": 3, "MUL": 4, "PACK": 3, "PAD": 3,
    "REDUCE_MAX": 3, "REDUCE_MIN": 3, "RELU": 3, "RELU6": 3, "RESHAPE": 1, "RESIZE_BILINEAR": 4,
    "RESIZE_NEAREST_NEIGHBOR": 4, "RSQRT": 3, "SELECT_V2": 1, "SLICE": 4, "SOFTMAX": 3,
    "SPACE_TO_BATCH_ND": 4, "SPLIT": 4, "SPLIT_V": 2, "SQUEEZE": 1, "STRIDED_SLICE": 2, "SUB": 4, "TANH": 3,
    "TRANSPOSE": 5, "TRANSPOSE_CONV": 3, "UNPACK": 4,
}  # fmt: skip

#: By mode: the ops that LiteRT computes in its integers, and TFLite Micro only in float.
NOT_ON_MICRO = {"int8": ("EXP", "LOG"), "int16x8": ("EXP", "LOG")}

#: These take each value from one of several operands.
CHOOSE = frozenset({"DYNAMIC_UPDATE_SLICE", "MAXIMUM", "MINIMUM", "SELECT", "SELECT_V2"})
#: All operands and results of these have one scale.
KEEP_SCALE = CHOOSE | {
    "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "BROADCAST_TO", "CONCATENATION", "DEPTH_TO_SPACE",
    "EXPAND_DIMS", "GATHER", "GATHER_ND", "MAX_POOL_2D", "MIRROR_PAD", "PACK", "PAD", "PADV2", "REDUCE_MAX",
    "REDUCE_MIN", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2", "SLICE",
    "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TOPK_V2",
    "TRANSPOSE", "UNPACK",
}  # fmt: skip
