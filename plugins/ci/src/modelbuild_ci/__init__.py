"""Writes a build's outcome for CI servers and pull requests."""
