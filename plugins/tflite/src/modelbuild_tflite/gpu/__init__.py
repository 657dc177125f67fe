"""LiteRT's GPU accelerator: what it can run, rewrites for the rest, and a trial on a Vulkan driver."""
