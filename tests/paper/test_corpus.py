from pathlib import Path

import numpy as np
import pytest
from scipy.signal import correlate

from gainhmm import GainHmmError
from gainhmm.paper.noises import find_noises, loop_noise, make_noises
from gainhmm.paper.utterances import load_utterances, select_utterances
from tests.paper.corpus import RATE, make_noise, make_sentence, measure_level_db, write_audio

SPEECH = np.tile(make_sentence(0), 10)


def test_timit_layout_selects_a_male_and_a_female_speaker_per_dialect(tmp_path):
    for dialect in range(1, 9):
        for speaker in ("FAAA0", "MAAA0", *(("FELC0", "MDAB0") if dialect == 1 else ())):
            for name in ("SA1", "SI10", "SX20"):
                write_audio(
                    tmp_path / f"DR{dialect}" / speaker / f"{name}.WAV",
                    make_sentence(0).repeat(2),
                    16000,
                    format="NIST",
                )
    selected = select_utterances(tmp_path)
    others = [(f"DR{dialect}", speaker) for dialect in range(2, 9) for speaker in ("MAAA0", "FAAA0")]
    assert [path.parts[-3:-1] for path in selected] == [("DR1", "MDAB0"), ("DR1", "FELC0"), *others]
    assert {path.name for path in selected} == {"SI10.WAV"}
    assert selected[0].read_bytes().startswith(b"NIST_1A")
    assert np.corrcoef(load_utterances(selected).samples, np.tile(make_sentence(0), 16))[0, 1] > 0.9


def test_metadata_selects_eight_male_and_eight_female_speakers(tmp_path):
    names = {f"{speaker}-{take}.flac": "male" if speaker < 22 else "F" for speaker in range(10, 32) for take in (1, 2)}
    for name in names:
        (tmp_path / name).touch()
    lines = ["File\tSex\ttext", *(f'{name}\t{sex}\t"SO HE SAID' for name, sex in names.items()), ""]
    (tmp_path / "transcripts.tsv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    expected = [f"{speaker}-1.flac" for man in range(10, 18) for speaker in (man, man + 12)]
    assert [path.name for path in select_utterances(tmp_path)] == expected


@pytest.mark.parametrize("text", ["", "file\tgender\n00.wav\tM\n", "file,sex\n00.wav,M\n"])
def test_unknown_metadata_header_raises(tmp_path, text):
    for index in range(16):
        (tmp_path / f"{index:02}.wav").touch()
    (tmp_path / "transcripts.tsv").write_text(text)
    with pytest.raises(GainHmmError, match=r"transcripts\.tsv must have the tab-separated columns file and sex"):
        select_utterances(tmp_path)


def test_directory_without_metadata_is_sampled_uniformly(tmp_path):
    for index in range(48):
        (tmp_path / f"{index:02}.wav").touch()
    assert [int(path.stem) for path in select_utterances(tmp_path)] == list(range(0, 48, 3))


def test_utterances_are_normalized_and_the_first_is_not_scored(tmp_path):
    paths = [
        write_audio(tmp_path / f"{n}.wav", make_sentence(n, 2 + n) * 0.2**n + 0.1, subtype="FLOAT") for n in range(3)
    ]
    speech = load_utterances(paths)
    assert [measure_level_db(speech.samples[span]) for span in speech.slices] == pytest.approx([-26] * 3)
    assert [speech.samples[span].mean() for span in speech.slices] == pytest.approx([0] * 3)
    assert speech.scored_slices == [slice(8000, 18400), slice(18400, 31200)]


@pytest.mark.parametrize(
    ("samples", "message"), [(np.zeros(RATE), "is silent"), (make_noise(0.5), "must be 1 to 60 s")]
)
def test_invalid_utterance_raises_with_its_path(tmp_path, samples, message):
    with pytest.raises(GainHmmError, match=f"bad.wav.*{message}"):
        load_utterances([write_audio(tmp_path / "bad.wav", samples)])


def test_noises_are_found_by_name_unless_overridden(tmp_path):
    for name in ("babble-a.flac", "babble-b.flac", "Highway.mp3", "white-water.wav", "volvo.wav"):
        (tmp_path / name).touch()
    found = {kind: [path.name for path in paths] for kind, paths in find_noises(tmp_path, {}).items()}
    assert found == {"white": [], "traffic": ["Highway.mp3"], "babble": ["babble-a.flac", "babble-b.flac"]}
    assert find_noises(tmp_path, {"traffic": (Path("road.wav"),)})["traffic"] == [Path("road.wav")]


def test_noises_are_mixed_at_10_db_and_disjoint_from_their_training_segments(tmp_path):
    files = [write_audio(tmp_path / f"{seed}.wav", make_noise(6, seed=seed)) for seed in (1, 2, 3)]
    noises = make_noises({"white": [], "traffic": files[:1], "babble": files[1:]}, SPEECH)
    assert list(noises) == ["white", "traffic", "babble", "white-2"]
    for each in noises.values():
        assert len(each.added) == len(SPEECH)
        assert measure_level_db(SPEECH) - measure_level_db(each.added) == pytest.approx(10)
        overlap_s = correlate(each.added / each.added.std(), each.training / each.training.std()).max() / RATE
        assert overlap_s < 0.3  # independent noise gives about 0.2
    ratio = noises["white-2"].added / noises["white"].added
    assert (ratio / ratio[0])[:: RATE // 2][:5] == pytest.approx([1, 1.6, 1, 0.4, 1])


def test_looped_noise_is_continuous_and_has_constant_power():
    ramp = loop_noise(np.linspace(0, 1, RATE), 5 * RATE)
    assert len(ramp) == 5 * RATE
    assert np.abs(np.diff(ramp)).max() < 0.002
    assert measure_level_db(loop_noise(make_noise(1), 2 * RATE)[6500:7500]) == pytest.approx(
        measure_level_db(make_noise(1)), abs=0.7
    )
