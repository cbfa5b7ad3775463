import random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds_and_on_damaged_copies(name):
    target, seeds = TARGETS[name]
    chance = random.Random(0)
    for seed in seeds():
        target(seed)
        for _ in range(20):
            damaged = bytearray(seed)
            damaged[chance.randrange(len(seed))] = chance.randrange(256)
            target(bytes(damaged[: chance.choice([None, chance.randrange(len(seed))])]))
