"""Modules for a warm worker to import, so that no stage pays for what PyTorch sets up on first use."""
