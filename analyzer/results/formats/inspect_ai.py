"""Inspect's logs, as `.eval` archives or JSON, and the table that its `samples_df` gives."""

import copy
import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import zstandard

from memtoll.analyzer.results.formats.format import ResultFormat
from memtoll.analyzer.tables import Table
from memtoll.analyzer.tables.documents import records_table
from memtoll.proxy.common.errors import InputError

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partial, incorrect, no answer
_INPUT_COUNTS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")  # they do not overlap
_TRANSCRIPT = ("events", "messages", "attachments", "store")
_ZIP_ZSTANDARD = 93


def archive_table(path: Path) -> Table | None:
    """The samples of an `.eval` log. None for any other file."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        if path.suffix == ".eval":
            raise InputError(f"{path} is not a whole Inspect log. Check that it was copied to its end.")
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}  # a retry comes last
            if not members.keys() & {"header.json", "_journal/start.json"}:
                return None
            samples = ((name, it) for name, it in members.items() if name.startswith("samples/"))
            records = [(name, _sample(archive, it)) for name, it in samples if name.endswith(".json")]
    except (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path} is a damaged archive ({error}). Copy it again.") from error
    return records_table(str(path), records)


def _sample(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any]:
    if member.compress_type == _ZIP_ZSTANDARD:  # which zipfile reads only from Python 3.14
        raw = copy.copy(member)
        raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
        del raw.CRC
        packed = io.BytesIO(archive.read(raw))
        data = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).readall()
        if zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"bad checksum for {member.filename}")
    else:
        data = archive.read(member)
    return {key: value for key, value in json.loads(data).items() if key not in _TRANSCRIPT}


def _graded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _graded(part) for key, part in value.items()}
    return _LETTERS.get(value, value) if isinstance(value, str) else value


def _text(content: Any) -> Any:
    """A message's content is text, or a list of parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part, dict) and "text" in part)
    return content


def _row(sample: dict[str, Any]) -> dict[str, Any]:
    asked, output, error = sample.get("input"), sample.get("output") or {}, sample.get("error")
    if isinstance(asked, list):
        asked = "\n".join(_text(turn.get("content")) or "" for turn in asked if turn.get("role") == "user")
    choice = (output.get("choices") or [{}])[0]
    usage = list((sample.get("model_usage") or {}).values())
    scores = {name: _graded(score.get("value")) for name, score in (sample.get("scores") or {}).items()}
    return sample | {
        "input": asked,
        "output": output.get("completion") or _text(choice.get("message", {}).get("content")),
        "scorer": scores,
        "scores": {name: {"value": value} for name, value in scores.items()},  # their paths in the log
        "error": error.get("message") if isinstance(error, dict) else error,
        "input_tokens": sum(it.get(count) or 0 for it in usage for count in _INPUT_COUNTS) if usage else None,
        "output_tokens": sum(it.get("output_tokens") or 0 for it in usage) if usage else None,
    }


def _samples(table: Table, paths: Sequence[Path]) -> Table:
    rows = list(map(_row, table.rows))
    if not any(row["scores"] for row in rows):
        rows = [row | {"score": None} for row in rows]
    if len({model for row in rows for model in row.get("model_usage") or {}}) > 1:
        table = table.with_notes(["The tokens are those of all the log's models, any grader included."])
    return table.with_rows(rows)


def _data_frame(table: Table, paths: Sequence[Path]) -> Table:
    return table.with_rows(
        [
            {c: _graded(cell) if c.startswith("score_") else cell for c, cell in row.items()}
            for row in table.rows
        ]
    )


FORMATS = (
    ResultFormat(
        name="Inspect",
        signature=("id", "epoch", "input", "target", "output"),
        needs_objects=("output",),
        records="samples",
        task="id",
        trial="epoch",
        scores=("scorer.*", "score"),
        tokens={"task_input": ("input_tokens",), "task_output": ("output_tokens",)},
        latency="total_time",
        keep=("metadata.*", "scorer.*", "working_time"),
        texts={"question": "input", "expected": "target", "output": "output"},
        prepare=_samples,
    ),
    ResultFormat(
        name="Inspect samples_df",
        signature=("sample_id", "eval_id", "id", "epoch"),
        task="id",
        trial="epoch",
        scores=("score_*",),
        latency="total_time",
        keep=("metadata_*", "score_*", "working_time", "total_tokens"),
        derived=("*_explanation", "*_answer"),
        texts={"question": "input", "expected": "target"},
        prepare=_data_frame,
    ),
)
