"""The forward-backward pass of training."""

import math

from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.memory import Float64Array


@step
def run_forward_backward(
    frame_count: int,
    state_count: int,
    initial: Float64Array,
    transitions: Float64Array,
    likelihoods: Float64Array,
    posterior: Float64Array,
    transition_counts: Float64Array,
    frame_log_likelihoods: Float64Array,
) -> None:
    """Compute the state posteriors of one sequence.

    Args:
        initial: (state_count,), the initial state probabilities.
        transitions: (state_count, state_count), from the row's state to the column's.
        likelihoods: (frame_count, state_count). Overwritten.
        posterior: Output, (frame_count, state_count).
        transition_counts: (state_count, state_count). The expected transition counts are added to it.
        frame_log_likelihoods: Output, (frame_count,).
    """
    for n in range(frame_count):
        current, normalizer = posterior + n * state_count, 0.0
        for j in range(state_count):
            probability = 0.0 if n else initial[j]
            for i in range(state_count if n else 0):
                probability += current[i - state_count] * transitions[i * state_count + j]
            current[j] = probability * likelihoods[n * state_count + j]
            normalizer += current[j]
        for j in range(state_count):
            current[j] /= normalizer
            likelihoods[n * state_count + j] /= normalizer
        frame_log_likelihoods[n] = math.log(normalizer)
    for n in range(frame_count - 2, -1, -1):
        next_likelihoods = likelihoods + (n + 1) * state_count  # already multiplied by the backward probability
        for i in range(state_count):
            backward = 0.0
            for j in range(state_count):
                term = transitions[i * state_count + j] * next_likelihoods[j]
                backward += term
                transition_counts[i * state_count + j] += posterior[n * state_count + i] * term
            posterior[n * state_count + i] *= backward
            likelihoods[n * state_count + i] *= backward
