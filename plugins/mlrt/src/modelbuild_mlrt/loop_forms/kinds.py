"""Kinds of op that the forms treat alike."""

UNARY = {
    "Abs", "Acos", "Asin", "Atan", "Cast", "Ceil", "Cos", "Cosh", "Elu", "Erf", "Erfc", "Exp", "Expm1",
    "Floor", "IsFinite", "IsInf", "IsNan", "LeakyRelu", "Log", "Log1p", "LogicalNot", "Neg", "OnesLike",
    "Reciprocal", "Relu", "Relu6", "Rint", "Round", "Rsqrt", "Selu", "Sigmoid", "Sign", "Sin", "Sinh",
    "Softplus", "Softsign", "Sqrt", "Square", "StopGradient", "Tan", "Tanh", "ZerosLike",
}  # fmt: skip
#: These fail for some integers.
DIVISIONS = {"Div", "DivNoNan", "FloorDiv", "FloorMod", "Mod", "Pow", "RealDiv"}
#: They broadcast their operands as NumPy does.
ELEMENTWISE = UNARY | DIVISIONS | {
    "Add", "AddV2", "Atan2", "Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "LogicalAnd",
    "LogicalOr", "Maximum", "Minimum", "Mul", "NotEqual", "SelectV2", "SquaredDifference", "Sub",
}  # fmt: skip
#: The second operand says which axes.
ALONG_AXES = {"All", "Any", "ArgMax", "ArgMin", "Cumprod", "Cumsum", "Max", "Mean", "Min", "Prod", "Sum"}
RESHAPES = {"ExpandDims", "Reshape", "Squeeze"}
PRODUCTS = {"MatMul", "_FusedMatMul"}
