"""Python imports this at start-up. It installs the hook, then makes way for any other `sitecustomize`."""

import os
import sys


def _install() -> None:
    try:
        __import__("_memtoll_hook").install()
    except Exception as error:
        print(f"memtoll: the hook did not start, so calls may go unrecorded: {error!r}", file=sys.stderr)


def _make_way() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _install()
    _make_way()
