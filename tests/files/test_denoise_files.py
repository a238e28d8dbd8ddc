import errno
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from gainhmm import GainHmmError, denoise_file, denoise_files, train_noise
from gainhmm.audio_io.directories import MAX_DIRECTORY_VISITS, find_audio
from tests.audio_io.tools import ffmpeg, probe, run, write_wav

AUDIO_NAMES = ["a.wav", "day 2/b.WAV", "day 2/c.flac"]


@pytest.fixture(autouse=True)
def create_input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(AUDIO_NAMES):
        write_wav(f"calls/{name}", seed=seed)
    for name in ("notes.txt", "._a.wav"):
        Path("calls", name).write_text("not audio")


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*") if path.is_file())


def test_the_tree_is_mirrored_and_a_bad_file_stops_nothing():
    Path("calls/bad.mp3").write_text("not audio")
    results = denoise_files("calls", "clean", jobs=2)
    assert [(str(result.source), result.ok) for result in results] == [
        ("calls/a.wav", True),
        ("calls/bad.mp3", False),
        ("calls/day 2/b.WAV", True),
        ("calls/day 2/c.flac", True),
    ]
    assert results[1].error.startswith("calls/bad.mp3: it is not audio")
    assert list_files("clean") == AUDIO_NAMES


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_file_is_denoised_as_if_it_were_alone(jobs):
    for seed in range(120):  # enough for several to share a worker
        write_wav(f"clips/{seed}.wav", 2000 + seed, rate=(16_000, 8000)[seed % 7 == 0], seed=seed)
    results = denoise_files("clips", "clean", jobs=jobs)
    assert len(results) == 120
    for result in results:
        denoise_file(result.source, "alone.wav", overwrite=True)
        assert result.target.read_bytes() == Path("alone.wav").read_bytes()


def test_a_file_that_fails_half_way_leaves_no_trace_in_the_next():
    data = bytearray(Path(write_wav("calls/0.wav", 140_000, subtype="FLOAT")).read_bytes())
    Path("calls/0.wav").write_bytes(data[:-4] + b"\xff" * 4)
    assert [result.ok for result in denoise_files(["calls/0.wav", "calls/a.wav"], "clean", jobs=1)] == [False, True]
    denoise_file("calls/a.wav", "alone.wav")
    assert Path("clean/a.wav").read_bytes() == Path("alone.wav").read_bytes()


def test_beside_other_inputs_a_directory_keeps_its_name():
    results = denoise_files(["calls/day 2/", "calls/a.wav", "gone.wav"], "clean")
    assert list_files("clean") == AUDIO_NAMES
    assert "gone.wav: cannot be read" in results[-1].error


def test_results_inside_the_input_directory_are_not_taken_as_input():
    denoise_files("calls", Path("calls/clean").absolute())
    assert len(denoise_files("calls", "calls/clean", overwrite=True)) == len(AUDIO_NAMES)


def test_skip_existing_resumes_and_the_log_records_both_runs():
    Path("calls/bad.wav").touch()
    denoise_files("calls", "clean", log="log.jsonl", max_attenuation_db=math.inf)
    Path("clean/a.wav").write_text("left alone")
    Path("clean/day 2/b.WAV").unlink()
    results = denoise_files("calls", "clean", log="log.jsonl", skip_existing=True, preset="fast")
    assert [result.skipped for result in results] == [True, False, False, True]
    assert (list_files("clean"), Path("clean/a.wav").read_text()) == (AUDIO_NAMES, "left alone")

    lines = [json.loads(line, parse_constant=pytest.fail) for line in Path("log.jsonl").read_text().splitlines()]
    assert [line["settings"]["max_attenuation_db"] for line in lines[:4]] == ["inf"] * 4
    last = {line["input"]: line for line in lines[4:]}
    assert [last[str(result.source)]["status"] for result in results] == ["skipped", "failed", "done", "skipped"]
    assert (last["calls/a.wav"]["settings"], last["calls/a.wav"]["version"]) == (None, None)
    assert last["calls/bad.wav"]["error"] == results[1].error
    assert last["calls/day 2/b.WAV"]["removed_db"] == round(results[2].removed_db, 2)
    assert last["calls/day 2/b.WAV"]["settings"]["preset"] == "fast"


def test_format_changes_every_extension():
    ffmpeg("-i", "calls/a.wav", "calls/d.mp3")
    denoise_files("calls", "clean", format="flac")
    assert list_files("clean") == ["a.flac", "d.flac", "day 2/b.flac", "day 2/c.flac"]
    assert probe("clean/d.flac")["streams"][0]["codec_name"] == "flac"


def test_a_format_that_cannot_be_written_becomes_wav():
    run("sox", "calls/a.wav", "-r", 8000, "-t", "amr-nb", "memo.amr")
    assert [(result.ok, str(result.target)) for result in denoise_files("memo.amr", "clean")] == [
        (True, "clean/memo.wav")
    ]


