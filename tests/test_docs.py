"""Run the manual's examples, in a directory that contains the files they name, and follow its links."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import gainhmm
from gainhmm.cli import main
from tests.signals import RATE, make_noise, read_real_speech

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a sound card or hours of recordings, or compile again. Their own tests run them on stand-ins.
UNRUNNABLE_SUBCOMMANDS = {"live", "paper", "warmup"}
# By page, a string in the one example that cannot run here: it needs a cluster, livekit-agents or a sound card.
UNRUNNABLE_EXAMPLES = {"files.md": "tcp://", "live.md": "livekit.agents", "command.md": "arecord"}


def find_code_blocks(page, language_pattern):
    pattern = rf"^ *```(?:{language_pattern})\n(.*?)^ *```"
    return list(map(textwrap.dedent, re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)))


def find_subcommands(line):
    return set(re.findall(r"(?:^|\s)gainhmm ([a-z]+)", line.partition(" #")[0]))


def find_examples(page):
    """Return every Python block, and every shell line that runs a runnable subcommand, as (language, code)."""
    lines = "".join(find_code_blocks(page, "sh|bash|shell")).replace("\\\n", "").splitlines()
    commands = [line for line in lines if find_subcommands(line) - UNRUNNABLE_SUBCOMMANDS]
    return [("python", code) for code in find_code_blocks(page, "py|python")] + [("sh", line) for line in commands]


def find_runnable_examples(page, language):
    marker = UNRUNNABLE_EXAMPLES.get(page.name)
    return [code for kind, code in find_examples(page) if kind == language and not (marker and marker in code)]


def for_each_page_with(language):
    pages = [page for page in PAGES if find_runnable_examples(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory):
    """A directory with the files that the examples name."""
    if not (shutil.which("ffmpeg") and shutil.which("sox")):
        pytest.skip("needs ffmpeg and sox")
    directory, sample = tmp_path_factory.mktemp("inputs"), ROOT / "docs" / "sample.flac"
    for name in ("talk.wav", "noisy.wav", "talk.mp4", "talk.mkv", "take.aiff"):
        subprocess.run(["ffmpeg", "-v", "error", "-i", sample, directory / name], check=True)
    for name in ("memo.m4a", "episode.mp3"):  # the examples' time ranges start up to 65 s in
        subprocess.run(["ffmpeg", "-v", "error", "-i", sample, "-af", "apad", "-t", "66", directory / name], check=True)
    for name in ("docs", "calls", "recordings"):
        (directory / name).mkdir()
        shutil.copy(sample, directory / name)
    for name in ("fan.wav", "babble.wav"):
        soundfile.write(directory / name, make_noise(32000), 16000)
    return directory


@pytest.fixture
def working_directory(example_inputs, tmp_path, page, monkeypatch):
    shutil.copytree(example_inputs, tmp_path, dirs_exist_ok=True)
    if page.stem in ("scoring", "report"):  # on these pages, what is called clean is an input
        for name in ("clean", "denoised"):
            shutil.copytree(tmp_path / "calls", tmp_path / name)
            shutil.copy(tmp_path / "talk.wav", tmp_path / f"{name}.wav")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("page_name", "marker"), UNRUNNABLE_EXAMPLES.items())
def test_each_exemption_skips_exactly_one_example(page_name, marker):
    assert sum(marker in code for _, code in find_examples(ROOT / "docs" / page_name)) == 1


def test_every_runnable_subcommand_has_an_example_that_runs():
    lines = [line for page in PAGES for line in find_runnable_examples(page, "sh")]
    assert set().union(*map(find_subcommands, lines)) == set(main.list_commands(None)) - UNRUNNABLE_SUBCOMMANDS


@for_each_page_with("python")
def test_every_python_example_runs(page, working_directory):
    noisy = soxr.resample(soundfile.read("talk.wav")[0], 16000, 8000)
    variables = {"noisy": noisy, "denoised": noisy, "clean": gainhmm.denoise(noisy, 8000), "rate": 8000}
    examples = find_runnable_examples(page, "python")
    # Counted separately, so that a block which the parser misses fails the test.
    fence_count = len(re.findall(r"```+ *py", page.read_text(encoding="utf-8"), re.IGNORECASE))
    assert len(examples) == fence_count - (page.name in ("files.md", "live.md"))
    for example in examples:
        exec(example, variables)


@for_each_page_with("sh")
def test_every_command_runs_and_writes_its_output(page, working_directory):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    for command in find_runnable_examples(page, "sh"):
        process = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], env=environment, input=b"", capture_output=True
        )
        assert process.returncode == 0, (command, process.stderr)
        for output in re.findall(r" (?:-o|>) (\w\S*)", command.partition(" #")[0]):
            assert Path(output).stat().st_size, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_analysis_example_denoises_only_the_clips_under_20_db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("calls").mkdir()
    speech = np.pad(read_real_speech(), 2 * RATE)
    for snr_db in (5, 15, 40):
        noise = make_noise(len(speech), level=speech.std() * 10 ** (-snr_db / 20))
        soundfile.write(f"calls/{snr_db}.wav", speech + noise, RATE)
    soundfile.write("calls/noise.wav", make_noise(len(speech)), RATE)
    (example,) = [code for code in find_code_blocks(ROOT / "docs/analysis.md", "python") if "analyze_files" in code]
    exec(example, {"gainhmm": gainhmm})
    assert {path.name for path in Path("denoised-calls").iterdir()} == {"5.wav", "15.wav"}
