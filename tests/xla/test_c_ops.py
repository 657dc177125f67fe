"""Each op's C against XLA's own answer. All cases are signatures of one library."""
# ruff: noqa: E501

import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from modelbuild import BuildError, Context
from modelbuild_formats import Interface, Signature, Tensor
from modelbuild_xla import c_library, modules
from modelbuild_xla.c_library.building import build_library, compile_runtime
from modelbuild_xla.c_library.loading import LoadedLibrary
from modelbuild_xla.options import CLibrary
from modelbuild_xla.toolkit import Entry, LoadedStableHlo, StableHloModel

SETTINGS = CLibrary().resolved()
EDGES = [0, -0.0, 1, -1, 0.5, -2.5, 1e-5, 0.3, 7, 33, -90, 100, 3e9, -1e30, np.inf, -np.inf, np.nan]
N = len(EDGES)


def pairs(op, element, result=None):
    """Every edge value against every other."""
    kind = f"<{N}x{N}x{element}>"
    return (
        f"%a: <{N}x{element}>",
        f"""
        %l = stablehlo.broadcast_in_dim %a, dims = [0] : (<{N}x{element}>) -> {kind}
        %r = stablehlo.broadcast_in_dim %a, dims = [1] : (<{N}x{element}>) -> {kind}
        %y = stablehlo.{op.format("%l, %r")} : ({kind}, {kind}) -> <{N}x{N}x{result or element}>""",
    )


def each(op, element, result=None):
    kind = f"<{N}x{element}>"
    return (
        f"%a: {kind}",
        f"%y = {op} %a : {f'({kind})' if op[0] == 's' else kind} -> <{N}x{result or element}>",
    )


def convolution(image, kernel, result, axes, window, groups=1):
    return (
        f"%x: {image}, %w: {kernel}",
        f"""
        %y = stablehlo.convolution(%x, %w) dim_numbers = {axes}, window = {{{window}}}
          {{batch_group_count = 1, feature_group_count = {groups}}} : ({image}, {kernel}) -> {result}""",
    )


def dot(left, right, result, axes):
    return (
        f"%x: {left}, %w: {right}",
        f"%y = stablehlo.dot_general %x, %w, {axes} : ({left}, {right}) -> {result}",
    )


def fft(kind, length, given, result):
    return f"%x: {given}", f"%y = stablehlo.fft %x, type = {kind}, length = {length} : ({given}) -> {result}"


IMAGES = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]"
UNARY = """abs cbrt ceil cosine exponential exponential_minus_one floor log log_plus_one logistic negate
    round_nearest_afz round_nearest_even rsqrt sign sine sqrt tanh"""
INTEGER = (
    "add multiply divide remainder maximum and xor shift_left shift_right_logical shift_right_arithmetic"
)

