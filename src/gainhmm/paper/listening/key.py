"""The key file, which identifies the system's signal in each pair, and the reading of the test's JSON files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gainhmm.errors import GainHmmError
from gainhmm.paper.output import write_text
from gainhmm.paper.published import TABLE_2

_MAX_FILE_BYTES = 10_000_000  # a test's answers take a few thousand
_KEY_DESCRIPTION = "the key of a listening test, which is written beside its page as PAGE.key.json"


def get_key_path(page: Path) -> Path:
    if page.suffix.lower() not in (".html", ".htm"):
        raise GainHmmError(f"The test is a web page, so its name must end in .html, got {page}.")
    return page.with_suffix(".key.json")


def read_key(path: Path) -> dict[str, Any]:
    """Return `{"test": id, "pairs": [{"noise": kind, "system": 0 or 1}, ...]}`."""
    key = read_json_object(path, _KEY_DESCRIPTION, test=str, pairs=list)
    has_valid_pairs = all(has_valid_fields(pair, noise=tuple(TABLE_2), system=(0, 1)) for pair in key["pairs"])
    if not (key["test"].isalnum() and key["pairs"] and has_valid_pairs):
        raise GainHmmError(f"{path} is corrupt: it needs a test id, and each pair a noise and the system's index.")
    return key


def write_key(path: Path, key: dict[str, Any]) -> None:
    """Write `key`. A key that it replaces is kept as PAGE.TEST.key.json, since its answers are useless without it."""
    previous_key = None
    with suppress(GainHmmError):
        previous_key = read_key(path)
    if previous_key:
        write_text(get_archived_key_path(path, previous_key["test"]), json.dumps(previous_key) + "\n")
    write_text(path, json.dumps(key) + "\n")


def get_archived_key_path(path: Path, test_id: str) -> Path:
    return path.parent / f"{path.name.removesuffix('.key.json')}.{test_id}.key.json"


def read_json_object(path: Path, description: str, **field_types: type) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MAX_FILE_BYTES))
    except OSError as error:
        raise GainHmmError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise GainHmmError(f"{path} is not JSON ({error}). It should be {description}.") from error
    if not (isinstance(content, dict) and all(isinstance(content.get(k), type_) for k, type_ in field_types.items())):
        raise GainHmmError(f"{path} is not {description}.")
    return content


def has_valid_fields(record: Any, **allowed: Sequence[Any]) -> bool:
    """Return whether each named field of `record` is one of its `allowed` values, and of their type."""
    return isinstance(record, dict) and all(
        type(record.get(name)) is type(values[0]) and record[name] in values for name, values in allowed.items()
    )
