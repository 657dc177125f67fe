"""Rewrites of what PyTorch's ONNX exporter gets wrong."""
