"""The residual layers of the dual-path network. Activations have the shape (frames, examples, sub-bands, channels)."""

import torch
from torch import nn
from torch.nn import functional

from gainhmm.engine.filters.network.layers import RMS_EPSILON
from gainhmm.engine.filters.network.weights import POOLED_SUB_BAND_COUNT
from recipes.networks.compilation import compile_on_gpu

HEAD_SIZE = 16  # channels that share one matrix across sub-bands
_RESIDUAL_SCALE = 0.5  # of the initial weights of a layer's last projection


def normalize_rms(x: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + RMS_EPSILON)


@compile_on_gpu
def project_normalized(x: torch.Tensor, layer: nn.Linear) -> torch.Tensor:
    return layer(normalize_rms(x))


@compile_on_gpu
def _add_projection(x: torch.Tensor, hidden: torch.Tensor, layer: nn.Linear) -> torch.Tensor:
    return x + layer(hidden).view(x.shape)


def _create_output_layer(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    layer.weight.data *= _RESIDUAL_SCALE
    return layer


def run_recurrence(inputs: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor, initial: torch.Tensor):
    """Return a GRU's states, (frames, sequences, directions, size). The second direction runs backwards.

    Args:
        inputs: (frames, sequences, directions, 3 × size), the input's terms of the reset, update and new gates.
        weights: (directions, 3 × size, size), applied to the previous state.
        bias: (directions, size), added to the recurrent term of the new gate.
        initial: (sequences, size), the state before the first step.
    """
    if inputs.is_cuda:
        from recipes.networks.fused_gru import FusedGru

        return FusedGru.apply(inputs, weights, bias, initial)
    direction_count, size = bias.shape
    ordered = torch.stack([inputs[:, :, i].flip([0] * i) for i in range(direction_count)], 1)
    state, states = initial.expand(direction_count, -1, -1), []
    recurrent_bias, transposed = functional.pad(bias, (2 * size, 0))[:, None], weights.mT.contiguous()
    for gate_inputs, new_input in zip(*ordered.split(2 * size, -1), strict=True):
        gate_terms, new_term = torch.baddbmm(recurrent_bias, state, transposed).split(2 * size, -1)
        reset, update = torch.sigmoid(gate_inputs + gate_terms).chunk(2, -1)
        state = torch.lerp(torch.tanh(torch.addcmul(new_input, reset, new_term)), state, update)
        states.append(state)
    return torch.stack([each.flip([0] * i) for i, each in enumerate(torch.stack(states).unbind(1))], 2)


class Recurrence(nn.Module):
    """A causal one resumes from its last state in the previous batch, so that it meets the states of a long stream."""

    def __init__(self, size: int, direction_count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(direction_count, 3 * size, size) * 0.6 * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(direction_count, size))
        self.last_state: torch.Tensor | None = None

    def forward(self, inputs: torch.Tensor, is_resumed: torch.Tensor) -> torch.Tensor:
        direction_count, size = self.bias.shape
        sequences = inputs.view(len(inputs), -1, direction_count, 3 * size)
        initial = sequences.new_zeros(sequences.shape[1], size, dtype=torch.float32)
        keeps_state = self.training and direction_count == 1
        if keeps_state:
            self.last_state = initial if self.last_state is None else self.last_state
            initial = self.last_state * is_resumed.repeat_interleave(len(initial) // len(is_resumed))[:, None]
        states = run_recurrence(sequences, self.weight, self.bias, initial)
        if keeps_state:
            self.last_state.copy_(states[-1, :, 0].detach().nan_to_num())
        return states.view(*inputs.shape[:-1], -1)


def _create_gate_layer(input_size: int, size: int, direction_count: int) -> nn.Linear:
    """The update gates start with time constants from one frame to some tens."""
    layer = nn.Linear(input_size, direction_count * 3 * size)
    layer.bias.data.view(direction_count, 3, size)[:, 1] = torch.linspace(-1, 3, size)
    return layer


class TimeLayer(nn.Module):
    """A GRU along time, with the same weights in every sub-band."""

    def __init__(self, channel_count: int, size: int, direction_count: int) -> None:
        super().__init__()
        self.gates = _create_gate_layer(channel_count, size, direction_count)
        self.recurrence = Recurrence(size, direction_count)
        self.output = _create_output_layer(direction_count * size, channel_count)

    def forward(self, x: torch.Tensor, is_resumed: torch.Tensor) -> torch.Tensor:
        return _add_projection(x, self.recurrence(project_normalized(x, self.gates), is_resumed), self.output)


class FrequencyLayer(nn.Module):
    """A gated MLP in which one branch is mixed across the sub-bands."""

    def __init__(self, channel_count: int, size: int, sub_band_count: int) -> None:
        super().__init__()
        self.gate, self.value = nn.Linear(channel_count, size), nn.Linear(channel_count, size)
        distance = (torch.arange(sub_band_count)[:, None] - torch.arange(sub_band_count)).abs()
        reaches = torch.logspace(0, 1.1, size // HEAD_SIZE)[:, None, None]
        mixing = torch.exp(-distance / reaches) * (1 + 0.5 * torch.randn(len(reaches), *distance.shape))
        self.mixing = nn.Parameter(2 * mixing / mixing.sum(2, keepdim=True))
        self.output = _create_output_layer(size, channel_count)

    @compile_on_gpu
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normalized = normalize_rms(x)
        values = functional.silu(self.value(normalized)).unflatten(-1, (-1, HEAD_SIZE))
        mixed = torch.einsum("hjk,tbkhc->tbjhc", self.mixing, values).flatten(-2)
        return x + self.output(functional.silu(self.gate(normalized)) * mixed)


class FullBandLayer(nn.Module):
    """A GRU along time on a compressed copy of all sub-bands. Returns the sum, and the GRU's states."""

    def __init__(self, channel_count: int, pooled_size: int, size: int, sub_band_count: int, direction_count: int):
        super().__init__()
        frame_size = sub_band_count // POOLED_SUB_BAND_COUNT * pooled_size
        self.compression = nn.Linear(POOLED_SUB_BAND_COUNT * channel_count, pooled_size)
        self.gates = _create_gate_layer(frame_size, size, direction_count)
        self.recurrence = Recurrence(size, direction_count)
        self.output = nn.Linear(direction_count * size, frame_size)
        self.expansion = _create_output_layer(pooled_size, POOLED_SUB_BAND_COUNT * channel_count)

    @compile_on_gpu
    def _compute_gates(self, x: torch.Tensor) -> torch.Tensor:
        pooled = self.compression(normalize_rms(x).view(*x.shape[:2], -1, self.compression.in_features))
        return self.gates(functional.silu(pooled).flatten(2))

    def forward(self, x: torch.Tensor, is_resumed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        states = self.recurrence(self._compute_gates(x), is_resumed)
        pooled = functional.silu(self.output(states)).unflatten(-1, (-1, self.expansion.in_features))
        return _add_projection(x, pooled, self.expansion), states
