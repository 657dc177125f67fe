"""Follows inputs through a graph of any format, to find the model's landmarks."""
