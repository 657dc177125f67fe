"""Each file in passes/ is IR text with a RUN line that names passes, and CHECK lines for the result."""

from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import Options

from modelbuild_mlrt.dialects import new_context, parse_module, print_module
from modelbuild_mlrt.options import Batching
from modelbuild_mlrt.passes.cluster import Cluster
from modelbuild_mlrt.passes.outline_modules import OutlineModules
from modelbuild_mlrt.pipeline import after_backend_compiler, before_backend_compiler, lowering, simplification

PASSES = {
    each.name: each
    for each in (
        *simplification(("serve",), Batching(max_batch_size=8), num_weights=1),
        *before_backend_compiler(),
        Cluster(),
        OutlineModules(),
        *after_backend_compiler(),
        *lowering({0: 777}, cost_threshold=100),
    )
}
FILES = sorted(Path(__file__).with_name("passes").glob("*.mlir"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass(path, tmp_path):
    text = path.read_text()
    module = parse_module(text)
    module.verify()
    for name in text.splitlines()[0].removeprefix("// RUN:").split():
        PASSES[name].apply(new_context(), module)
        module.verify()
    printed = print_module(module)
    assert print_module(parse_module(printed)) == printed
    (tmp_path / "result.mlir").write_text(printed)
    assert Matcher.from_opts(Options(str(path), input_file=str(tmp_path / "result.mlir"))).run() == 0


def test_every_pass_has_a_file():
    tested = {name for path in FILES for name in path.read_text().splitlines()[0].split()}
    assert PASSES.keys() <= tested