CASES = {
    **{op: each(f"stablehlo.{op}", "f32") for op in UNARY.split()},
    **{f"{op} {t}": each(f"stablehlo.{op}", t) for op in ("popcnt", "count_leading_zeros", "not") for t in ("i8", "ui64")},
    **{f"{op} f32": pairs(op + " {}", "f32") for op in ("divide", "remainder", "minimum", "power", "atan2")},
    **{f"{op} {t}": pairs(op + " {}", t) for op in INTEGER.split() for t in ("i32", "ui8")},
    **{f"to {t}": each("stablehlo.convert", "f32", t) for t in ("i1", "i8", "ui32", "i64", "f16", "bf16", "f64")},
    **{f"from {t}": each("stablehlo.convert", t, "f32") for t in ("f16", "bf16", "ui64")},
    "bits": each("stablehlo.bitcast_convert", "f32", "i32"),
    "bytes": each("stablehlo.bitcast_convert", "i32", "4xui8"),
    "finite": each("stablehlo.is_finite", "f32", "i1"),
    "erf": each("chlo.erf", "f32"),
    "less": pairs("compare LT, {}", "f32", "i1"),
    "total order": pairs("compare GE, {}, TOTALORDER", "f32", "i1"),
    "constants": ("%x: <2xbf16>, %z: <2xcomplex<f32>>", """
        %c = stablehlo.constant dense<[1.5, 0xFF80]> : <2xbf16>
        %d = stablehlo.constant dense<[(1.0, -2.0), (0.25, 3.0e-2)]> : <2xcomplex<f32>>
        %y = stablehlo.maximum %x, %c : <2xbf16>
        %y2 = stablehlo.multiply %z, %d : <2xcomplex<f32>>"""),
    "layout": ("%x: <3x4x5xf32>, %v: <f32>", """
        %t = stablehlo.transpose %x, dims = [2, 0, 1] : (<3x4x5xf32>) -> <5x3x4xf32>
        %r = stablehlo.reshape %t : (<5x3x4xf32>) -> <10x6xf32>
        %f = stablehlo.reverse %r, dims = [0] : <10x6xf32>
        %s = stablehlo.slice %f [1:10:3, 0:6] : (<10x6xf32>) -> <3x6xf32>
        %i = stablehlo.iota dim = 1 : <2x6xf32>
        %c = stablehlo.concatenate %s, %i, dim = 0 : (<3x6xf32>, <2x6xf32>) -> <5x6xf32>
        %y = stablehlo.pad %c, %v, low = [-3, 2], high = [1, -4], interior = [1, 2] : (<5x6xf32>, <f32>) -> <7x14xf32>"""),
    "empty": ("%x: <0x3xf32>, %w: <0x5xf32>", """
        %y = stablehlo.dot_general %x, %w, contracting_dims = [0] x [0] : (<0x3xf32>, <0x5xf32>) -> <3x5xf32>
        %y2 = stablehlo.negate %x : <0x3xf32>"""),
    "row": dot("<1x70xf32>", "<70x21xf32>", "<1x21xf32>", "contracting_dims = [1] x [0]"),
    "tiles": dot("<251x300xf32>", "<37x300xf32>", "<251x37xf32>", "contracting_dims = [1] x [1]"),
    "narrow": dot("<20x9xf32>", "<9x2xf32>", "<20x2xf32>", "contracting_dims = [1] x [0]"),
    "heads": dot("<5x2x3x4xf32>", "<4x9x3x2xf32>", "<2x3x5x9xf32>", "batching_dims = [1, 2] x [3, 2], contracting_dims = [3] x [0]"),
    "integers": dot("<3x5xi8>", "<5x9xi8>", "<3x9xi32>", "contracting_dims = [1] x [0]"),
    "doubles": dot("<3x5xf64>", "<5xf64>", "<3xf64>", "contracting_dims = [1] x [0]"),
    "strided": convolution("<2x9x8x3xf32>", "<3x2x3x5xf32>", "<2x4x7x5xf32>", IMAGES, "stride = [2, 1], pad = [[1, 0], [-1, 2]], rhs_dilate = [1, 2]"),
    "transposed": convolution("<1x4x4x3xf32>", "<3x3x3x2xf32>", "<1x9x9x2xf32>", IMAGES, "pad = [[2, 2], [2, 2]], lhs_dilate = [2, 2], reverse = [true, false]"),
    "depthwise": convolution("<2x7x7x9xf32>", "<3x3x1x9xf32>", "<2x4x5x9xf32>", IMAGES, "stride = [2, 1], pad = [[1, 1], [1, 1]], rhs_dilate = [1, 2]", 9),
    "grouped": convolution("<2x6x8xf32>", "<4x3x3xf32>", "<2x4x6xf32>", "[b, f, 0]x[o, i, 0]->[b, f, 0]", "", 2),
    "rfft": fft("RFFT", [6, 20], "<2x6x20xf32>", "<2x6x11xcomplex<f32>>"),
    "irfft": fft("IRFFT", [4, 7], "<4x4xcomplex<f32>>", "<4x7xf32>"),
    "ifft": fft("IFFT", [16], "<16xcomplex<f32>>", "<16xcomplex<f32>>"),
    "top k": ("%x: <3x11xf32>", "%y, %y2 = chlo.top_k(%x, k = 4) : <3x11xf32> -> (<3x4xf32>, <3x4xi32>)"),
    "batch norm": ("%x: <4x3xf32>, %v: <3xf32>", """
        %p = stablehlo.abs %v : <3xf32>
        %y = "stablehlo.batch_norm_inference"(%x, %v, %p, %v, %p) {epsilon = 0.1 : f32, feature_index = 1}
          : (<4x3xf32>, <3xf32>, <3xf32>, <3xf32>, <3xf32>) -> <4x3xf32>"""),
    "reductions": ("%x: <3x200x2xf32>, %n: <3x200x2xi32>", """
        %zero = stablehlo.constant dense<0.0> : <f32>
        %none = stablehlo.constant dense<-1> : <i32>
        %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (<3x200x2xf32>, <f32>) -> <3x2xf32>
        %y2, %y3 = "stablehlo.reduce"(%x, %n, %zero, %none) ({
        ^bb0(%a: <f32>, %i: <i32>, %b: <f32>, %j: <i32>):
          %more = stablehlo.compare GT, %a, %b : (<f32>, <f32>) -> <i1>
          %c = stablehlo.maximum %a, %b : <f32>
          %k = stablehlo.select %more, %i, %j : <i1>, <i32>
          stablehlo.return %c, %k : <f32>, <i32>
        }) {dimensions = array<i64: 1, 2>} : (<3x200x2xf32>, <3x200x2xi32>, <f32>, <i32>) -> (<3xf32>, <3xi32>)"""),
    "pooling": ("%x: <7x6x3xf32>", """
        %least = stablehlo.constant dense<0xFF800000> : <f32>
        %y = "stablehlo.reduce_window"(%x, %least) ({
        ^bb0(%a: <f32>, %b: <f32>):
          %c = stablehlo.maximum %a, %b : <f32>
          stablehlo.return %c : <f32>
        }) {window_dimensions = array<i64: 3, 2, 1>, window_strides = array<i64: 2, 1, 1>, window_dilations = array<i64: 1, 2, 1>,
            padding = dense<[[1, 1], [0, 1], [0, 0]]> : <3x2xi64>} : (<7x6x3xf32>, <f32>) -> <4x5x3xf32>"""),
    "gather": ("%x: <2x5x4x3xf32>, %i: <6x2x2xi32>", """
        %y = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 1, 2, 3>, dimension_numbers = #stablehlo.gather<
          offset_dims = [1, 3], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [2],
          start_index_map = [2, 1], index_vector_dim = 1>} : (<2x5x4x3xf32>, <6x2x2xi32>) -> <6x2x2x3xf32>"""),
    "scatter": ("%x: <4x5xf32>, %i: <30x2xi32>, %u: <30x2xf32>", """
        %y = "stablehlo.scatter"(%x, %i, %u) ({
        ^bb0(%a: <f32>, %b: <f32>):
          %c = stablehlo.add %a, %b : <f32>
          stablehlo.return %c : <f32>
        }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
          scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>} : (<4x5xf32>, <30x2xi32>, <30x2xf32>) -> <4x5xf32>"""),
    "loop": ("%x: <5x3xf32>, %p: <1x3xf32>, %q: <1x3xf32>", """
        %zero = stablehlo.constant dense<0> : <i32>
        %one = stablehlo.constant dense<1> : <i32>
        %end = stablehlo.constant dense<7> : <i32>
        %outer = stablehlo.sine %x : <5x3xf32>
        %n, %y, %y2, %y3 = stablehlo.while(%i = %zero, %rows = %x, %a = %p, %b = %q) : <i32>, <5x3xf32>, <1x3xf32>, <1x3xf32>
        cond {
          %more = stablehlo.compare LT, %i, %end : (<i32>, <i32>) -> <i1>
          stablehlo.return %more : <i1>
        } do {
          %row = stablehlo.dynamic_slice %outer, %i, %zero, sizes = [1, 3] : (<5x3xf32>, <i32>, <i32>) -> <1x3xf32>
          %new = "stablehlo.case"(%i) ({
            stablehlo.return %a : <1x3xf32>
          }, {
            %sum = stablehlo.add %row, %b : <1x3xf32>
            stablehlo.return %sum : <1x3xf32>
          }) : (<i32>) -> <1x3xf32>
          %filled = stablehlo.dynamic_update_slice %rows, %new, %i, %zero : (<5x3xf32>, <1x3xf32>, <i32>, <i32>) -> <5x3xf32>
          %next = stablehlo.add %i, %one : <i32>
          stablehlo.return %next, %filled, %b, %a : <i32>, <5x3xf32>, <1x3xf32>, <1x3xf32>
        }"""),
}  # fmt: skip


