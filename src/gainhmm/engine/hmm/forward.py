"""The forward algorithm over composite states (eq. 15 to 18)."""

from dataclasses import dataclass

import numpy as np

from gainhmm.engine.hmm.preselection import NoiseCandidates, SpeechCandidates
from gainhmm.engine.hmm.tables import HmmTables
from gainhmm.engine.runtime.compiler import step
from gainhmm.engine.runtime.linalg import fill, multiply_banded
from gainhmm.engine.runtime.memory import LANES, Float32Array, FloatArray, allocate_zeros, pad_to_vectors
from gainhmm.engine.runtime.pointers import allocate_scratch
from gainhmm.engine.runtime.vectors import exp, load, log, maximum, reduce_max, reduce_sum, splat, store


@dataclass(frozen=True)
class ForwardState:
    predicted: Float32Array  # (noise state_count, padded_state_count): γ of eq. 15
    state_posteriors: Float32Array  # the same shape: `posteriors`, summed over the mixture components
    log_joints: Float32Array  # (composite_count,): log ω of eq. 17
    posteriors: Float32Array  # (composite_count,): ω / Ω of eq. 18


def create_forward_state(hmm: HmmTables, speech_distribution: FloatArray) -> ForwardState:
    """`speech_distribution` (state_count,) is the initial distribution over speech states; that of noise is uniform."""
    noise_state_count = hmm.noise.state_count
    initial = pad_to_vectors(np.tile(speech_distribution / noise_state_count, (noise_state_count, 1)))
    log_joints, posteriors = allocate_zeros(2, hmm.noise.candidate_count, hmm.speech.vector_count, LANES)
    return ForwardState(np.zeros_like(initial), initial, log_joints, posteriors)


@step
def predict_states(hmm: HmmTables, is_time_reversed: bool, state: ForwardState) -> None:
    """Set `state.predicted` (eq. 15). The two chains are independent, so their transitions are applied in sequence."""
    noise_count, speech_count = hmm.noise.state_count, hmm.speech.padded_state_count
    transitions = hmm.speech.reversed_transitions if is_time_reversed else hmm.speech.transitions
    speech_predicted = allocate_scratch(speech_count)
    fill(state.predicted, noise_count * speech_count, 0.0)
    for source in range(noise_count):
        multiply_banded(transitions, state.state_posteriors + source * speech_count, speech_predicted)
        for target in range(noise_count):
            row = state.predicted + target * speech_count
            probability = hmm.noise.transitions[source * noise_count + target]
            for s in range(0, speech_count, LANES):
                store(row, s, load(row, s) + probability * load(speech_predicted, s))


@step
def compute_softmax(logits: Float32Array, probabilities: Float32Array, count: int) -> None:
    """`probabilities = exp(logits) / Σ exp(logits)`, over `count` values, a multiple of 16."""
    max_logit, normalizer = load(logits, 0), splat(0)
    for i in range(LANES, count, LANES):
        max_logit = maximum(load(logits, i), max_logit)
    max_logit = splat(reduce_max(max_logit))
    for i in range(0, count, LANES):
        weight = exp(load(logits, i) - max_logit)
        store(probabilities, i, weight)
        normalizer += weight
    inverse = 1 / reduce_sum(normalizer)
    for i in range(0, count, LANES):
        store(probabilities, i, load(probabilities, i) * inverse)


@step
def compute_log_priors(
    hmm: HmmTables, speech_candidates: SpeechCandidates, noise_candidates: NoiseCandidates, state: ForwardState
) -> None:
    """Set `state.log_joints` to the factors of eq. 17 that do not depend on the frame: γ and the mixture weights."""
    speech, components = hmm.speech, speech_candidates.components
    lane_count = speech.vector_count * LANES
    priors, log_weights = allocate_scratch(lane_count), allocate_scratch(lane_count)
    for i in range(lane_count):
        log_weights[i] = speech.log_weights[components[i]]
    for noise_index in range(hmm.noise.candidate_count):
        predicted = state.predicted + noise_candidates.states[noise_index] * speech.padded_state_count
        for i in range(lane_count):
            priors[i] = predicted[speech.states[components[i]]]
        for i in range(0, lane_count, LANES):
            log_weight = load(log_weights, i) + noise_candidates.log_weights[noise_index]
            store(state.log_joints, noise_index * lane_count + i, log_weight + log(load(priors, i)))


@step
def compute_state_posteriors(
    hmm: HmmTables,
    speech_candidates: SpeechCandidates,
    noise_candidates: NoiseCandidates,
    log_likelihoods: Float32Array,
    state: ForwardState,
) -> None:
    """Set the posteriors (eq. 17 and 18), from the log priors and `log_likelihoods` (composite_count,) of eq. 10."""
    speech, components = hmm.speech, speech_candidates.components
    lane_count, state_count = speech.vector_count * LANES, speech.padded_state_count
    for i in range(0, hmm.noise.candidate_count * lane_count, LANES):
        store(state.log_joints, i, load(state.log_joints, i) + load(log_likelihoods, i))
    compute_softmax(state.log_joints, state.posteriors, hmm.noise.candidate_count * lane_count)

    fill(state.state_posteriors, hmm.noise.state_count * state_count, 0.0)
    for noise_index in range(hmm.noise.candidate_count):
        row = state.state_posteriors + noise_candidates.states[noise_index] * state_count
        for i in range(lane_count):
            row[speech.states[components[i]]] += state.posteriors[noise_index * lane_count + i]
