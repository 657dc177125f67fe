import json

import pytest
from jaxlib import _hlo

from modelbuild import UsageError
from modelbuild.testing import Workspace
from modelbuild_xla.translate.arguments import Argument, parse_arguments

TO_HLO = "-mlir-tf-to-hlo-text"

ADD = """
func.func @main(%x: tensor<*xf32>, %y: tensor<f32>) -> tensor<*xf32> {
  %sum = "tf.AddV2"(%x, %y) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  return %sum : tensor<*xf32>
}
"""

SHARDED = r"""
func.func @main(
  %x: tensor<4x2xf32> {mhlo.sharding = "\08\03\1A\02\01\02\22\02\00\01"},
  %y: tensor<f32> {mhlo.sharding = "", mhlo.is_same_data_across_replicas = true}
) -> (tensor<4x2xf32> {mhlo.sharding = "{maximal device=1}"}) {
  return %x : tensor<4x2xf32>
}
"""

WRITE_IN_LOOP = """
func.func @main(%total: tensor<!tf_type.resource<tensor<2xf32>>>, %n: tensor<i32>) {
  %left = "tf.WhileRegion"(%n) ({
  ^bb0(%i: tensor<i32>):
    %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %more = "tf.Greater"(%i, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    %step = "tf.Const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
    "tf.AssignAddVariableOp"(%total, %step) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
    %next = "tf.Sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }) {is_stateless = false} : (tensor<i32>) -> tensor<i32>
  return
}
"""

CALLING = """
func.func @main(%x: tensor<*xf32>, %y: tensor<f32>) -> tensor<*xf32> {
  %sum = call @add(%x, %y) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  return %sum : tensor<*xf32>
}
"""

UPSTREAM_OPS = """
func.func @main(%x: tensor<2xf32>, %mask: tensor<4xi1>) -> (tensor<*xf32>, tensor<?x1xi64>) {
  %step = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %sum = "tf.AddV2"(%x, %step) : (tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
  %found = "tf.Where"(%mask) : (tensor<4xi1>) -> tensor<?x1xi64>
  return %sum, %found : tensor<*xf32>, tensor<?x1xi64>
}
"""

REDUCING = """
func.func @main(%x: tensor<*xf32>) -> (tensor<*xf32>, tensor<*xf32>) {
  %axis = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %flat = "tf.Mean"(%x, %axis) : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
  %kept = "tf.Sum"(%x, %axis) {keep_dims = true} : (tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
  return %flat, %kept : tensor<*xf32>, tensor<*xf32>
}
"""

ASSIGN = """
func.func @main(%x: tensor<2xf32>, %total: tensor<*x!tf_type.resource>) {
  "tf.AssignVariableOp"(%total, %x) : (tensor<*x!tf_type.resource>, tensor<2xf32>) -> ()
  return
}
"""

RETURNING_GRAPH = """
node { name: "x" op: "_Arg"
       attr { key: "T" value { type: DT_FLOAT } } attr { key: "index" value { i: 0 } } }
node { name: "y" op: "_Retval" input: "x"
       attr { key: "T" value { type: DT_FLOAT } } attr { key: "index" value { i: 0 } } }
"""

ASSIGNING_GRAPH = """
node { name: "total" op: "_Arg"
       attr { key: "T" value { type: DT_RESOURCE } } attr { key: "index" value { i: 1 } } }
node { name: "value" op: "_Arg"
       attr { key: "T" value { type: DT_FLOAT } } attr { key: "index" value { i: 0 } } }
node { name: "assign" op: "AssignVariableOp" input: "total" input: "value"
       attr { key: "dtype" value { type: DT_FLOAT } } }
"""


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("translate"))


def translate(shell, text, *flags):
    done = shell.command("translate", *flags, stdin=text)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def trailer(text):
    return [line for line in text.splitlines() if line.startswith("//")]


def test_trailers_are_those_of_tensorflows_compiler(shell, test_data):
    folder = test_data / "cases/xla"
    for case in json.loads((folder / "expected.json").read_text()):
        text = translate(shell, "", *case["flags"], folder / case["file"])
        assert trailer(text) == case["trailer"]
        assert _hlo.hlo_module_from_text(text).name == "main"


