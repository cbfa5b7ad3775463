"""The report as JSON."""

import re

import msgspec

from memtoll.analyzer.report.model import Report

# JSON allows these as they are, but they can steer a terminal.
_UNESCAPED_CONTROLS = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def render_json(report: Report) -> str:
    text = msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"
    return _UNESCAPED_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
