import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("pipecat")

from pipecat.frames.frames import (
    EndFrame,
    FilterEnableFrame,
    FilterUpdateSettingsFrame,
    InputAudioRawFrame,
    UserAudioRawFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameDirection
from pipecat.tests.utils import QueuedFrameProcessor
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from gainhmm import GainHmmError
from gainhmm.integrations.pipecat import GainHmmFilter, GainHmmFrameProcessor
from tests.integrations import calls

for_each_adapter = pytest.mark.parametrize("adapter_type", [GainHmmFilter, GainHmmFrameProcessor])


class Caller(BaseInputTransport):
    """An input transport with no device behind it."""

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


@asynccontextmanager
async def start_call(adapter, rate, channel_count=1):
    """Run a real pipeline, and yield a function that sends an item and returns the audio that comes out for it.

    An item is an array, bytes, an audio frame or a control frame.
    """
    is_filter = isinstance(adapter, GainHmmFilter)
    params = TransportParams(
        audio_in_enabled=True,
        audio_in_sample_rate=rate,
        audio_in_channels=channel_count,
        audio_in_filter=adapter if is_filter else None,
    )
    transport, received, started = Caller(params), asyncio.Queue(), asyncio.Event()
    sink = QueuedFrameProcessor(queue=received, queue_direction=FrameDirection.DOWNSTREAM)
    pipeline = Pipeline([transport, sink] if is_filter else [transport, adapter, sink])
    worker = PipelineWorker(pipeline, cancel_on_idle_timeout=False, enable_rtvi=False)
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())

    async def receive_frame(frame_type):
        while not isinstance(frame := await received.get(), frame_type):
            pass
        return frame

    async def send_item(item):
        if isinstance(item, bytes | np.ndarray):
            item = InputAudioRawFrame(bytes(item), rate, channel_count)
        if isinstance(item, InputAudioRawFrame):
            await transport.push_audio_frame(item)
            return (await receive_frame(InputAudioRawFrame)).audio
        await transport.process_frame(item, FrameDirection.DOWNSTREAM)
        if not is_filter:
            await receive_frame(type(item))
        return None

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        tasks.create_task(runner.run())
        await started.wait()
        yield send_item
        await worker.queue_frame(EndFrame())


def run_call(adapter, script, rate, channels=1):
    """Send each item of `script`, and return the audio of each output frame."""

    async def run():
        async with start_call(adapter, rate, channels) as send_item:
            return [audio for item in script if (audio := await send_item(item)) is not None]

    return asyncio.run(run())


def create_user_frame(audio, user_id, source=None):
    frame = UserAudioRawFrame(audio=audio.tobytes(), sample_rate=16000, num_channels=1, user_id=user_id)
    frame.transport_source = source
    return frame


def get_samples(outputs, channels=1):
    return np.frombuffer(b"".join(outputs), np.int16).reshape(-1, channels)