def test_hlo_is_printed_in_the_long_form(shell):
    text = translate(shell, ADD, TO_HLO, "-tf-input-shapes=3:")
    assert "ENTRY %main.1 (Arg_0.1: f32[3], Arg_1.1: f32[]) -> f32[3] {" in text
    assert "add(f32[3]{0} %Arg_0.1, f32[3]{0} %broadcast" in text
    assert trailer(text) == [
        "// InputMapping {0, 1}",
        "// XlaInputShape f32[3]",
        "// XlaInputShape f32[]",
        "// XlaOutputShape (f32[3])",
        "// XlaOutputDescription type=float shape=(3)",
    ]


def test_two_dashes_tuples_and_files(shell):
    shell.write("add.mlir", ADD.replace("\n", "\r\n").encode("utf-16"))
    flags = ["--tf-input-shapes", ":", "--tf-xla-emit-use-tuple-args", "-tf-xla-emit-return-tuple=true"]
    assert translate(shell, "", f"-{TO_HLO}", *flags, "add.mlir", "-o", "add.txt") == ""
    assert "(arg_tuple.1: (f32[], f32[])) -> (f32[]) {" in (shell.root / "add.txt").read_text()


def test_sharding_and_replication_survive(shell):
    text = translate(shell, SHARDED, TO_HLO, "-tf-xla-emit-use-tuple-args")
    assert "parameter_replication={false,true}" in text
    assert "sharding={{devices=[1,2]0,1}, {replicated}}" in text
    assert "sharding={maximal device=1}" in text


def test_a_builder_describes_a_written_resource_as_an_output(shell):
    direct, built = (translate(shell, WRITE_IN_LOOP, flag) for flag in (TO_HLO, f"{TO_HLO}-via-builder"))
    assert "input_output_alias" in direct
    assert trailer(direct)[-1] == "// ResourceUpdate input_index=0 type=float shape=(2) modified"
    assert "input_output_alias" not in built
    assert trailer(built)[-1] == "// XlaOutputDescription type=float shape=(2) input_index=0"


def test_a_graph_goes_to_mlir_and_on_to_hlo(shell):
    flags = ["-graphdef-to-mlir", "-tf-graph-as-function", "-tf-control-output-arrays=assign"]
    module = translate(shell, ASSIGNING_GRAPH, *flags)
    assert 'control_outputs = "assign", inputs = "value,total"' in module

    flags = ["-tf-input-shapes=2:2", "-tf-input-data-types=DT_FLOAT,DT_FLOAT", "-tf-xla-emit-return-tuple"]
    text = translate(
        shell, module, "-mlir-tf-graph-to-hlo-text", "-tf-xla-input-types=parameter,resource", *flags
    )
    assert "input_output_alias={ {0}: (1, {}, may-alias) }" in text


def test_a_graph_may_return_its_argument(shell):
    module = translate(shell, RETURNING_GRAPH, "-graphdef-to-mlir", "-tf-graph-as-function")
    text = translate(shell, module, "-mlir-tf-graph-to-hlo-text", "-tf-input-data-types=DT_FLOAT")
    assert "ROOT %Arg_0.1 = f32[] parameter(0)" in text


def test_shapes_reach_a_function_that_main_calls(shell):
    text = translate(shell, CALLING + ADD.replace("@main", "private @add"), TO_HLO, "-tf-input-shapes=3:")
    assert "(Arg_0.1: f32[3], Arg_1.1: f32[]) -> f32[3] {" in text


def test_arith_constants_and_bounded_results(shell):
    text = translate(shell, UPSTREAM_OPS, TO_HLO)
    assert "constant({1, 2})" in text
    assert "// XlaOutputShape (f32[2], s64[<=4,1])" in trailer(text)


def test_an_attribute_that_is_left_out_has_its_default(shell):
    text = translate(shell, REDUCING, TO_HLO, "-tf-input-shapes=2,3")
    assert "// XlaOutputShape (f32[2], f32[2,1])" in trailer(text)


def test_a_module_comes_back_from_its_string_attribute(shell):
    attribute = translate(shell, ADD, "-mlir-tf-mlir-to-str-attr")
    assert attribute.count("\n") == 1
    assert r"\22tf.AddV2\22" in attribute

    flags = ["-mlir-tf-str-attr-to-mlir", "-mlir-print-debuginfo", "-mlir-print-local-scope"]
    module = translate(shell, f"// A comment.\n{attribute}// Another.\n", *flags)
    assert '"tf.AddV2"(%arg0, %arg1) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32> loc("-":3:10)' in module


