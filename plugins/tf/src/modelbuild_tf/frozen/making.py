"""Making a `tf.model` of what another plugin's converter has built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from modelbuild_formats import Repairs
from modelbuild_tf.frozen.importing import import_source
from modelbuild_tf.frozen.model import FrozenModel
from modelbuild_tf.needs import Needs
from modelbuild_tf.options import SourceOptions
from modelbuild_tf.sources import saved_model
from modelbuild_tf.sources.traced import TracedSource


def from_function(
    function: Callable[..., Mapping[str, tf.Tensor]],
    inputs: Mapping[str, tf.TensorSpec],
    needs: Needs,
    repairs: Repairs,
) -> FrozenModel:
    """A model whose signature `serving_default` is a Python function or a `tf.function`.

    The function takes `inputs` by position, and returns its outputs by name. Both keep their order,
    and any text is a name. A variable that it writes becomes state; others become constants.
    """
    source = TracedSource([], function)
    source.trace("serving_default", function, inputs)
    return import_source(source, needs, repairs)


def from_saved_model(folder: Path, needs: Needs, repairs: Repairs) -> FrozenModel:
    """A model with every signature of a SavedModel."""
    return import_source(saved_model.load(folder, SourceOptions(), repairs), needs, repairs)
