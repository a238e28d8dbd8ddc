import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from gainhmm import PRESETS, GainHmmError
from gainhmm.cli import main
from gainhmm.paper import run_table
from gainhmm.paper.experiment import MEASURES, prepare_experiment
from gainhmm.paper.plot import track_noise_levels
from gainhmm.paper.published import COLUMNS, TABLE_1
from gainhmm.paper.results import summarize_claims
from tests.paper.corpus import make_noise, write_audio, write_corpus


@pytest.fixture
def root(tmp_path, monkeypatch):
    write_corpus(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_paper_command(*arguments):
    return CliRunner().invoke(main, ["paper", *arguments], catch_exceptions=False)


def parse_markdown_table(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def test_command_prints_the_scores_that_it_writes(root):
    result = run_paper_command("table", "training", "test", "noise")
    assert result.exit_code == 0
    with (root / "paper-results" / "table-1.csv").open(newline="") as file:
        rows = {(row["measure"], row["noise"], row["method"]): row for row in csv.DictReader(file)}
    assert len(rows) == 12 * 7
    for kind in ("white", "traffic", "babble"):
        assert float(rows["SNR", kind, "Noisy"]["measured"]) == pytest.approx(10, abs=0.1)
    for method in ("Sys.", "Ref. A", "Ref. B", "Ref. C", "Scaled", "fast"):
        assert float(rows["SNR", "white", method]["measured"]) > 12
    assert (rows["PESQ", "babble", "Ref. C"]["paper"], rows["PESQ", "babble", "fast"]["paper"]) == ("2.43", "")
    header, _, *printed_rows = parse_markdown_table(result.stdout.split("\n\n")[1])
    printed = {(*row[:2], method): cell for row in printed_rows for method, cell in zip(header, row, strict=True)}
    for key, row in rows.items():
        measured, _, published = printed[key].partition(" ")
        assert float(measured) == pytest.approx(float(row["measured"]), abs=0.0051)
        assert published == (row["paper"] and f"({float(row['paper']):.2f})")
    with (root / "paper-results" / "utterances.csv").open(newline="") as file:
        scores = {key: {} for key in rows}
        for row in csv.DictReader(file):
            scores[row["measure"], row["noise"], row["method"]][row["file"]] = float(row["score"])
    for key, by_file in scores.items():
        assert list(by_file) == [f"test/{index:02}.wav" for index in range(1, 16)]
        assert np.mean([*by_file.values()]) == pytest.approx(float(rows[key]["measured"]), abs=2e-4)
    for measure, kind, _, _, lead, _ in parse_markdown_table(result.stdout.split("\n\n")[3])[2:]:
        system, *references = ([*scores[measure, kind, name].values()] for name in COLUMNS[1:])
        low, high = stats.ttest_rel(system, max(references, key=np.mean)).confidence_interval()
        assert [*map(float, lead.split("±"))] == pytest.approx([(low + high) / 2, (high - low) / 2], abs=0.0053)
    assert (root / "paper-results" / "noise-gain.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in run_paper_command("table", "training", "test", "noise").stderr


@pytest.fixture
def small_experiment(monkeypatch):
    """Use small models and no PESQ, which take most of a table's time."""
    sizes = {"speech_states": 2, "speech_mixtures": 2, "noise_states": 1, "noise_mixtures": 1}
    monkeypatch.setitem(PRESETS, "paper", replace(PRESETS["paper"], **sizes))
    monkeypatch.setitem(MEASURES, "PESQ", MEASURES["SNR"])


def test_users_methods_are_added_columns(root, small_experiment):
    def halve_in_place(noisy, rate, noise_sample):
        noise_sample[:] = 0  # must not affect the other columns
        return np.multiply(noisy, 0.5, out=noisy)

    methods = {
        "=<b>|half": halve_in_place,
        "same": PRESETS["paper"],
        "small": replace(PRESETS["paper"], speech_states=1),
    }
    results = run_table("training", "test", "noise", methods=methods, snr_db=0)
    means = results.means["SNR", "white"]
    assert list(means)[-4:] == ["fast", *methods]
    assert means["Noisy"] == pytest.approx(0, abs=0.1)
    assert means["=<b>|half"] == pytest.approx(10 * np.log10(2), abs=0.1)
    assert results.compute_lead(("SNR", "white"), "same", "Sys.") == (0, 0)
    assert means["small"] != means["Sys."]
    assert r"| =\<b\>\|half " in results.format_markdown()
    assert ",'=<b>|half," in results.format_utterance_csv()


def test_snr_option_sets_the_input_and_omits_the_published_scores(root, small_experiment):
    result = run_paper_command("table", "training", "test", "noise", "--snr", "5", "--seed", "1")
    assert "at 5 dB" in result.stdout
    assert "aper's" not in result.stdout
    noisy_snr = float(parse_markdown_table(result.stdout.split("\n\n")[1])[2][2])
    experiment = prepare_experiment(root / "training", root / "test", root / "noise", {}, snr_db=5, seed=1)
    assert noisy_snr == pytest.approx(5, abs=0.1)
    expected = experiment.score_utterances(experiment.mix_noise("white"), "SNR")[0]
    assert f"SNR,white,Noisy,test/01.wav,{round(expected, 4)}" in (root / "paper-results/utterances.csv").read_text()


def test_seed_determines_the_white_noise_and_both_models(root):
    def get_arrays(seed):
        experiment = prepare_experiment(root / "training", root / "test", root / "noise", {}, seed=seed)
        preset = replace(PRESETS["paper"], speech_states=3, speech_mixtures=2)
        models = experiment.get_speech_model(preset), experiment.train_noise_model("babble", preset)
        return experiment.noises["white"].added, *(model.spectra for model in models)

    for first, repeated, other in zip(*map(get_arrays, (1, 1, 2)), strict=True):
        assert np.array_equal(first, repeated)
        assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snr_db": float("nan")}, "snr_db"),
        ({"seed": -1}, "seed"),
        ({"methods": {"Sys.": PRESETS["fast"]}}, "other than"),
        ({"methods": {"x": "fast"}}, "a Preset or a function"),
        ({"methods": {"x": lambda noisy, *_: noisy[1:]}}, "must return the shape"),
        ({"methods": {"x": lambda noisy, *_: noisy * np.nan}}, "'x'.*invalid audio"),
    ],
)
def test_invalid_table_options_raise(root, options, message):
    with pytest.raises(GainHmmError, match=message):
        run_table("training", "test", "noise", **options)


def test_means_exclude_the_first_utterance(root):
    experiment = prepare_experiment(root / "training", root / "test", root / "noise", {})
    x = 1.1 * experiment.speech.samples
    x[experiment.speech.slices[0]] = 0
    assert experiment.compute_mean_score(x, "SNR") == pytest.approx(20)


def test_system_tracks_white_2_and_minimum_statistics_does_not(root):
    _, levels = track_noise_levels(prepare_experiment(root / "training", root / "test", root / "noise", {}))
    assert np.abs(levels["Sys."] - levels["true"]).mean() < 1.5
    assert np.abs(levels["Ref. A"] - levels["true"]).mean() > 3


def test_summary_lists_the_rows_that_fail_each_claim():
    table = {row: values | {"fast": 99} for row, values in TABLE_1.items()}
    assert [line.rsplit(" in ")[-1] for line in summarize_claims(table, TABLE_1)] == ["12 of 12 rows."] * 2 + [
        "4 of 4 rows."
    ]
    table["SNR", "white"]["Ref. B"] = 16
    table["PESQ", "babble"] |= {"Noisy": 2.58, "fast": 2.7}
    beats, gains, fast = summarize_claims(table, TABLE_1)
    assert beats.endswith("11 of 12 rows. Not in: white SNR.")
    assert gains.endswith("11 of 12 rows. Not in: babble PESQ.")
    assert fast.endswith("3 of 4 rows. Not in: babble PESQ.")


@pytest.mark.parametrize("command", [["table"], ["listen", "-o", "test.html"]])
@pytest.mark.parametrize(
    ("corrupt_corpus", "message"),
    [
        (
            lambda root: shutil.rmtree(root / "training"),
            "training is not a directory. Give a directory that contains clean",
        ),
        (
            lambda root: shutil.rmtree(root / "noise"),
            "noise is not a directory. Give a directory that contains recordings",
        ),
        (lambda root: (root / "test" / "03.wav").unlink(), "15 audio file(s). The test needs 16 utterances"),
        (lambda root: (root / "noise" / "traffic.wav").unlink(), "no recording of traffic"),
        (
            lambda root: write_audio(root / "noise" / "babble.wav", make_noise(4.9)),
            "4.90 s long. A noise must be at least 5 s",
        ),
        (lambda root: write_audio(root / "noise" / "babble.wav", 0 * make_noise(6)), "babble noise is silent"),
        (lambda root: write_audio(root / "noise" / "babble-b.wav", make_noise(6, 0.6)), "given twice"),
        (lambda root: (root / "training" / "x.wav").symlink_to(root / "test" / "05.wav"), "both a test utterance and"),
    ],
)
def test_invalid_corpus_raises_before_training(root, command, corrupt_corpus, message):
    corrupt_corpus(root)
    result = run_paper_command(*command, "training", "test", "noise")
    assert result.exit_code == 1
    assert message in result.stderr
    assert "Training" not in result.stderr
