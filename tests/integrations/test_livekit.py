import asyncio
import gc

import numpy as np
import pytest

import gainhmm

rtc = pytest.importorskip("livekit.rtc")

from gainhmm.integrations.livekit import GainHmmProcessor  # noqa: E402
from tests.integrations import calls  # noqa: E402


def create_frame(audio, rate, **keywords):
    return rtc.AudioFrame(audio.tobytes(), rate, audio.shape[1], len(audio), **keywords)


def get_samples(frame):
    return np.array(frame.data).reshape(-1, frame.num_channels)


class Caller:
    """A real track, and a real stream that receives it in 50 ms frames."""

    def __init__(self, processor, rate, channel_count=1, *, auto_close=True):
        self._rate = rate
        self._source = rtc.AudioSource(rate, channel_count, queue_size_ms=0)
        self._stream = rtc.AudioStream.from_track(
            track=rtc.LocalAudioTrack.create_audio_track("caller", self._source),
            sample_rate=rate,
            num_channels=channel_count,
            frame_size_ms=50,
            noise_cancellation=processor,
            auto_close_noise_cancellation=auto_close,
        )

    async def send_audio(self, audio):
        """Send a multiple of 50 ms, and return what the stream gives."""
        outputs = []
        for chunk in calls.split_into_chunks(audio, self._rate // 20):
            for packet in calls.split_into_chunks(chunk, self._rate // 100):
                await self._source.capture_frame(create_frame(packet, self._rate))
            outputs.append(get_samples((await asyncio.wait_for(anext(self._stream), 20)).frame))
        return np.concatenate(outputs)

    async def close(self):
        await self._stream.aclose()
        await self._source.aclose()


def run_stream(processor, audio, rate, switches=None, *, auto_close=True):
    """Send audio as one caller. `switches` maps a 50 ms frame's index to `enabled`."""

    async def run():
        caller, outputs = Caller(processor, rate, audio.shape[1], auto_close=auto_close), []
        for index, chunk in enumerate(calls.split_into_chunks(audio, rate // 20)):
            if index in (switches or {}):
                processor.enabled = switches[index]
            outputs.append(await caller.send_audio(chunk))
        await caller.close()
        return np.concatenate(outputs)

    return asyncio.run(run())


@pytest.mark.parametrize("auto_close", [True, False])
def test_each_stream_starts_from_the_initial_state(auto_close):
    processor = GainHmmProcessor()
    for rate, channel_count in [(24000, 1), (24000, 1), (48000, 2)]:
        audio = calls.make_white_noise(rate, 0.5, channel_count)
        expected = calls.create_reference_denoiser(rate, channel_count).process(audio)
        np.testing.assert_array_equal(run_stream(processor, audio, rate, auto_close=auto_close), expected)


def test_concurrent_streams_on_one_processor_are_isolated():
    processor, speech = GainHmmProcessor(), calls.read_speech(24000, 2)
    chunks = calls.split_into_chunks(speech, 1200)

    async def run():
        speaker, listener = Caller(processor, 24000), Caller(processor, 24000)
        speaker_outputs, listener_outputs = [], []
        for chunk in chunks[:30]:
            speaker_outputs.append(await speaker.send_audio(chunk))
            listener_outputs.append(await listener.send_audio(np.zeros_like(chunk)))
        await listener.close()
        # LiveKit makes this call when another track of a room is attached.
        processor._on_stream_info_updated(room_name="room", participant_identity="ben", publication_sid="ben")
        speaker_outputs.append(await speaker.send_audio(np.concatenate(chunks[30:])))
        await speaker.close()
        return np.concatenate(speaker_outputs), np.concatenate(listener_outputs)

    speaker_output, listener_output = asyncio.run(run())
    assert not listener_output.any()
    np.testing.assert_array_equal(speaker_output, calls.create_reference_denoiser(24000).process(speech))


def test_ended_streams_release_their_denoisers():
    def count_denoisers():
        gc.collect()
        return sum(type(instance) is gainhmm.Denoiser for instance in gc.get_objects())

    processor, initial_count = GainHmmProcessor(), count_denoisers()
    run_stream(processor, calls.make_white_noise(24000, 0.1), 24000, auto_close=False)
    assert count_denoisers() == initial_count


def test_noise_is_attenuated_and_speech_preserved():
    calls.assert_attenuates_noise_and_preserves_speech(lambda noisy: run_stream(GainHmmProcessor(), noisy, 16000))


def test_preset_with_seconds_of_delay_raises():
    with pytest.raises(gainhmm.GainHmmError, match=r"preset='best' delays audio by .* use preset='live'"):
        GainHmmProcessor(preset="best")


def test_output_frame_is_writable():
    frame = GainHmmProcessor()._process(create_frame(calls.make_white_noise(24000, 0.05), 24000))
    frame.data[0] = 1
    assert get_samples(frame)[0, 0] == 1


def test_speech_quality_improves_as_with_the_denoiser(data):
    calls.assert_denoises_speech(data, lambda noisy: run_stream(GainHmmProcessor(), noisy, 16000))


def test_switching_off_and_on_leaves_no_click_or_jump():
    audio = calls.make_tone(24000, 3)
    processor = GainHmmProcessor(preset="fast")
    calls.assert_smooth_bypass(audio, run_stream(processor, audio, 24000, {20: False, 40: True}), 24000)


def test_format_change_preserves_the_enabled_flag_and_options():
    processor = GainHmmProcessor(max_attenuation_db=3)
    for rate, channels, on in [(48000, 1, True), (24000, 1, True), (24000, 2, False), (8000, 1, False)]:
        if processor.denoising != on:
            processor.enabled = on
        audio, expected = (
            calls.make_white_noise(rate, 0.5, channels),
            calls.create_reference_denoiser(rate, channels, max_attenuation_db=3),
        )
        expected.enabled = on
        result = processor._process(create_frame(audio, rate))
        assert (result.sample_rate, result.num_channels) == (rate, channels)
        np.testing.assert_array_equal(get_samples(result), expected.process(audio))


@pytest.mark.parametrize(("second", "expect_reset"), [("ana", False), ("ben", True), (None, True)])
def test_state_is_reset_when_the_participant_changes(second, expect_reset):
    processor, expected, audio = (
        GainHmmProcessor(),
        calls.create_reference_denoiser(24000),
        calls.make_white_noise(24000, 0.5),
    )
    for caller in ("ana", second):
        if caller:
            processor._on_stream_info_updated(room_name="room", participant_identity=caller, publication_sid=caller)
        else:
            processor._on_stream_info_cleared()
        if expect_reset:
            expected.reset()
        np.testing.assert_array_equal(
            get_samples(processor._process(create_frame(audio, 24000))), expected.process(audio)
        )


def test_invalid_frames_pass_through_with_one_warning(caplog):
    processor, audio = GainHmmProcessor(), calls.make_white_noise(24000)
    first = processor._process(create_frame(audio[:12000], 24000))
    for bad in (create_frame(audio, 4000), rtc.AudioFrame(b"", 24000, 0, 0)):
        assert processor._process(bad) is bad
    assert processor._process(create_frame(audio[:0], 24000)).samples_per_channel == 0
    last = processor._process(create_frame(audio[12000:], 24000))
    np.testing.assert_array_equal(
        np.concatenate([get_samples(first), get_samples(last)]), calls.create_reference_denoiser(24000).process(audio)
    )
    assert caplog.text.count("cannot be denoised") == 1


def test_a_frame_keeps_its_user_data_and_its_trailing_bytes_are_not_audio():
    audio = calls.make_white_noise(24000, 0.1)
    frame = rtc.AudioFrame(bytearray(audio.tobytes() + b"spare!"), 24000, 1, len(audio), userdata={"turn": 3})
    result = GainHmmProcessor()._process(frame)
    assert result.userdata == {"turn": 3}
    np.testing.assert_array_equal(get_samples(result), calls.create_reference_denoiser(24000).process(audio))
    np.testing.assert_array_equal(get_samples(frame)[: len(audio)], audio)


def test_latest_statistics_and_failed_frames_are_exposed():
    processor, reference, speech = (
        GainHmmProcessor(),
        calls.create_reference_denoiser(16000),
        calls.read_speech(16000, 1.5),
    )
    assert processor.tracks is None
    reference.process(speech)
    processor._process(create_frame(speech, 16000))
    assert processor.tracks.speech_probability == reference.tracks.speech_probability
    processor._process(create_frame(speech, 4000))
    assert processor.failed_frame_count == 1
