"""Rules files and presets: what memtoll needs to know about a runner that sets no tags."""

from memtoll.proxy.rules.model import Rules

__all__ = ["Rules"]