@pytest.mark.parametrize(
    ("sources", "directory", "options", "message"),
    [
        (["calls/a.wav", "calls/a.wav"], "clean", {}, "would both be written to clean/a.wav"),
        ("other", "clean", {"format": "flac"}, "would both be written to clean/a.flac"),
        ("calls", "calls", {"format": "ogg"}, "is the input directory"),
        (["calls/day 2/b.WAV", "other/a.wav"], "other", {"overwrite": True}, "is one of the inputs"),
        ("calls", "other", {}, "already exists"),
        ("calls", "other", {"noise": "other/a.wav", "overwrite": True}, "is one of the inputs"),
        ("calls", "clean", {"log": "calls/a.wav"}, "is one of the inputs"),
        ("calls", "clean", {"log": "clean/a.wav"}, "would both be written"),
        ("calls", "clean", {"overwrite": True, "skip_existing": True}, "mutually exclusive"),
        ("calls", "clean", {"format": "amr"}, "cannot write the format"),
        ("calls", "clean", {"jobs": 0}, "1 or more"),
        ("calls", "clean", {"preset": "paper"}, "needs a noise model"),
        ("calls", "calls/notes.txt", {}, "must be a directory"),
        ([], "clean", {}, "no audio"),
    ],
)
def test_a_harmful_batch_raises_before_any_work(sources, directory, options, message):
    write_wav("other/a.wav")
    write_wav("other/a.mp3")
    before = {name: Path(name).read_bytes() for name in list_files(".")}
    with pytest.raises(GainHmmError, match=message):
        denoise_files(sources, directory, **options)
    assert {name: Path(name).read_bytes() for name in list_files(".")} == before


def test_a_worker_that_dies_fails_only_its_own_files():
    class Flaky(ThreadPoolExecutor):
        def submit(self, function, group, *arguments):
            return super().submit(lambda: 1 / 0 if 0 in group else function(group, *arguments))

    with Flaky() as executor:
        assert [result.ok for result in denoise_files("calls", "clean", executor=executor)] == [False, True, True]


@mock.patch.dict(os.environ)  # Dask sets thread counts there for good
def test_a_dask_cluster_of_processes_gives_the_same_files(monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    Path("calls/bad.wav").touch()
    noise = train_noise(write_wav("noise.wav", 32_000, seed=9))
    local_results = denoise_files("calls", "here", noise=noise)
    monkeypatch.chdir("calls")  # the workers' current directory is not the caller's
    cluster = distributed.LocalCluster(
        2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    monkeypatch.chdir(tmp_path)
    with cluster, distributed.Client(cluster) as client:
        remote_results = denoise_files("calls", "there", noise=noise, executor=client.get_executor(pure=False))
    assert [(result.source, result.ok) for result in remote_results] == [
        (result.source, result.ok) for result in local_results
    ]
    assert [Path("there", name).read_bytes() for name in AUDIO_NAMES] == [
        Path("here", name).read_bytes() for name in AUDIO_NAMES
    ]


def test_skip_existing_redoes_an_empty_output_and_flags_a_stale_one():
    denoise_files("calls", "clean", preset="fast")
    expected = Path("clean/a.wav").read_bytes()
    Path("clean/a.wav").write_bytes(b"")
    os.utime("clean/day 2/b.WAV", (1, 1))
    results = denoise_files("calls", "clean", preset="fast", skip_existing=True)
    assert [(result.skipped, result.stale) for result in results] == [(False, False), (True, True), (True, False)]
    assert Path("clean/a.wav").read_bytes() == expected
    assert Path("clean/day 2/b.WAV").stat().st_mtime == 1


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["calls/a.wav", "calls/x/a.wav", "calls/day 2/c.flac"], ["a.wav", "day 2/c.flac", "x/a.wav"]),
        (["calls/x", "other/x"], ["calls/x/a.wav", "other/x/a.wav"]),
        (["calls/x/a.wav", "calls/day 2/c.flac"], ["a.wav", "c.flac"]),
    ],
)
def test_colliding_names_keep_their_directories_below_the_common_parent(sources, expected):
    write_wav("calls/x/a.wav")
    write_wav("other/x/a.wav")
    assert all(result.ok for result in denoise_files(sources, "clean", preset="fast"))
    assert list_files("clean") == expected


def test_linked_directories_and_g722_are_taken_and_other_files_counted(caplog):
    write_wav("archive/old.wav")
    write_wav("calls/0042")
    write_wav("clean/earlier.wav")
    ffmpeg("-i", "calls/a.wav", "calls/wideband.g722")
    for name, destination in {"linked": "../archive", "loop": ".", "parent": "..", "results": "../clean"}.items():
        Path("calls", name).symlink_to(destination)
    assert all(result.ok for result in denoise_files("calls", "clean", preset="fast"))
    assert list_files("clean") == [*AUDIO_NAMES, "earlier.wav", "linked/old.wav", "wideband.wav"]
    assert caplog.messages == ["4 ignored (no audio extension, such as calls/0042)"]


def test_exponentially_many_links_are_scanned_in_bounded_time():
    for depth in range(30):
        Path(f"level{depth}").mkdir()
        for name in "ab":
            Path(f"level{depth}", name).symlink_to(f"../level{depth + 1}")
    write_wav("level30/a.wav")
    assert len(find_audio("level0")) == MAX_DIRECTORY_VISITS


def test_an_unreadable_subdirectory_fails_alone(monkeypatch):
    def scandir(path, real_scandir=os.scandir):
        if Path(path).name == "day 2":  # permissions do not bind root
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_scandir(path)

    monkeypatch.setattr(os, "scandir", scandir)
    results = denoise_files("calls", "clean", preset="fast")
    assert [result.error for result in results] == ["cannot list calls/day 2: Permission denied", None]


def test_a_name_that_is_too_long_fails_alone():
    results = denoise_files([f"{'x' * 300}.wav", "calls/a.wav"], "clean", preset="fast")
    assert [result.ok for result in results] == [False, True]


def test_control_characters_in_names_are_escaped_for_the_logger(caplog):
    Path("calls/\x1b[2J\n.wav").write_text("not audio")
    Path("calls/\x1b[3J.wav").write_bytes(Path("calls/a.wav").read_bytes()[:9000])
    denoise_files("calls", "clean", preset="fast")
    assert sum(r"\x1b[" in message for message in caplog.messages) == 2
    assert all(message.isprintable() for message in caplog.messages)
