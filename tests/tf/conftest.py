"""Most tests here run the import in their own process, and judge it by the Python model that they saved."""

import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from modelbuild import BuildError, Context
from modelbuild_formats import Interface
from modelbuild_tf.options import InputSpec
from modelbuild_tf.stages import ImportModel


@dataclass
class Imported:
    source: Path
    stage: ImportModel
    folder: Path

    @property
    def interface(self):
        return Interface.read(self.folder)

    @property
    def inputs(self):
        return {tensor.name: tensor for tensor in self.interface.signature().inputs}

    @property
    def outputs(self):
        return {tensor.name: tensor for tensor in self.interface.signature().outputs}

    @property
    def ops(self):
        from modelbuild_tf.graph.sessions import all_nodes
        from modelbuild_tf.private import SavedModel

        saved = SavedModel.FromString((self.folder / "saved_model.pb").read_bytes())
        return [node.op for node in all_nodes(saved.meta_graphs[0].graph_def)]

    def reference(self):
        return self.stage.reference().load(Context({"model": self.source}, self.folder))

    def assert_gives(self, inputs, *calls, signature="serving_default", tolerance=1e-5):
        """Both the imported model, as TensorFlow loads it, and the reference give these outputs in turn."""
        import tensorflow as tf

        loaded, reference = tf.saved_model.load(str(self.folder)), self.reference()
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        for expected in calls:
            tensors = {name: tf.constant(value) for name, value in inputs.items()}
            for actual in (loaded.signatures[signature](**tensors), reference.call(signature, inputs)):
                assert actual.keys() == expected.keys()
                for name, value in expected.items():
                    got, value = np.asarray(actual[name]), np.asarray(value)
                    assert got.shape == value.shape
                    if value.dtype.kind == "f":
                        np.testing.assert_allclose(got, value, rtol=tolerance, atol=tolerance)
                    else:
                        assert got.tolist() == value.tolist()


@pytest.fixture
def imported(tmp_path):
    """Import a source with these `source` keys, `needs`, and repairs switched `off`."""
    folders = (tmp_path / f"imported{index}" for index in itertools.count())

    def run(source, *, needs=(), off=(), inputs=(), **keys):
        inputs = {name: InputSpec(**spec) for name, spec in dict(inputs).items()}
        stage = ImportModel(inputs=inputs, **keys).with_needs(dict.fromkeys(needs, True), source)
        (folder := next(folders)).mkdir()
        stage.run(Context({"model": source}, folder, disabled_repairs=off))
        return Imported(source, stage, folder)

    return run


@pytest.fixture
def refused(imported):
    """The error of an import that must fail with this code."""

    def run(code, source, **keys):
        with pytest.raises(BuildError) as raised:
            imported(source, **keys)
        assert raised.value.code == code, raised.value.message
        assert raised.value.hint
        return raised.value

    return run


@pytest.fixture
def saved(tmp_path):
    """Save a Keras model, a tf.Module or a tf.Graph, and return its path."""
    import tensorflow as tf

    def save(model, name=None, **options):
        if isinstance(model, tf.Graph):
            (path := tmp_path / (name or "graph.pb")).write_bytes(
                model.as_graph_def(**options).SerializeToString()
            )
        elif name:
            model.save(path := tmp_path / name)
        else:
            tf.saved_model.save(model, str(path := tmp_path / "saved_model"), **options)
        return path

    return save


@pytest.fixture
def v1_graph():
    """A block in which to build a graph as TensorFlow 1 did, control flow included."""
    import tensorflow as tf

    @contextlib.contextmanager
    def block():
        tf.compat.v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                yield graph
        finally:
            tf.compat.v1.enable_control_flow_v2()

    return block


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.normal(size=shape).astype(np.float32)


@pytest.fixture(scope="session")
def detector():
    return _detector


def _detector(**settings):
    """As the Object Detection API exports one."""
    import tensorflow as tf

    settings = {
        **dict.fromkeys(["y_scale", "x_scale"], 10.0),
        **dict.fromkeys(["h_scale", "w_scale"], 5.0),
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.4,
        "num_classes": 3,
        "max_detections": 6,
        "max_classes_per_detection": 1,
        "use_regular_nms": False,
        **settings,
    }
    kinds = {float: "f", int: "i", bool: "b"}
    attrs = (
        f'attr {{key: "{key}" value {{{kinds[type(value)]}: {value}}}}}' for key, value in settings.items()
    )
    anchors = np.random.default_rng(0).uniform(0.3, 0.7, (20, 4)).astype(np.float32)

    @tf.function(experimental_implements=" ".join(['name: "TFLite_Detection_PostProcess"', *attrs]))
    def stand_in(encodings, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    module = tf.Module()
    module.detect = tf.function(
        lambda x: stand_in(x[..., :4], tf.sigmoid(x[..., 4:]), tf.constant(anchors))[::-1],
        input_signature=[tf.TensorSpec([1, 20, 8])],
    )
    return module
