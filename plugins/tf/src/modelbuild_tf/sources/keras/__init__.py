"""Keras models: reading the file, loading it with no code from it, and tracing its signature."""
