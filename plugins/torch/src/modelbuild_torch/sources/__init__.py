"""Each kind of source, loaded as a `Model`."""
