"""The initialization of EM: k-means on log spectra, first into states and then into each state's components."""

import numpy as np
from numpy.typing import NDArray

from gainhmm.engine.runtime.memory import Float32Array

_ITERATION_COUNT = 10


def _run_k_means(points: Float32Array, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    centers = points[rng.choice(len(points), count, replace=len(points) < count)]
    for _ in range(_ITERATION_COUNT):
        labels = np.argmin(np.sum(centers**2, axis=1) - 2 * points @ centers.T, axis=1)
        memberships = np.eye(count, dtype=np.float32)[labels]
        sizes = memberships.sum(axis=0)[:, None]
        centers = np.where(sizes > 0, memberships.T @ points / sizes.clip(1), centers)
    return labels


def cluster_frames(points: Float32Array, states: int, mixtures: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Each point's component, as `state × mixtures + mixture`."""
    state_labels = _run_k_means(points, states, rng)
    components = state_labels * mixtures
    for state in np.unique(state_labels):
        components[state_labels == state] += _run_k_means(points[state_labels == state], mixtures, rng)
    return components