def model_of(cases):
    """A case is its arguments and its ops, with `<2xf32>` for `tensor<2xf32>`. It returns each `%y...`."""
    signatures, entries = [], {}
    for name, (arguments, ops) in cases.items():
        text = re.sub(r"(?<!\w)<", "tensor<", f"func.func @main({arguments}) {{ {ops}\n return }}")
        results = sorted(set(re.findall(r"%y\d?", ops)))
        module = modules.parse(text)
        main = modules.main_of(module)
        names = re.findall(r"%\w+", " ".join(re.findall(r"(?m)^ {0,8}(%[%\w, ]+) =", ops)))
        values = dict(zip(names, (v for op in main.entry_block for v in op.results), strict=True))
        with modules.editing(module):
            main.entry_block.operations[-1].erase()
            modules.func.ReturnOp(
                [values[each] for each in results], ip=modules.ir.InsertionPoint(main.entry_block)
            )
            modules.update_type(main)
        ports = (
            tuple(
                Tensor(n, modules.dtype_of(t).numpy, modules.shape_of(t)) for n, t in zip(*side, strict=True)
            )
            for side in ((re.findall(r"%(\w+)", arguments), main.type.inputs), (results, main.type.results))
        )
        signatures.append(Signature(name, *ports))
        entries[name] = Entry.of(module)
    return StableHloModel(Interface(tuple(signatures)), entries)


