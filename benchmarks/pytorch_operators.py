"""PyTorch's own samples of its operators, through the stages of a build and the backend's runtime.

    pip install expecttest
    python benchmarks/pytorch_operators.py [--backend tflite|xla|mlrt|tf] [PATTERN]

Each operator becomes one model, which calls it on several float32 samples, so one bad sample fails it.
Operators that no deployed model uses are left out: see `UNUSUAL`.
"""

import argparse
import logging
import re
import warnings
from collections import Counter
from pathlib import Path

from onnx_node_tests import BACKENDS, agree, measure, outputs

# isort: split
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import modelbuild_torch.preloading.exporter  # noqa: F401  Imported once, before the workers are forked.
from modelbuild import BuildError
from modelbuild_formats import gist
from modelbuild_torch.stages import Import, ToOnnx

UNUSUAL = re.compile(
    # Private operators, and those on sparse, complex or uninitialized tensors or on their storage.
    r"^_|jiterator|sparse|complex|polar|^fft|cfloat|chalf|cdouble|empty|as_strided|resize_|^item|^torch\.ops"
    # Solvers and special functions.
    r"|linalg\.(?!.*norm|cross|vecdot)|matrix_norm|special|cholesky|^lu|qr$|geqrf|svd|pca|solve|inverse|logdet"
    r"|matrix_exp|gamma|^i0|erfinv"
    # Training and random numbers.
    r"|^masked\.|loss|entropy|kl_div|backward|dropout|rrelu|fractional|rand|^normal|log_normal|bernoulli"
    r"|multinomial|uniform|cauchy|exponential|geometric"
)
#: The first operand of these is the model's input, and the others are its weights.
WEIGHTED = re.compile("conv|linear$|_norm|prelu")
MOST_SAMPLES = 8
OUTCOMES = ("right", "refused", "fails when run", "caught by the check")


class Calls(torch.nn.Module):
    def __init__(self, info) -> None:
        super().__init__()
        self.function, self.calls, self.inputs = info.op, [], []
        samples = [each for each in info.sample_inputs("cpu", torch.float32) if is_usual(each)]
        for sample in samples[:: len(samples) // MOST_SAMPLES + 1]:
            leaves, structure = _pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
            places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
            places = places[:1] if WEIGHTED.search(info.name) else places
            self.inputs += [leaves[place].clone(memory_format=torch.contiguous_format) for place in places]
            self.calls.append((leaves, structure, places))

    def forward(self, *tensors):
        given, results = iter(tensors), []
        for leaves, structure, places in self.calls:
            filled = [next(given) if place in places else leaf for place, leaf in enumerate(leaves)]
            arguments, keys = _pytree.tree_unflatten(filled, structure)
            results += filter(torch.is_tensor, _pytree.tree_leaves(self.function(*arguments, **keys)))
        return tuple(torch.view_as_real(each) if each.is_complex() else each for each in results)


def is_usual(sample) -> bool:
    tensors = list(filter(torch.is_tensor, _pytree.tree_leaves((sample.input, sample.args, sample.kwargs))))
    return bool(tensors) and tensors[0].ndim > 0 and all(tensor.numel() for tensor in tensors)


def judge(name: str, backend: str) -> tuple[str, str]:
    """The outcome, and why."""
    torch.manual_seed(0)
    source = Path("case.pt2")
    try:
        model = Calls(next(info for info in op_db if info.full_name == name))
        expected = [tensor.numpy(force=True) for tensor in model(*model.inputs)]
        torch.export.save(torch.export.export(model, tuple(model.inputs)), source)
    except Exception:
        expected = []
    if not expected:
        return "no model", ""
    importer, (stages, runner) = Import(format="pt2"), BACKENDS[backend]
    feeds = {f"tensors_{index}": tensor.numpy() for index, tensor in enumerate(model.inputs)}
    try:
        found = outputs(source, importer, [importer, ToOnnx(), *stages], runner, feeds)
    except BuildError as error:
        return "refused", gist(error.message, 300)
    except Exception as error:
        return "fails when run", gist(f"{type(error).__name__}: {error}", 300)
    wrong = [index for index, x in enumerate(expected) if not agree(found, {f"output_{index}": x}, 1e-4)]
    return ("caught by the check", f"outputs {wrong} of {len(expected)}") if wrong else ("right", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=BACKENDS, default="tflite")
    parser.add_argument("pattern", nargs="?", default="", help="only operators whose names match")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    names = [
        info.full_name
        for info in op_db
        if info.supports_dtype(torch.float32, "cpu")
        and not UNUSUAL.search(info.full_name)
        and re.search(arguments.pattern, info.full_name)
    ]
    counts: Counter = measure({name: name for name in names}, judge, arguments.backend, ("right", "no model"))
    total = sum(counts[outcome] for outcome in OUTCOMES)
    print(f"\ntorch {torch.__version__}, {arguments.backend}, {total} operators that PyTorch can export")
    for outcome in OUTCOMES:
        print(f"{outcome:32}{counts[outcome]:5}{counts[outcome] / total:8.1%}")


if __name__ == "__main__":
    main()
