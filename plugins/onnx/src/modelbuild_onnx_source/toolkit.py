"""Read and write an `onnx.model`, as an `onnx_ir.Model`. This imports onnx, so import it inside `run`.

A converter into the format:

    save(model, context.output)

A pass:

    model, interface = load(context.input)
    ...
    save(model, context.output, state=[variable.name for variable in interface.state])
"""

from modelbuild_onnx_source.folder import load, save

__all__ = ["load", "save"]
