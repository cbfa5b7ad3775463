"""Reading a history that has no owners."""

from memtoll.harness.ownwork.inputs.history import read_histories


def read_history(path):
    histories, notes = read_histories(path, None)
    return histories[None], notes
