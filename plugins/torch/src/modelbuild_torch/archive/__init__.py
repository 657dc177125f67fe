"""Reading a `.pt2` without running anything that it holds.

`torch.export.load` unpickles entries, evaluates expressions, imports the modules that a file names, and turns
its names into Python source. So it never sees the user's file, only a copy that `copying` writes of the parts
that `vetting` lets through.
"""
