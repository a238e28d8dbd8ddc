import csv
import io
import json
from dataclasses import asdict

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from distributed import Client

import gainhmm
from gainhmm.cli import main
from tests.signals import RATE, make_noise, read_real_speech

NAMES = ["=1+1.wav", "broken.wav", "sub/noise.flac"]


@pytest.fixture
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    speech = read_real_speech()
    soundfile.write(NAMES[0], speech + make_noise(len(speech)), RATE)
    (tmp_path / NAMES[1]).write_text("not audio")
    soundfile.write(NAMES[2], make_noise(RATE), RATE)


def run_command(*arguments, **options):
    return CliRunner().invoke(main, ["analyze", *arguments], **options)


def test_json_has_a_row_for_each_file_and_an_error_row(clips):
    result = run_command(".", "--format", "json")
    rows = json.loads(result.stdout)["files"]
    assert result.exit_code == 1
    assert [row["file"] for row in rows] == NAMES
    assert rows[0] == json.loads(
        json.dumps({"file": NAMES[0], **asdict(gainhmm.analyze_audio(NAMES[0])), "error": None})
    )
    assert "broken.wav" in rows[1]["error"] and "broken.wav" in result.stderr
    assert (rows[2]["snr_db"], rows[2]["error"]) == (None, None)


def test_csv_keeps_a_name_as_text(clips):
    (row,) = csv.DictReader(io.StringIO(run_command(NAMES[0], "--format", "csv").stdout))
    assert row["file"] == "'=1+1.wav"
    assert float(row["noise_level_db"]) == pytest.approx(-40, abs=1.5)


def test_table_of_standard_input(clips, tmp_path):
    result = run_command("-", input=(tmp_path / NAMES[0]).read_bytes())
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split()[:3:2] == ["-", f"{gainhmm.analyze_audio(NAMES[0]).snr_db:.1f}"]


def test_an_executor_gives_the_same_results(clips):
    with Client(processes=False, dashboard_address=None) as client:
        results = gainhmm.analyze_files(".", executor=client.get_executor(pure=False))
    assert [(each.source, each.analysis) for each in results] == [
        (each.source, each.analysis) for each in gainhmm.analyze_files(".", jobs=2)
    ]
    assert np.array_equal([each.analysis is None for each in results], [False, True, False])


def test_a_directory_without_audio_raises(tmp_path):
    with pytest.raises(gainhmm.GainHmmError, match="there is no audio"):
        gainhmm.analyze_files(tmp_path)
