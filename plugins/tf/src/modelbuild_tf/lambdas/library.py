"""What a rebuilt Lambda may use: pure functions of TensorFlow, Keras and NumPy, by their usual names.

A file does not say what its globals were, so `tf` is taken for TensorFlow, `K` for Keras's backend,
and so on. Whatever is not listed here is refused.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import re
from importlib import import_module
from typing import Any

import numpy as np
import tensorflow as tf

from modelbuild_tf.private import keras3_backend

#: Other spellings of a name's start, applied in order.
_SPELLINGS = {
    r"tensorflow(\.python(?=\.keras))?": "tf",
    r"tf\.compat\.v2|ktf|K\.tf": "tf",
    r"(tf(\.compat\.v1)?\.|tf_)keras": "keras",
    r"K|KB|backend|keras_backend": "keras.backend",
    r"ops|kops|keras_ops": "keras.ops",
    r"activations": "keras.activations",
    r"applications": "keras.applications",
    r"layers": "keras.layers",
    r"numpy": "np",
}
#: Every public function of these is pure.
_WHOLE = re.compile(
    r"tf(\.compat\.v1)?\.(math|nn|linalg|image|signal|bitwise|strings|random)"
    r"|keras\.(activations|random|ops(\.(nn|numpy|image|linalg))?)"
)
#: But for these, which make an object from a description of it.
LOADERS = ("get", "serialize", "deserialize")
_DTYPES = r"u?int(8|16|32|64)|float(16|32|64)|bfloat16|bool|complex(64|128)|half|double|string"
#: Of these, the functions that `tf.math` also has, and those named here.
_PARTS = {
    "tf": (
        "argsort as_string batch_to_space bitcast boolean_mask broadcast_to cast clip_by_norm clip_by_value "
        "complex concat constant convert_to_tensor depth_to_space div einsum ensure_shape expand_dims "
        "extract_image_patches eye fill gather gather_nd identity linspace matmul meshgrid norm one_hot "
        "ones ones_like pad random_normal random_uniform range rank repeat reshape reverse reverse_sequence "
        "roll scatter_nd searchsorted sequence_mask shape size slice sort space_to_batch space_to_depth "
        "split squeeze stack stop_gradient strided_slice tensordot tile to_float to_int32 to_int64 "
        "transpose unstack where zeros zeros_like"
    ),
    "keras.backend": (
        "all any arange batch_dot batch_flatten bias_add cast cast_to_floatx clip concatenate constant "
        "conv1d conv2d dot dtype elu epsilon expand_dims eye flatten floatx gather hard_sigmoid identity "
        "in_train_phase int_shape max mean min ndim one_hot ones_like permute_dimensions pool2d prod "
        "random_normal random_uniform relu repeat repeat_elements reshape resize_images reverse shape "
        "spatial_2d_padding squeeze stack std stop_gradient sum switch temporal_padding tile transpose var "
        "zeros_like"
    ),
}
_CONSTANTS = {
    **{f"np.{name}": getattr(np, name) for name in ("pi", "e", "inf", "newaxis")},
    **{f"math.{name}": getattr(math, name) for name in ("pi", "e", "inf")},
    "tf.newaxis": None,
    "True": True,
    "False": False,
}
_FUNCTIONS = {
    **{
        f"np.{name}": getattr(np, name)
        for name in ("array", "asarray", "exp", "log", "log10", "prod", "sqrt")
    },
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "exp", "floor", "log", "log10", "sqrt")},
    **{name: getattr(builtins, name) for name in ("abs", "float", "int", "len", "max", "min", "sum")},
    "np.float32": np.float32,
    "list": list,
    "tuple": tuple,
}
#: What may be asked of a tensor or a shape.
ATTRIBUTES = ("shape", "dtype", "ndim", "rank")
METHODS = ("get_shape", "as_list")


def constant(name: str) -> Any:
    """Raises KeyError for a name that is none."""
    name = _respelled(name)
    if found := re.fullmatch(rf"(tf|tf\.dtypes|np)\.({_DTYPES})", name):
        return tf.as_dtype(found[2]).as_numpy_dtype if found[1] == "np" else tf.as_dtype(found[2])
    if found := re.fullmatch(r"tf(?:\.compat\.v1)?\.image\.ResizeMethod\.([A-Z_\d]+)", name):
        return vars(tf.image.ResizeMethod)[found[1]]
    return _CONSTANTS[name]


def function(name: str, package: str) -> Any:
    """The function of this name, if it may be used. `package` is the Keras that loads the model."""
    name = _respelled(name)
    owner, _, last = name.rpartition(".")
    part = _PARTS.get(owner.replace(".compat.v1", "").replace("tf.dtypes", "tf"))
    is_allowed = (
        _WHOLE.fullmatch(owner)
        or (part and (last in part.split() or hasattr(tf.math, last)))
        or re.fullmatch(r"keras\.layers\.(add|average|concatenate|maximum|minimum|multiply|subtract)", name)
        or re.fullmatch(r"keras\.applications\.[a-z]\w+\.preprocess_input", name)
    )
    if name in _FUNCTIONS or not is_allowed or last.startswith(("_", "set_")) or last in LOADERS:
        return _FUNCTIONS.get(name)
    root, *path = name.split(".")
    if root == "tf":  # TensorFlow 1 had more names, such as `tf.log`.
        roots = [tf, tf.compat.v1]
    elif owner == "keras.backend" and package == "keras":
        roots, path = [keras3_backend()], [last]
    else:
        roots = [import_module(package)]
    found = (functools.reduce(lambda module, key: getattr(module, key, None), path, each) for each in roots)
    return next(filter(inspect.isfunction, found), None)


@functools.cache
def functions(package: str) -> dict[Any, str]:
    """All that `function` gives of TensorFlow and Keras, each with the shortest of its names."""
    keras = import_module(package)
    parts = ("math", "nn", "linalg", "image", "signal", "bitwise", "strings", "random")
    owners = {
        "tf": tf,
        **{f"tf.{part}": getattr(tf, part) for part in parts},
        **{f"tf.compat.v1.{part}": getattr(tf.compat.v1, part) for part in parts},
        **{
            f"keras.{part}": getattr(keras, part, None) for part in ("activations", "layers", "ops", "random")
        },
        "keras.backend": keras3_backend() if package == "keras" else keras.backend,
        **{f"keras.applications.{name}": each for name, each in vars(keras.applications).items()},
    }
    if package == "keras":
        owners |= {f"keras.ops.{part}": getattr(keras.ops, part) for part in ("image", "linalg")}
    names = (f"{owner}.{name}" for owner, module in owners.items() for name in dir(module))
    return {
        found: name for name in sorted(names, key=len, reverse=True) if (found := function(name, package))
    }


def public_name(module: str, name: str, package: str) -> str | None:
    """What users call a library's function, given the module that defines it."""
    root, last = module.split(".")[0], module.rpartition(".")[2]
    if root not in ("tensorflow", "keras", "tf_keras", "keras_applications"):
        return None
    if "keras" not in module:
        # A function's own name, such as `softmax_v2`, need not be a public one.
        known = functions(package).items()
        return next(
            (public for each, public in known if (each.__module__, each.__name__) == (module, name)), None
        )
    owner = f"keras.applications.{last}" if "applications" in module else f"keras.{last}"
    public = f"{owner}.{name}".replace("tensorflow_backend", "backend")
    return public if function(public, package) else None


def _respelled(name: str) -> str:
    for pattern, start in _SPELLINGS.items():
        name = re.sub(rf"^({pattern})(?=\.)", start, name)
    return name
