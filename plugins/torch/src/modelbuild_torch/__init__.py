"""Reads PyTorch and Hugging Face models."""
