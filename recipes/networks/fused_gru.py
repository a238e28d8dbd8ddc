"""A GRU's recurrence as one Triton kernel. cuDNN launches kernels for each time step, which dominate a small GRU."""

import torch
import triton
import triton.language as tl

_ROWS = 16  # sequences for each program


@triton.jit
def _load_gate_weights(weights, hidden_size: tl.constexpr, is_transposed: tl.constexpr):
    units = tl.arange(0, hidden_size)
    if is_transposed:
        pointers = weights + units[None, :] * hidden_size + units[:, None]
    else:
        pointers = weights + units[:, None] * hidden_size + units[None, :]
    size = hidden_size * hidden_size
    pointers += tl.program_id(1) * 3 * size
    return tl.load(pointers), tl.load(pointers + size), tl.load(pointers + 2 * size)


@triton.jit
def _get_offsets(step, frame_count, sequence_count, hidden_size: tl.constexpr, rows: tl.constexpr):
    """Return the index of (frame, sequence, direction) for each row, as a column; direction 1 runs backwards."""
    direction = tl.program_id(1)
    frame = tl.where(direction == 0, step, frame_count - 1 - step)
    sequences = tl.program_id(0) * rows + tl.arange(0, rows)
    return (((frame * sequence_count + sequences) * tl.num_programs(1) + direction) * hidden_size)[:, None]


@triton.jit
def _forward_kernel(
    inputs,
    weights,
    bias,
    initial,
    outputs,
    saved,
    frame_count: tl.constexpr,
    sequence_count,
    size: tl.constexpr,
    rows: tl.constexpr,
):
    reset_weights, update_weights, new_weights = _load_gate_weights(weights, size, True)
    units = tl.arange(0, size)[None, :]
    new_bias = tl.load(bias + tl.program_id(1) * size + units)
    state = tl.load(initial + (tl.program_id(0) * rows + tl.arange(0, rows))[:, None] * size + units)
    for step in range(frame_count):
        offsets = _get_offsets(step, frame_count, sequence_count, size, rows)
        gates, previous = inputs + 3 * offsets + units, state.to(weights.dtype.element_ty)
        reset = tl.sigmoid(tl.load(gates).to(tl.float32) + tl.dot(previous, reset_weights))
        update = tl.sigmoid(tl.load(gates + size).to(tl.float32) + tl.dot(previous, update_weights))
        recurrent = tl.dot(previous, new_weights) + new_bias
        new = 2 * tl.sigmoid(2 * (tl.load(gates + 2 * size).to(tl.float32) + reset * recurrent)) - 1
        record = saved + 5 * offsets + units
        tl.store(record, reset)
        tl.store(record + size, update)
        tl.store(record + 2 * size, new)
        tl.store(record + 3 * size, recurrent)
        tl.store(record + 4 * size, state)
        state = new + update * (state - new)
        tl.store(outputs + offsets + units, state)


@triton.jit
def _backward_kernel(
    output_grads,
    weights,
    saved,
    input_grads,
    recurrent_grads,
    frame_count: tl.constexpr,
    sequence_count,
    size: tl.constexpr,
    rows: tl.constexpr,
):
    reset_weights, update_weights, new_weights = _load_gate_weights(weights, size, False)
    units = tl.arange(0, size)[None, :]
    state_grad = tl.zeros((rows, size), tl.float32)
    for step in range(frame_count):
        offsets = _get_offsets(frame_count - 1 - step, frame_count, sequence_count, size, rows)
        record = saved + 5 * offsets + units
        reset, update = tl.load(record).to(tl.float32), tl.load(record + size).to(tl.float32)
        new, recurrent = tl.load(record + 2 * size).to(tl.float32), tl.load(record + 3 * size).to(tl.float32)
        state_grad += tl.load(output_grads + offsets + units).to(tl.float32)
        new_grad = state_grad * (1 - update) * (1 - new * new)
        update_grad = state_grad * (tl.load(record + 4 * size).to(tl.float32) - new) * update * (1 - update)
        reset_grad = new_grad * recurrent * reset * (1 - reset)
        gates = input_grads + 3 * offsets + units
        tl.store(gates, reset_grad)
        tl.store(gates + size, update_grad)
        tl.store(gates + 2 * size, new_grad)
        tl.store(recurrent_grads + offsets + units, new_grad * reset)
        state_grad = state_grad * update + tl.dot(reset_grad.to(weights.dtype.element_ty), reset_weights)
        state_grad += tl.dot(update_grad.to(weights.dtype.element_ty), update_weights)
        state_grad += tl.dot((new_grad * reset).to(weights.dtype.element_ty), new_weights)


class FusedGru(torch.autograd.Function):
    """`layers.run_recurrence` on a GPU. The number of sequences must be a multiple of 16."""

    @staticmethod
    def forward(context, inputs, weights, bias, initial):
        frame_count, sequence_count, direction_count, _ = inputs.shape
        size, weights = weights.shape[-1], weights.to(inputs.dtype)
        if sequence_count % _ROWS:
            raise ValueError(f"sequence_count must be a multiple of {_ROWS}, got {sequence_count}")
        outputs = inputs.new_empty(frame_count, sequence_count, direction_count, size)
        saved = inputs.new_empty(frame_count, sequence_count, direction_count, 5, size, dtype=torch.float16)
        context.grid = (sequence_count // _ROWS, direction_count)
        context.options = {"size": size, "rows": _ROWS, "num_warps": 8 if size > 64 else 4}
        _forward_kernel[context.grid](
            inputs.contiguous(), weights, bias, initial, outputs, saved, frame_count, sequence_count, **context.options
        )
        context.save_for_backward(weights, saved)
        return outputs

    @staticmethod
    def backward(context, output_grads):
        weights, saved = context.saved_tensors
        frame_count, sequence_count, direction_count, size = output_grads.shape
        input_grads = output_grads.new_empty(frame_count, sequence_count, direction_count, 3 * size)
        recurrent_grads = output_grads.new_empty(output_grads.shape)
        _backward_kernel[context.grid](
            output_grads.contiguous(),
            weights,
            saved,
            input_grads,
            recurrent_grads,
            frame_count,
            sequence_count,
            **context.options,
        )
        states = saved[..., 4, :].to(weights.dtype).flatten(0, 1)
        parts = input_grads[..., : 2 * size].flatten(0, 1), recurrent_grads.flatten(0, 1)
        weight_grads = [torch.cat([part[:, i].T @ states[:, i] for part in parts]) for i in range(direction_count)]
        return input_grads, torch.stack(weight_grads).float(), recurrent_grads.sum((0, 1), dtype=torch.float32), None
