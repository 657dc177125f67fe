import ctypes
import platform
import random
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from modelbuild import BuildError, UsageError
from modelbuild_tflite.op_versions import NEWEST_RELEASE, Release, first_release
from modelbuild_tflite.toolkit import flatbuffer, schema
from tflite.models import Graph, dense, normal

WEIGHTS = normal(3, 5)


def predict(content, x):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(2)


def test_a_model_can_be_edited_and_saved_over_its_own_file(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(dense(WEIGHTS))
    model = flatbuffer.load(path)
    flatbuffer.constant(model, model.subgraphs[0].tensors[1])[...] *= 2
    assert path.read_bytes() == dense(WEIGHTS)

    flatbuffer.save(model, path)
    x = normal(1, 5)
    np.testing.assert_allclose(predict(path.read_bytes(), x), 2 * x @ WEIGHTS.T, rtol=1e-5)


def test_every_buffer_is_aligned_to_16_bytes(tmp_path):
    graph = Graph()
    for size in range(1, 20):
        graph.constant(f"odd_{size}", np.full(size, size, np.uint8))
    (tmp_path / "model.tflite").write_bytes(graph.content())
    buffers = flatbuffer.load(tmp_path / "model.tflite").buffers[1:]
    assert [buffer.data.tolist() for buffer in buffers] == [[size] * size for size in range(1, 20)]
    assert {buffer.data.ctypes.data % 16 for buffer in buffers} == {0}


def test_weights_stored_after_the_flatbuffer_move_into_it():
    model = flatbuffer.parse(dense(WEIGHTS))
    model.buffers[1] = schema.BufferT(offset=1024, size=WEIGHTS.nbytes)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    content = bytes(builder.Output()).ljust(1024, b"\0") + WEIGHTS.tobytes()

    rewritten = flatbuffer.to_bytes(flatbuffer.parse(content))
    assert len(rewritten) < 1024
    np.testing.assert_array_equal(predict(rewritten, normal(1, 5)), predict(dense(WEIGHTS), normal(1, 5)))
    with pytest.raises(BuildError, match="truncated"):
        flatbuffer.parse(content[:-1])


def test_every_truncation_is_refused():
    content = dense(WEIGHTS)
    for size in range(len(content)):
        with pytest.raises(BuildError, match="damaged or truncated"):
            flatbuffer.parse(content[:size])


def test_a_changed_byte_is_refused_or_gives_a_model_that_can_be_saved():
    generator, refused = random.Random(0), 0
    for _ in range(1000):
        content = bytearray(dense(WEIGHTS))
        content[generator.randrange(len(content) - WEIGHTS.nbytes)] = generator.randrange(256)
        try:
            model = flatbuffer.parse(content)
        except BuildError:
            refused += 1
        else:
            flatbuffer.parse(flatbuffer.to_bytes(model))
    assert 100 < refused < 1000


def test_releases_compare_as_numbers():
    assert Release.from_text("2.9") < Release.from_text("2.10") == Release.from_text("v2.10.1")
    with pytest.raises(UsageError, match="not a release"):
        Release.from_text("latest")


class CppString(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("inline", ctypes.c_char * 16))


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="calls C++ by its ABI")
def test_the_table_of_op_versions_is_tensorflows():
    import tensorflow as tf

    library = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
    find_release = library["_ZN6tflite30FindMinimumRuntimeVersionForOpB5cxx11ENS_15BuiltinOperatorEi"]
    theirs = {}
    for name, code in vars(schema.BuiltinOperator).items():
        for version in range(1, 20) if name.isupper() else ():
            find_release(ctypes.byref(answer := CppString()), code, version)
            if answer.size:
                theirs[name, version] = Release.from_text(ctypes.string_at(answer.data, answer.size).decode())
    assert {key: first_release(*key) for key in theirs} == theirs
    assert max(theirs.values()) == NEWEST_RELEASE


def test_only_the_conversion_imports_tensorflow():
    modules = ("export.exporting", "source.importing", "micro.c_array", "loading", "inspection", "toolkit")
    imports = "".join(f"import modelbuild_tflite.{module};" for module in modules)
    script = f"import sys, modelbuild_tflite.plugin; assert 'numpy' not in sys.modules; {imports}"
    subprocess.run([sys.executable, "-c", script + "assert 'tensorflow' not in sys.modules"], check=True)
