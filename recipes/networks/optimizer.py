"""Muon (Jordan et al., 2024) for the matrices, AdamW for the rest, and a moving average of the weights.

`torch.optim.Muon` reads its learning rate on the host, so a CUDA graph of it could not follow a schedule.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import nn

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.04
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # of a typical AdamW update; Muon's is scaled to it, so that both take one learning rate
_MAX_GRADIENT_NORM = 1.0
_AVERAGE_FRACTION = 0.03  # of the steps so far: the time constant of the average


def _orthogonalize(matrices: torch.Tensor) -> torch.Tensor:
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x


class Optimizer:
    """No step synchronizes with the host."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = dict(network.named_parameters())
        device = next(network.parameters()).device
        self.learning_rate, self._step_count = torch.zeros((), device=device), torch.zeros((), device=device)
        self.averages = {name: each.detach().clone() for name, each in self._parameters.items()}
        self._matrices, vectors = defaultdict(list), []
        for name, each in self._parameters.items():
            is_matrix = name.endswith("weight") and min(each.shape[-2:]) >= 16
            (self._matrices[each.shape] if is_matrix else vectors).append(each)
        self._momenta = [torch.zeros(len(group), *shape, device=device) for shape, group in self._matrices.items()]
        self._adam = torch.optim.AdamW(
            vectors, self.learning_rate, (0.9, 0.99), weight_decay=0.01, fused=True, capturable=device.type == "cuda"
        )

    @torch.no_grad()
    def update_weights(self) -> torch.Tensor:
        """Apply and then clear the gradients. Returns their norm; if it is not finite they count as zero."""
        parameters = list(self._parameters.values())
        norm = nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        for each in parameters:
            each.grad.nan_to_num_(0, 0, 0)
        for (shape, group), momentum in zip(self._matrices.items(), self._momenta, strict=True):
            gradients = torch.stack([each.grad for each in group])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            directions = _orthogonalize(gradients.lerp(momentum, _MOMENTUM).view(-1, *shape[-2:]))
            updates = _ADAM_RMS * max(shape[-2:]) ** 0.5 * directions.reshape(gradients.shape)
            steps = self.learning_rate * (updates + _WEIGHT_DECAY * torch.stack(group))
            torch._foreach_sub_(group, steps.unbind())
        self._adam.step()
        self._step_count += 1
        fraction = 1 / (1 + _AVERAGE_FRACTION * self._step_count)
        for name, each in self._parameters.items():
            self.averages[name].lerp_(each, fraction)
            each.grad = None
        return norm

    def export_averages(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Return the averaged weights as a weight file stores them, with `prefix` before each name."""
        return {prefix + name: each.half().cpu().numpy() for name, each in self.averages.items()}

    def get_state(self) -> dict:
        adam = self._adam.state_dict()["state"]
        return {"step_count": self._step_count, "averages": self.averages, "momenta": self._momenta, "adam": adam}

    def set_state(self, state: dict) -> None:
        self._step_count, self.averages, self._momenta = state["step_count"], state["averages"], state["momenta"]
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["adam"]})
        self._adam.param_groups[0]["lr"] = self.learning_rate