def test_each_call_starts_from_the_initial_state_at_its_own_rate():
    audio_filter = GainHmmFilter()
    for rate in (16000, 16000, 8000, 48000):
        audio = calls.make_white_noise(rate, 0.5)
        outputs = run_call(audio_filter, calls.split_into_chunks(audio, rate // 50), rate)
        np.testing.assert_array_equal(get_samples(outputs), calls.create_reference_denoiser(rate).process(audio))


def test_stereo_and_options_reach_the_denoiser():
    audio, options = calls.make_white_noise(16000, channel_count=2), {"preset": "fast", "max_attenuation_db": 3}
    outputs = run_call(GainHmmFilter(channels=2, **options), calls.split_into_chunks(audio, 320), 16000, channels=2)
    np.testing.assert_array_equal(
        get_samples(outputs, 2), calls.create_reference_denoiser(16000, 2, **options).process(audio)
    )


@for_each_adapter
def test_stereo_is_detected_without_the_channels_option(adapter_type):
    audio = np.pad(calls.read_speech(16000, 1), ((0, 0), (0, 1)))
    outputs = run_call(adapter_type(), calls.split_into_chunks(audio, 320), 16000, channels=2)
    np.testing.assert_array_equal(get_samples(outputs, 2), calls.create_reference_denoiser(16000, 2).process(audio))


@for_each_adapter
@pytest.mark.parametrize("silent_stream_id", [("ben", "microphone"), ("ana", "screenAudio")])
def test_participants_in_one_room_are_isolated(adapter_type, silent_stream_id):
    speech, script = calls.read_speech(16000, 1.5), []
    for chunk in calls.split_into_chunks(speech, 320):
        script += create_user_frame(chunk, "ana", "microphone"), create_user_frame(0 * chunk, *silent_stream_id)
    outputs = run_call(adapter_type(), script, 16000)
    assert not get_samples(outputs[1::2]).any()
    np.testing.assert_array_equal(get_samples(outputs[::2]), calls.create_reference_denoiser(16000).process(speech))


def test_concurrent_calls_on_one_filter_are_isolated():
    audio_filter, speech = GainHmmFilter(), calls.read_speech(16000, 2)
    chunks = calls.split_into_chunks(speech, 320)

    async def run():
        speaker_outputs, listener_outputs = [], []
        async with start_call(audio_filter, 16000) as send_speaker_item:
            speaker_outputs += [await send_speaker_item(chunk) for chunk in chunks[:25]]
            async with start_call(audio_filter, 16000) as send_listener_item:
                await send_listener_item(FilterEnableFrame(False))
                for chunk in chunks[25:75]:
                    speaker_outputs.append(await send_speaker_item(chunk))
                    listener_outputs.append(await send_listener_item(0 * chunk))
            speaker_outputs += [await send_speaker_item(chunk) for chunk in chunks[75:]]
        return get_samples(speaker_outputs), get_samples(listener_outputs)

    speaker_output, listener_output = asyncio.run(run())
    assert not listener_output.any()
    np.testing.assert_array_equal(speaker_output, calls.create_reference_denoiser(16000).process(speech))


def test_second_start_outside_a_transport_raises_and_preserves_the_first():
    audio_filter, audio = GainHmmFilter(), calls.make_white_noise(16000)

    async def run():
        await audio_filter.start(16000)
        first_output = await audio_filter.filter(audio[:8000].tobytes())
        with pytest.raises(GainHmmError, match="already started"):
            await audio_filter.start(16000)
        return get_samples([first_output, await audio_filter.filter(audio[8000:].tobytes())])

    np.testing.assert_array_equal(asyncio.run(run()), calls.create_reference_denoiser(16000).process(audio))


def test_enabled_flag_carries_over_to_the_next_call():
    audio_filter = GainHmmFilter()
    run_call(audio_filter, [FilterEnableFrame(False)], 16000)
    assert not audio_filter.denoising
    audio = calls.make_white_noise(16000, 0.5)
    delay = calls.create_reference_denoiser(16000).latency
    np.testing.assert_array_equal(get_samples(run_call(audio_filter, [audio], 16000))[2 * delay :], audio[delay:-delay])


def test_least_recently_used_participant_is_evicted(monkeypatch):
    monkeypatch.setattr("gainhmm.integrations._adapter.MAX_STREAM_COUNT", 2)
    audio = calls.make_white_noise(16000, 0.1)
    script = [create_user_frame(audio, user_id) for user_id in ("ana", "ben", "ana", "cleo", "ana", "ben")]
    outputs = run_call(GainHmmFrameProcessor(), script, 16000)
    expected = calls.create_reference_denoiser(16000).process(np.tile(audio, (3, 1)))
    np.testing.assert_array_equal(get_samples(outputs[::2]), expected)
    assert outputs[5] == outputs[1]


@for_each_adapter
def test_noise_is_attenuated_and_speech_preserved(adapter_type):
    calls.assert_attenuates_noise_and_preserves_speech(
        lambda noisy: get_samples(run_call(adapter_type(), calls.split_into_chunks(noisy, 320), 16000))
    )


def test_speech_quality_improves_as_with_the_denoiser(data):
    calls.assert_denoises_speech(
        data, lambda noisy: get_samples(run_call(GainHmmFilter(), calls.split_into_chunks(noisy, 320), 16000))
    )


@for_each_adapter
def test_switching_off_and_on_leaves_no_click_or_jump(adapter_type):
    audio = calls.make_tone(16000, 3)
    frames = calls.split_into_chunks(audio, 320)
    script = [*frames[:50], FilterEnableFrame(False), *frames[50:100], FilterEnableFrame(True), *frames[100:]]
    calls.assert_smooth_bypass(audio, get_samples(run_call(adapter_type(preset="fast"), script, 16000)), 16000)


def test_invalid_frames_pass_through_with_one_warning(caplog):
    audio = calls.make_white_noise(16000)
    script = [audio[:8000], b"odd", FilterUpdateSettingsFrame({"other": 1}), b"?", audio[8000:]]
    first, *bad, last = run_call(GainHmmFilter(), script, 16000)
    assert bad == [b"odd", b"?"]
    np.testing.assert_array_equal(get_samples([first, last]), calls.create_reference_denoiser(16000).process(audio))
    assert caplog.text.count("cannot be denoised") == 1


def test_start_raises_on_a_rate_out_of_range():
    with pytest.raises(GainHmmError, match="4000"):
        asyncio.run(GainHmmFilter().start(4000))


def test_a_rate_out_of_range_does_not_end_the_call():
    audio = calls.make_white_noise(4000)
    assert run_call(GainHmmFilter(), [audio], 4000) == [audio.tobytes()]


@pytest.mark.parametrize(
    "options", [{"preset": "loud"}, {"preset": "best"}, {"channels": 0}, {"max_attenuation_db": -1}]
)
def test_bad_options_fail_before_any_call(options):
    with pytest.raises(GainHmmError):
        GainHmmFilter(**options)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.binary(max_size=1500), max_size=8))
def test_output_length_equals_input_length_for_any_bytes(chunks):
    async def lengths():
        audio_filter = GainHmmFilter()
        await audio_filter.start(8000)
        return [len(await audio_filter.filter(chunk)) for chunk in chunks]

    assert asyncio.run(lengths()) == [len(chunk) for chunk in chunks]


@for_each_adapter
def test_statistics_are_kept_for_each_participant_and_failed_frames_are_counted(adapter_type):
    adapter, reference = adapter_type(), calls.create_reference_denoiser(16000)
    speech, noise = calls.read_speech(16000, 1.5), calls.make_white_noise(16000)
    reference.process(speech)

    async def run_call():
        async with start_call(adapter, 16000) as send_item:
            assert adapter.tracks is None
            for user_id, audio in (("speaker", speech), ("fan", noise)):
                await send_item(
                    UserAudioRawFrame(user_id=user_id, audio=audio.tobytes(), sample_rate=16000, num_channels=1)
                )
            assert adapter.get_participant_tracks("speaker").speech_level == reference.tracks.speech_level
            assert adapter.tracks.noise_level == pytest.approx(calls.measure_level_db(noise / 32768), abs=3)
            assert adapter.get_participant_tracks("absent") is None
            await send_item(bytes(3))

    asyncio.run(run_call())
    assert adapter.failed_frame_count == 1
