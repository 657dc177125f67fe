"""A Hugging Face folder, as one of the installed transformers' own classes.

transformers never sees the folder, whose files can name code to import or download. It gets a cleaned
configuration, and tensors that were read here.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch

from modelbuild import BuildError
from modelbuild_formats import shape_text
from modelbuild_tf import InputSpec
from modelbuild_torch.errors import could_run_code, described
from modelbuild_torch.hub_folder import read_config, usual_inputs, weight_files
from modelbuild_torch.options import SourceOptions
from modelbuild_torch.sources.model import Model
from modelbuild_torch.sources.modules import build_module, from_module, takes_a_model
from modelbuild_torch.sources.weights import Weights, load_weights, read_weights

# These choose code: a file of the folder, or kernels from the hub.
_CODE_KEYS = ("auto_map", "custom_pipelines", "implementation", "kernel_config", "use_kernels")
_OWN_MODULE = (
    "if you trust its code, build the model in a function of yours, and name it with `module: net.py:build`"
)


def from_hub(folder: Path, options: SourceOptions, remark: Callable[[str], None], is_traced: bool) -> Model:
    weights: dict[str, torch.Tensor] = {}
    for file in [options.weights.path] if options.weights else map(folder.joinpath, weight_files(folder)):
        weights |= {} if file.suffix == ".json" else read_weights(file)
    if options.module and not takes_a_model(options.module):
        module = build_module(options.module)
        load_weights(module, weights)
        return from_module(module, options.inputs, options.outputs)

    config, specs = read_config(folder), options.inputs
    if not specs and not options.module:
        shapes = usual_inputs(config)
        specs = {name: InputSpec(tuple(shape)) for name, shape in shapes.items()}
        if shapes:
            chosen = ", ".join(f"`{name}` {shape_text(shape)}" for name, shape in shapes.items())
            remark(f"the model takes {chosen}; choose other shapes with `source.inputs`")
    # Fused attention makes the reference faster, but differs on masked rows and in some language models.
    is_text = any(name.endswith(("ids", "mask")) for name in specs)
    attention = "eager" if is_traced or is_text or options.module else None
    module, missing = _pretrained(folder, config, weights, attention)
    # Zeros keep the import the same from run to run.
    absent = {name: tensor.zero_() for name, tensor in module.state_dict().items() if name in missing}
    if options.module:
        module = build_module(options.module, module)
    elif module.config.is_encoder_decoder and _feeds_only_the_encoder(module, specs):
        remark("only the encoder is built; for the decoder too, add `decoder_input_ids` to `source.inputs`")
        module = module.get_encoder()
    model = from_module(module, specs, options.outputs)
    model.absent = absent
    return model


def _feeds_only_the_encoder(module: Any, inputs: Collection[str]) -> bool:
    """A detector such as DETR has a decoder that needs no input."""
    takes_ids = "decoder_input_ids" in inspect.signature(module.forward).parameters
    return (
        takes_ids
        and "Classification" not in type(module).__name__
        and not any(name.startswith("decoder_") for name in inputs)
    )


def _pretrained(
    folder: Path, saved: dict[str, Any], weights: Weights, attention: str | None
) -> tuple[Any, Collection[str]]:
    """The model, and the names of the weights that the folder lacks."""
    import transformers

    transformers.logging.disable_progress_bar()
    kind = saved.get("model_type", "timm_wrapper" if "pretrained_cfg" in saved else None)
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        if "auto_map" in saved:
            raise could_run_code(folder, "has a model that its own Python files define", _OWN_MODULE)
        raise _unloadable(folder, f"it does not know the `model_type` {kind!r}")
    if saved.get("quantization_config"):
        cause = "its weights are quantized for another runtime"
        raise _unloadable(folder, cause, "start from the float weights, and set `quantization`")
    try:
        config = transformers.CONFIG_MAPPING[kind].from_dict(_cleaned(saved))
        module, report = _model_class(config).from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            attn_implementation=attention,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except MemoryError:
        raise
    except Exception as error:
        raise _unloadable(folder, described(error)) from error
    for part in module.modules():
        if isinstance(part, transformers.PreTrainedModel):
            part.config.use_cache = False
    return module, report["missing_keys"]


def _model_class(config: Any) -> Any:
    """The class that saved the weights, or else the bare model of its kind."""
    import transformers

    for name in config.architectures or ():
        found = getattr(transformers, name, None) if isinstance(name, str) and name[:1].isupper() else None
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    if config.model_type == "timm_wrapper":
        return transformers.TimmWrapperForImageClassification
    bare = transformers.MODEL_MAPPING[type(config)]
    return bare[0] if isinstance(bare, tuple) else bare


def _cleaned(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _cleaned(item)
        for key, item in value.items()
        if not key.startswith("_")
        and not any(part in key for part in _CODE_KEYS)
        and key not in ("return_dict", "torchscript")
    }


def _unloadable(folder: Path, cause: str, hint: str | None = None) -> BuildError:
    hint = hint or "upgrade transformers, or build the model in a function of yours: `module: net.py:build`"
    return BuildError(
        f"transformers cannot load {folder}: {cause}", hint=hint, code="unsupported_format", key="source"
    )
