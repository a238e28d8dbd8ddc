import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from gainhmm.cli import main
from gainhmm.paper import evrc
from gainhmm.paper.experiment import prepare_experiment
from gainhmm.paper.intervals import compute_confidence_interval
from tests.paper.corpus import decode_data_url, measure_level_db, write_corpus

KEY = {"test": "t", "pairs": [{"noise": "white", "system": 0}, {"noise": "white", "system": 1}]}
ANSWERS = [{"pair": 1, "a": 0, "rating": 3}, {"pair": 0, "a": 0, "rating": -1}]
ANSWER_FILE = {"test": "t", "listener": "x", "answers": ANSWERS}


def run_paper_command(*arguments):
    return CliRunner().invoke(main, ["paper", *map(str, arguments)], catch_exceptions=False)


def run_ratings(directory, *answer_files, key=KEY):
    paths = [directory / f"{number}.json" for number in range(1 + len(answer_files))]
    for path, content in zip(paths, (key, *answer_files), strict=True):
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return run_paper_command("ratings", *paths)


def get_row_cells(text, name):
    return [cell.strip() for cell in re.search(rf"\| {name} +\|(.*)\|", text)[1].split("|")]


def test_command_builds_a_blinded_page_that_matches_its_key(tmp_path):
    directories, page = write_corpus(tmp_path), tmp_path / "test.html"
    result = run_paper_command("listen", *directories, "-o", page)
    assert "not listeners' ratings" in result.stdout
    html, key = page.read_text(), json.loads(page.with_suffix(".key.json").read_text())["pairs"]
    sounds = json.loads(re.search(r'id="data">(.*?)</script>', html)[1])["sounds"]
    assert not re.search(r"evrc|babble|traffic", re.sub(r"base64,[^\"]*", "", html), re.IGNORECASE)
    assert len(sounds) == len(key) == 4 * 15
    assert {pair["system"] for pair in key} == {0, 1}

    experiment = prepare_experiment(*directories, {})
    expected = [evrc(experiment.mix_noise("white"))[indices] for indices in experiment.speech.scored_slices]
    residuals = []
    for pair, urls in zip(key, sounds, strict=True):
        if pair["noise"] == "white":
            assert min(np.abs(decode_data_url(urls[1 - pair["system"]]) - x).max() for x in expected) < 1e-4
            residuals.append(
                measure_level_db(decode_data_url(urls[pair["system"]])[:1200])
                - measure_level_db(experiment.noises["white"].added)
            )
    assert np.median(residuals) == pytest.approx(20 * np.log10(0.15), abs=1.5)
    assert "already exists" in run_paper_command("listen", *directories, "-o", page).stderr


@pytest.mark.parametrize("count", [2, 3, 10, 150, 20_000])
def test_confidence_interval_matches_scipy(count):
    values = np.random.default_rng(count).normal(1, 1, count)
    mean, half_width = compute_confidence_interval(values.tolist())
    assert (mean - half_width, mean + half_width) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), rel=1e-4
    )


def test_both_intervals_of_two_listeners(tmp_path):
    other = ANSWER_FILE | {"listener": "y", "answers": [each | {"a": 1, "rating": 0} for each in ANSWERS]}
    text = run_ratings(tmp_path, ANSWER_FILE, other).stdout
    assert get_row_cells(text, "Interval over all ratings") == ["1.00 ± 2.25"]  # of 3, 1, 0, 0
    assert get_row_cells(text, "Interval over listeners") == ["1.00 ± 12.71"]


@pytest.mark.parametrize(
    ("answer_files", "message"),
    [
        ([ANSWER_FILE, ANSWER_FILE | {"answers": [ANSWERS[0] | {"rating": 0}]}], "different ratings of pair 1"),
        ([ANSWER_FILE | {"test": "u"}], "another test"),
        ([ANSWER_FILE | {"answers": []}], "contain no ratings"),
        ([ANSWER_FILE | {"answers": [ANSWERS[0] | {"revision": "1"}]}], "answer 1 is not a rating"),
        ([ANSWER_FILE | {"answers": [ANSWERS[0] | {"rating": 4}]}], "answer 1 is not a rating"),
        ([ANSWER_FILE | {"answers": [ANSWERS[0], ANSWERS[1] | {"rating": True}]}], "answer 2 is not a rating"),
        ([KEY], "is not a listener's answers"),
        (["<html>"], "is not JSON"),
        (["[" * 100_000], "is not JSON"),
    ],
)
def test_invalid_answer_file_is_an_error(tmp_path, answer_files, message):
    result = run_ratings(tmp_path, *answer_files)
    assert result.exit_code == 1
    assert message in result.stderr


def test_duplicate_files_count_once_and_partial_files_count_where_they_have_ratings(tmp_path):
    key = KEY | {"pairs": [KEY["pairs"][0], {"noise": "babble", "system": 1}]}
    partial = ANSWER_FILE | {"listener": "y", "answers": [ANSWERS[0] | {"rating": 1}]}
    text = run_ratings(tmp_path, partial, ANSWER_FILE, ANSWER_FILE, key=key).stdout
    assert get_row_cells(text, "Interval over listeners") == ["1.00", "2.00 ± 12.71"]
    assert get_row_cells(text, "Ratings") == get_row_cells(text, "Listeners") == ["1", "2"]


def test_answer_file_as_key_is_an_error(tmp_path):
    assert "is not the key" in run_ratings(tmp_path, ANSWER_FILE, key=ANSWER_FILE).stderr
