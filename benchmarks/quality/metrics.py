"""Metrics of denoised audio. Each gives one record of numbers for each case."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import gainhmm
from benchmarks.cache import compute_digest, load_cached_result, save_cached_result
from benchmarks.sets import Audio, Case, resample

Record = dict[str, Any]
Metric = Callable[[list[Case], list[Audio]], list[Record]]

MODEL_HZ = 16000  # of DNSMOS and Whisper
WHISPER = "openai/whisper-base"
WHISPER_BATCH = 16
MAX_TOKENS = 64  # about twice the longest sentence: ends a transcript that has started to repeat itself


def compute_scores(cases: list[Case], outputs: list[Audio]) -> list[Record]:
    return [dict(gainhmm.score(np.asarray(case.clean), x, case.rate)) for case, x in zip(cases, outputs, strict=True)]


def compute_dnsmos(cases: list[Case], outputs: list[Audio]) -> list[Record]:
    from speechmos.dnsmos import run

    results = (run(clip.clip(-1, 1), MODEL_HZ) for clip in _resample_for_model(cases, outputs))
    return [{name: float(value) for name, value in result.items()} for result in results]


def count_word_errors(cases: list[Case], outputs: list[Audio]) -> list[Record]:
    import jiwer

    clips = _resample_for_model(cases, outputs)
    transcript = [
        text for at in range(0, len(clips), WHISPER_BATCH) for text in _transcribe(clips[at : at + WHISPER_BATCH])
    ]
    normalize = _load_whisper()[0].tokenizer.normalize
    records = []
    for case, text in zip(cases, transcript, strict=True):
        reference = normalize(case.text)
        edits = jiwer.process_words(reference, normalize(text))
        errors = edits.substitutions + edits.deletions + edits.insertions
        records.append({"errors": errors, "words": len(reference.split()), "transcript": text})
    return records


def _resample_for_model(cases: list[Case], outputs: list[Audio]) -> list[Audio]:
    return [resample(x, case.rate, MODEL_HZ) for case, x in zip(cases, outputs, strict=True)]


@cache
def _load_whisper() -> tuple[Any, Any]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER, dtype=torch.float32)
    return transformers.WhisperProcessor.from_pretrained(WHISPER), model


def _transcribe(clips: list[Audio]) -> list[str]:
    """Kept by the samples themselves, so that an edit that leaves the sound alone costs no second transcription."""
    key = f"transcripts-{compute_digest([f'{WHISPER} {MAX_TOKENS}'.encode(), *(clip.tobytes() for clip in clips)])}"
    if load_cached_result(key) is None:
        processor, model = _load_whisper()
        features = processor(clips, sampling_rate=MODEL_HZ, return_tensors="pt").input_features
        tokens = model.generate(features, language="en", task="transcribe", num_beams=1, max_new_tokens=MAX_TOKENS)
        save_cached_result(key, processor.batch_decode(tokens, skip_special_tokens=True))
    return load_cached_result(key)
