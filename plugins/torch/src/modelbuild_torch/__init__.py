"""PyTorch and Hugging Face models as sources. See docs/pytorch.md."""
