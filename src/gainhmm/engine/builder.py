"""From a sample rate, a preset and models to the packed tables and the initial state that the kernels take."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, TypeVar

from gainhmm.engine import filtering
from gainhmm.engine.analysis import AnalysisConfig, AnalysisTables, create_analysis_state
from gainhmm.engine.backward_pass import BACKWARD_DELAY_FRAMES, create_backward_state
from gainhmm.engine.filters.bin_features import BinFeatureTuning
from gainhmm.engine.filters.frame_features import BASE_FEATURE_COUNT, FRAME_FEATURE_COUNT
from gainhmm.engine.filters.lstm import create_lstm_state, create_lstm_tables
from gainhmm.engine.filters.network.inference import get_state_size, get_workspace_size
from gainhmm.engine.filters.network.records import PeakFollower, create_empty_record, create_record_tables
from gainhmm.engine.filters.network.weights import TAP_COUNT, create_network_weights
from gainhmm.engine.filters.regression import MaskTuning, create_mask_tables
from gainhmm.engine.filters.speaker_level import SpeakerTuning
from gainhmm.engine.filters.speech_gate import GateTuning, create_gate_state
from gainhmm.engine.filters.statistics import create_statistics_state
from gainhmm.engine.filters.weights import create_filter_weights
from gainhmm.engine.hmm.adaptation import AdaptationTuning
from gainhmm.engine.hmm.confidence import ConfidenceTuning
from gainhmm.engine.hmm.estimator import EstimatorTuning, SignalLevels
from gainhmm.engine.hmm.preselection import PreselectionTuning
from gainhmm.engine.hmm.tables import HmmTables, SpeechTable
from gainhmm.engine.masking import MaskingTables
from gainhmm.engine.music.detector import (
    DELAY_RANGE_HOPS,
    MusicTables,
    MusicTuning,
    create_music_state,
    create_music_tables,
)
from gainhmm.engine.noise.spp_tracker import TrackerTuning
from gainhmm.engine.packed import Engine
from gainhmm.engine.projection import PriorTuning, create_noise_table, create_speech_table
from gainhmm.engine.runtime.memory import LANES, UInt8Array, allocate_zeros, pack_struct
from gainhmm.engine.stft.filterbank import BandwidthTuning, create_filterbank
from gainhmm.engine.stft.framing import HOPS_PER_FRAME, create_framing, create_input_buffer, create_spectrum
from gainhmm.engine.stft.grid import Bands, get_bin_frequencies, make_bands
from gainhmm.engine.stft.pitch import PitchTuning, create_pitch_tables
from gainhmm.engine.stft.synthesis import create_synthesis_state
from gainhmm.engine.stream import ChannelState, EngineTables
from gainhmm.engine.tones.canceller import (
    CancellerTables,
    create_canceller_state,
    create_canceller_tables,
)
from gainhmm.engine.windows import LOOK_BACK, get_delay_frame_count
from gainhmm.errors import GainHmmError
from gainhmm.models import NoiseModel, SpeechModel
from gainhmm.models.archive import read_archive
from gainhmm.models.bundled import get_weights_path
from gainhmm.presets import RuntimeSettings
from gainhmm.samples import MAX_SAMPLE

_MAX_COMPOSITE_VECTORS = 4096  # fifty times the paper's count, which runs at about real time
_TUNING_TYPES: tuple[Any, ...] = (
    BandwidthTuning,
    PitchTuning,
    TrackerTuning,
    PriorTuning,
    ConfidenceTuning,
    PreselectionTuning,
    EstimatorTuning,
    AdaptationTuning,
    BinFeatureTuning,
    SpeakerTuning,
    MaskTuning,
    GateTuning,
    MusicTuning,
)
# The default of every tuned constant, by name. `EngineVariant.tuning` overrides them.
DEFAULT_TUNING: dict[str, float] = {name: value for cls in _TUNING_TYPES for name, value in asdict(cls()).items()}

_Tuning = TypeVar("_Tuning")


@dataclass(frozen=True)
class _FilterWeights:
    kind: int  # see `filtering.FilterTables`
    packed: UInt8Array
    network_state_size: int = 0
    workspace_size: int = 0


def get_tuning(settings: RuntimeSettings) -> dict[str, float]:
    """Return the value of every tuned constant under `settings`, by name."""
    overrides = dict(settings.engine.tuning)
    if unknown_names := sorted(overrides.keys() - DEFAULT_TUNING.keys()):
        raise GainHmmError(f"The engine has no tuned constants named {unknown_names}.")
    return DEFAULT_TUNING | overrides


@lru_cache(32)
def build_engine(
    rate: int,
    settings: RuntimeSettings,
    speech: SpeechModel,
    noise: NoiseModel | None,
    suppress_background_speech: bool = False,
    preserve_music: bool = False,
    pending_block_count: int = 0,
) -> Engine:
    """Build the engine for `rate` Hz. Results are cached by the models' identity.

    Args:
        settings: Usually a `Preset`.
        pending_block_count: See `windows.get_delay_frame_count`. Ignored unless the network is bidirectional.
    """
    analysis = _create_analysis_tables(rate, settings, speech, noise, suppress_background_speech)
    frequencies = get_bin_frequencies(rate)
    weights, framing = _load_weights(settings.engine.weights), analysis.framing
    if weights.kind == filtering.BIDIRECTIONAL_NETWORK:
        delay_frame_count = get_delay_frame_count(pending_block_count)
        record_count = LOOK_BACK + delay_frame_count + HOPS_PER_FRAME
    else:
        delay_frame_count = BACKWARD_DELAY_FRAMES * (settings.engine.look_ahead and weights.kind == filtering.MASK)
        pending_block_count = 0
        record_count = TAP_COUNT * (weights.kind == filtering.CAUSAL_NETWORK)
    masking = MaskingTables(
        is_enabled=settings.engine.weights is not None,
        feature_count=FRAME_FEATURE_COUNT if noise else BASE_FEATURE_COUNT,
        mask=create_mask_tables(frequencies, _resolve_tuning(MaskTuning, settings)),
        lstm=create_lstm_tables(rate),
    )
    filter_tables = filtering.FilterTables(
        kind=weights.kind,
        delay_frame_count=delay_frame_count,
        workspace_size=weights.workspace_size,
        masking=masking,
        gate_tuning=_resolve_tuning(GateTuning, settings),
        records=create_record_tables(framing, rate, record_count),
    )
    canceller = create_canceller_tables(
        rate, is_enabled=settings.engine.cancel_tones and weights.kind == filtering.MASK
    )
    has_detector = preserve_music and canceller.delay_hop_count + delay_frame_count + 1 in DELAY_RANGE_HOPS
    music_arrays = _read_weights(settings.engine.music_weights if has_detector else None)
    music = create_music_tables(music_arrays, framing.hop_length / rate, _resolve_tuning(MusicTuning, settings))
    state = _create_channel_state(analysis, music, canceller, delay_frame_count, weights, settings, speech)
    initial_state = pack_struct(state)
    return Engine(
        tables=pack_struct(EngineTables(MAX_SAMPLE, len(initial_state), music, canceller, analysis, filter_tables)),
        weights=weights.packed,
        initial_state=initial_state,
        empty_record=create_empty_record(framing),
        record_count=record_count,
        rate=rate,
        bin_count=len(frequencies),
        hop_length=framing.hop_length,
        delay_frame_count=canceller.delay_hop_count + delay_frame_count * (weights.kind != filtering.MASK),
        latency=state.input_buffer.hop_count * framing.hop_length,
        has_windows=weights.kind == filtering.BIDIRECTIONAL_NETWORK,
        pending_block_count=pending_block_count,
        network_state_size=weights.network_state_size,
        workspace_size=weights.workspace_size,
    )


def _resolve_tuning(tuning_type: type[_Tuning], settings: RuntimeSettings) -> _Tuning:
    values = get_tuning(settings)
    return tuning_type(**{name: values[name] for name in vars(tuning_type())})


@lru_cache(8)
def _read_weights(name: str | None) -> Mapping[str, Any]:
    return read_archive(get_weights_path(name)) if name else {}


@lru_cache(8)
def _load_weights(name: str | None) -> _FilterWeights:
    arrays = _read_weights(name)
    if "positions" not in arrays:
        return _FilterWeights(filtering.MASK, pack_struct(create_filter_weights(arrays)))
    try:
        network = create_network_weights(arrays)
    except (KeyError, ValueError) as error:
        raise GainHmmError(f"{name} does not contain the weights of a dual-path network: {error}.") from error
    kind = filtering.CAUSAL_NETWORK if network.direction_count == 1 else filtering.BIDIRECTIONAL_NETWORK
    return _FilterWeights(kind, pack_struct(network), get_state_size(network), get_workspace_size(network))


def _get_bands(rate: int, settings: RuntimeSettings, speech: SpeechModel) -> Bands:
    frequencies = get_bin_frequencies(rate)
    band_per_bin = not settings.online_noise_estimation
    return make_bands(frequencies[1], len(frequencies), speech.bandwidth, band_per_bin=band_per_bin)


@lru_cache(32)
def _get_speech_table(rate: int, settings: RuntimeSettings, speech: SpeechModel) -> SpeechTable:
    """Cached separately, so that streams with different noise models do not repeat the projection."""
    bands, tuning = _get_bands(rate, settings, speech), _resolve_tuning(PriorTuning, settings)
    return create_speech_table(get_bin_frequencies(rate), bands, settings, tuning, speech)


def _create_analysis_tables(
    rate: int,
    settings: RuntimeSettings,
    speech: SpeechModel,
    noise: NoiseModel | None,
    suppress_background_speech: bool,
) -> AnalysisTables:
    is_online, frequencies = settings.online_noise_estimation, get_bin_frequencies(rate)
    bands, framing = _get_bands(rate, settings, speech), create_framing(rate, hann=not is_online, remove_dc=is_online)
    filterbank = create_filterbank(bands, framing.hop_length / rate, settings.likelihood_scale)
    speech_table = _get_speech_table(rate, settings, speech)
    noise_table = create_noise_table(frequencies, bands, settings, _resolve_tuning(PriorTuning, settings), noise)
    if speech_table.vector_count * noise_table.candidate_count > _MAX_COMPOSITE_VECTORS:
        raise GainHmmError(
            f"With noise_source={settings.noise_source!r}, every pair of a speech and a noise component is evaluated, "
            f"and the limit is about {_MAX_COMPOSITE_VECTORS * (LANES - 1):,} pairs. "
            "Use smaller models, or another preset."
        )
    config = AnalysisConfig(
        iteration_count=settings.engine.iterations,
        speech_forgetting_factor=settings.speech_memory,
        is_speech_level_known=settings.speech_level_db is not None,
        use_speech_hmm=settings.engine.speech_hmm,
        adapt_continuously=settings.adaptation == "continuous",
        adapt_in_pauses=settings.adaptation == "in pauses",
        has_noise_level_floor=settings.noise_level_floor,
        online_noise_estimation=is_online,
        use_minimum_statistics=settings.noise_source == "minimum statistics",
        suppress_background_speech=suppress_background_speech,
    )
    return AnalysisTables(
        config=config,
        framing=framing,
        filterbank=filterbank,
        pitch=create_pitch_tables(frequencies, _resolve_tuning(PitchTuning, settings)),
        hmm=HmmTables(filterbank.band_count, filterbank.padded_band_count, speech_table, noise_table),
        bandwidth_tuning=_resolve_tuning(BandwidthTuning, settings),
        tracker_tuning=_resolve_tuning(TrackerTuning, settings),
        confidence_tuning=_resolve_tuning(ConfidenceTuning, settings),
        preselection_tuning=_resolve_tuning(PreselectionTuning, settings),
        estimator_tuning=_resolve_tuning(EstimatorTuning, settings),
        adaptation_tuning=_resolve_tuning(AdaptationTuning, settings),
        bin_feature_tuning=_resolve_tuning(BinFeatureTuning, settings),
        speaker_tuning=_resolve_tuning(SpeakerTuning, settings),
    )


def _create_channel_state(
    tables: AnalysisTables,
    music: MusicTables,
    canceller: CancellerTables,
    delay_frame_count: int,
    weights: _FilterWeights,
    settings: RuntimeSettings,
    speech: SpeechModel,
) -> ChannelState:
    framing, speech_bias = tables.framing, (settings.speech_level_db or 0) * math.log(10) / 10
    statistics, network_states = allocate_zeros(filtering.STATISTIC_COUNT), allocate_zeros(weights.network_state_size)
    analysis = create_analysis_state(tables, speech.stationary_distribution, speech_bias)
    backward = create_backward_state(
        tables, analysis, is_enabled=delay_frame_count > 0 and weights.kind == filtering.MASK
    )
    return ChannelState(
        frame_count=0,
        buffered_sample_count=0,
        input_buffer=create_input_buffer(framing, canceller.delay_hop_count + delay_frame_count + HOPS_PER_FRAME),
        spectrum=create_spectrum(framing),
        music=create_music_state(music),
        canceller=create_canceller_state(canceller, framing, delay_frame_count + HOPS_PER_FRAME),
        analysis=analysis,
        filter=filtering.FilterState(
            statistics,
            create_lstm_state(),
            create_statistics_state(),
            backward,
            create_gate_state(is_enabled=delay_frame_count > 0),
            PeakFollower(),
            SignalLevels(),
            network_states,
        ),
        synthesis=create_synthesis_state(framing),
    )
