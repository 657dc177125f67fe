"""Reads folders of images and audio, and tables, as samples."""
