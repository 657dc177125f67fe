"""Turns an ONNX graph into TensorFlow ops. Importing these modules imports TensorFlow."""
