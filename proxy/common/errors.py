"""The errors that a user sees. Each says what was wrong, where, and what to do."""


class MemtollError(Exception):
    """A job or a check failed. The command exits with status 1."""

    exit_status = 1


class InputError(MemtollError):
    """Bad usage or bad input. The command exits with status 2."""

    exit_status = 2


class TapeError(MemtollError):
    """The tape cannot be written."""
