"""PyTorch, with the modules that it imports when it first traces a model."""

import torch

EXAMPLE = torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
