"""The paper's algorithm.

A *group* is 16 speech components, one in each lane of a vector. In each frame, preselection picks `candidate_count`
noise components and `vector_count` vectors of speech components. Every noise candidate is paired with every speech
lane, and each pair is one of the paper's composite states. An array over composite states has the shape
(candidate_count, vector_count, 16), which docstrings abbreviate as (composite_count,).

Band spectra are in units of `BandSpectrum.scale`. Logarithms are natural logarithms of power.
"""
