"""What nearly every model in transformers imports, so that the import and the reference do so only once."""

from importlib import import_module

for name in ("modeling_utils", "modeling_layers", "masking_utils", "generation.utils"):
    import_module(f"transformers.{name}")
