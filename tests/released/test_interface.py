"""A program written against an earlier release keeps working."""

from pathlib import Path

import pytest

from tests.support.interface import interface

RELEASES = sorted((Path(__file__).parents[1] / "fixtures").glob("interface-*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_command_flag_column_key_and_name_is_still_there(release):
    assert sorted(set(release.read_text().splitlines()) - set(interface())) == []