def library_of(model, runtime, folder):
    for name in ("in", "out"):
        (folder / name).mkdir()
    model.write(folder / "in")
    build_library(SETTINGS, "ops", Context({"model": folder / "in", "runtime": runtime}, folder / "out"))
    return LoadedLibrary(folder / "out")


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    compile_runtime(SETTINGS, folder := tmp_path_factory.mktemp("runtime"))
    return folder


@pytest.fixture(scope="module")
def model():
    return model_of(CASES)


@pytest.fixture(scope="module")
def library(model, runtime, tmp_path_factory):
    return library_of(model, runtime, tmp_path_factory.mktemp("library"))


def sample(tensor, random):
    with np.errstate(all="ignore"):
        if tensor.name == "a" and "int" in tensor.dtype:
            limits = np.iinfo(tensor.dtype)
            return np.concatenate(
                [
                    np.int64(EDGES[:13]).astype(tensor.dtype),
                    np.array([limits.min, limits.max, 31, 8], tensor.dtype),
                ]
            )
        if tensor.name == "a":
            return np.array(EDGES).astype(tensor.dtype)
    if "int" in tensor.dtype:  # As indices, some are out of range.
        return random.integers(-2, 6, tensor.shape).astype(tensor.dtype)
    values = random.normal(size=tensor.shape) + (
        1j * random.normal(size=tensor.shape) if "complex" in tensor.dtype else 0
    )
    return np.asarray(values).astype(tensor.dtype)


@pytest.mark.parametrize("name", CASES)
def test_c_computes_what_xla_does(model, library, name):
    random = np.random.default_rng(0)
    inputs = {tensor.name: sample(tensor, random) for tensor in model.interface.signature(name).inputs}
    outputs = library.call(name, inputs)
    for port, expected in LoadedStableHlo(model).call(name, inputs).items():
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(outputs[port], expected, strict=True)
        else:
            noise = 0 if "a" in inputs else 1e-6 * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(
                outputs[port].astype(wide := complex if expected.dtype.kind == "c" else float),
                expected.astype(wide),
                rtol=2e-6,
                atol=noise,
            )


def test_the_vectorized_functions_are_exact_to_a_few_units(runtime, tmp_path):
    x = np.float32([*np.linspace(-87, 88.7, 3000), *np.geomspace(1e-30, 12, 3000)])
    ops = "%y = stablehlo.exponential %x : <6000xf32>\n%y2 = stablehlo.tanh %x : <6000xf32>"
    outputs = library_of(model_of({"f": ("%x: <6000xf32>", ops)}), runtime, tmp_path).call("f", {"x": x})
    for found, function in zip(outputs.values(), (np.exp, np.tanh), strict=True):
        np.testing.assert_array_max_ulp(found, np.float32(function(np.float64(x))), 4)


@pytest.mark.parametrize(
    ("arguments", "ops", "message"),
    [
        ("%x: <2x2xf32>", "%y = stablehlo.cholesky %x : <2x2xf32>", "it has the op stablehlo.cholesky"),
        (
            "%x: <2xf32>",
            "%y = stablehlo.custom_call @acme(%x) : (<2xf32>) -> <2xf32>",
            r"custom_call \(acme\)",
        ),
        ("%x: <2xf32>", "%y = stablehlo.convert %x : (<2xf32>) -> <2xf8E5M2>", "computes with f8E5M2"),
    ],
)
def test_what_has_no_c_is_refused(runtime, tmp_path, arguments, ops, message):
    with pytest.raises(BuildError, match=message):
        library_of(model_of({"f": (arguments, ops)}), runtime, tmp_path)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 processors are asked")
@pytest.mark.parametrize(("cpu", "flag"), [("x86-64", "sse2"), ("bdver2", "xop")])
def test_a_library_knows_whether_this_processor_can_run_it(tmp_path, cpu, flag):
    (main := tmp_path / "main.c").write_text(
        '#include "runtime.c"\nint main() { return cpu_is_supported(); }'
    )
    flags = [f"-march={cpu}", "-I", Path(c_library.__file__).parent, "-lm", "-o", tmp_path / "main"]
    subprocess.run(["cc", main, *flags], check=True)
    assert subprocess.run(tmp_path / "main").returncode == (flag in Path("/proc/cpuinfo").read_text().split())
