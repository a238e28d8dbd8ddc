"""The parts of the benchmarks that need no peer."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import cache, page, sets
from benchmarks.peers.peer import Peer
from benchmarks.quality import runs, tables
from benchmarks.systems import OURS, UNPROCESSED
from gainhmm.evaluation import measures
from gainhmm.presets import replace_engine, replace_tuning
from tests.signals import add_white_noise, make_voiced_bursts


@pytest.mark.parametrize("snr_db", [-20, 15])
def test_a_mixture_has_its_snr_and_never_clips(snr_db):
    noise = add_white_noise(np.zeros(16000))
    clean, noisy, gain = sets.mix_at_snr(make_voiced_bursts(1), noise, snr_db)
    assert measures.snr(clean, noisy) == pytest.approx(snr_db)
    assert np.abs(noisy).max() <= 0.99 + 1e-9
    np.testing.assert_allclose(noisy - clean, gain * noise, atol=1e-12)


def test_each_mixture_gets_the_right_noise_sample(data):
    own, second, wrong = (sets.load_set(data, name) for name in ("own-noise", "one-second", "wrong-noise"))
    source = {case.sample.audio.tobytes(): case.noise for case in own}
    assert len(source) == 16
    assert all(source[case.sample.audio.tobytes()] != case.noise for case in wrong)
    for whole, part in zip(own, second, strict=True):
        assert len(part.sample.audio) == pytest.approx(16000, abs=1)
        np.testing.assert_array_equal(part.sample.audio, whole.sample.audio[-len(part.sample.audio) :])


@pytest.mark.parametrize("peer_rate", [None, 48000])
def test_a_peers_delay_is_compensated(peer_rate):
    def start(rate):
        return nullcontext(lambda audio: np.roll(audio.reshape(-1, rate // 100), 3, axis=0).ravel())

    case = sets.Case("", make_voiced_bursts(0.777), 16000)
    denoised = Peer("delay", "", start, rate=peer_rate, block_s=0.01, delay_s=0.03).denoise(case)
    assert measures.snr(case.noisy, denoised) > 50


def test_a_result_is_cached_until_the_system_or_the_set_changes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_DIRECTORY", tmp_path)
    run = runs.BenchmarkRun(OURS["fast"], "real")
    cache.save_cached_result(run.key(data), [{"pesq": 2.0}])
    assert run.records(data) == [{"pesq": 2.0}]
    for system in UNPROCESSED, replace(OURS["fast"], max_attenuation_db=6):
        assert replace(run, system=system).records(data) is None
    assert replace(run, set_name="clean").records(data) is None
    monkeypatch.setattr("benchmarks.systems.compute_package_digest", lambda: "edited")
    assert run.records(data) is None


def test_the_cache_key_depends_on_tuning_and_on_file_contents(tmp_path):
    fast, weights = OURS["fast"], tmp_path / "weights.npz"
    retuned = replace_tuning(fast.preset, tracker_s=1)
    assert replace(fast, preset=retuned).fingerprint != fast.fingerprint
    retrained = replace(fast, preset=replace_engine(fast.preset, weights=str(weights)))
    weights.write_bytes(b"old")
    before = retrained.fingerprint
    weights.write_bytes(b"new")
    assert retrained.fingerprint != before


def test_a_mean_reports_its_missing_scores():
    assert tables.make_mean_formatter("pesq")([{"pesq": 2.0}, {"pesq": None}, {"pesq": 3.0}], []) == "2.50 (1 unscored)"


def test_word_errors_are_pooled_over_the_words():
    before = [{"errors": 1, "words": 10}, {"errors": 9, "words": 30}]
    after = [{"errors": 2, "words": 10}, {"errors": 12, "words": 30}]
    assert tables.format_word_error_rate(after, before) == "35.0 (+10.0; +10.0 to +10.0)"


def test_a_table_replaces_only_what_is_between_its_markers(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("a\n<!-- x -->\nold\n<!-- /x -->\nb\n")
    page.publish("x", r"new \1", page=path)
    assert path.read_text() == "a\n<!-- x -->\n\nnew \\1\n\n<!-- /x -->\nb\n"
    with pytest.raises(ValueError, match="once each"):
        page.publish("y", "", page=path)
