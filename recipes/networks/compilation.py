"""Kernel fusion on a GPU. On a CPU, compiling gains little and needs a C++ compiler."""

from collections.abc import Callable

import torch

torch._dynamo.config.recompile_limit = 64  # one entry for each combination of network, rate and gradient mode


def compile_on_gpu(function: Callable, *, dynamic: bool = False) -> Callable:
    return torch.compile(function, dynamic=dynamic) if torch.cuda.is_available() else function