@pytest.mark.parametrize(
    ("text", "flags", "exit_code", "message"),
    [
        (ADD, "", 2, "no translation was chosen"),
        (ADD, f"{TO_HLO} absent.mlir", 2, "cannot read absent.mlir"),
        (ADD, TO_HLO, 2, "argument 0 is tensor<*xf32>"),
        (ADD, f"{TO_HLO} -tf-input-shapes=2", 2, "but got 1 for 2"),
        (ADD, f"{TO_HLO} -tf-input-shapes=2:2", 2, "argument 1 is given the shape [2]"),
        (ADD.replace("%y)", "%z)"), TO_HLO, 1, "<stdin>:3:25: use of undeclared SSA value"),
        (ADD.replace("main", "other"), TO_HLO, 1, "no `main` function; it defines @other"),
        (
            SHARDED.replace('""', '"everywhere"'),
            TO_HLO,
            1,
            "failed to parse argument sharding 1 'everywhere'",
        ),
        (
            '"func.func @f() {\\0A  builtin.nonsense }"',
            "-mlir-tf-str-attr-to-mlir",
            1,
            "could not parse MLIR module-:2:3: error: custom op 'builtin.nonsense' is unknown",
        ),
        (
            ADD.replace("AddV2", "Mystery").replace(
                "-> tensor<*xf32>\n", '-> tensor<*xf32> loc("head/op")\n'
            ),
            f"{TO_HLO} -tf-input-shapes=:",
            1,
            "XLA cannot compile tf.Mystery (node head/op)",
        ),
        (ADD.replace("AddV2", "MatMul"), f"{TO_HLO} -tf-input-shapes=2:", 1, "it takes matrices"),
        (
            ASSIGN,
            f"{TO_HLO} -tf-input-shapes=2:3 -tf-input-data-types=DT_FLOAT,DT_FLOAT",
            2,
            "holds tensor<3xf32>, but `main` writes tensor<2xf32>",
        ),
        ("", "-mlir-tf-str-attr-to-mlir", 1, "not parsable as an MLIR StringAttr"),
        ('node { name: "n" op: "Mystery" }', "-graphdef-to-mlir", 1, "Mystery (node `n`)"),
        (
            RETURNING_GRAPH,
            "-graphdef-to-mlir -tf-input-arrays=x -tf-input-data-types=DT_INT32",
            2,
            "index 0: DT_INT32, since `x` is DT_FLOAT",
        ),
        ("12 : i32", "-mlir-tf-str-attr-to-mlir", 1, "not parsable as an MLIR StringAttr"),
        (ASSIGNING_GRAPH, "-graphdef-to-mlir -tf-control-output-arrays=asign", 1, "did you mean `assign`?"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(shell, text, flags, exit_code, message):
    done = shell.command("translate", *flags.split(), stdin=text)
    assert (done.returncode, done.stdout) == (exit_code, "")
    assert message in done.stderr


def test_arguments_with_no_shapes_are_scalars():
    arguments = parse_arguments("", "DT_FLOAT,DT_INT32", "parameter,resource", typed=True)
    assert arguments == (Argument((), "DT_FLOAT"), Argument((), "DT_INT32", is_resource=True))


@pytest.mark.parametrize(
    ("shapes", "dtypes", "kinds", "message"),
    [
        ("2:2", "DT_FLOAT", "", "same length, but got 2, 1, and 2"),
        ("2", "", "", "same length, but got 1, 0, and 1"),
        ("2", "DT_FLOAT", "parameter,resource", "same length, but got 1, 1, and 2"),
        (f"{2**40},{2**40}", "", "", "more elements than XLA can count"),
        ("2:-1", "", "", "invalid shape at index 1: -1"),
        ("", "DT_FLOAT,float", "", "invalid dtype at index 1: float"),
        *(
            ("", f"DT_FLOAT,{dtype}", "", f"unsupported dtype at index 1: {dtype}")
            for dtype in ("DT_INVALID", "DT_STRING", "DT_RESOURCE", "DT_VARIANT", "DT_FLOAT_REF")
        ),
        ("", "DT_FLOAT", "constant", "argument kind at index 0: constant"),
    ],
)
def test_bad_lists_are_refused(shapes, dtypes, kinds, message):
    with pytest.raises(UsageError, match=message):
        parse_arguments(shapes, dtypes, kinds, typed=True)
