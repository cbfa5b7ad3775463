"""A seeded simulation: the real coupler, and a model that answers at random."""

import asyncio
import json
import os
import random
from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import replace

from memtoll.analyzer.stats.paired import paired_gain
from memtoll.proxy.server.coupling import Coupler
from memtoll.proxy.store import Store
from memtoll.proxy.store.records import Call

STUDIES, TASKS = 100, 50
STEPS = (0.7, 0.8)
"""A task passes if both of its calls go well. The arms differ only in their second request."""


async def episode(coupler, chance, arm, task, last_step):
    for prompt, rate in (("start", STEPS[0]), (f"finish as {arm}", last_step)):
        request = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]}).encode()
        asked = Call(
            run=arm, arm=arm, task=task, trial=1, path="/v1/chat/completions", request=request, status=200
        )
        async with coupler.share(asked) as shared:
            if shared.call is None:
                message = {"role": "assistant", "content": "good" if chance.random() < rate else "bad"}
                answer = {"choices": [{"message": message, "finish_reason": "stop"}]}
                shared.call = replace(asked, response=json.dumps(answer).encode())
            if b"good" not in shared.call.response:
                return 0
    return 1


async def simulate(store, coupled, last_step):
    """Both arms' success rates, the share of studies that find a difference, and the mean width."""
    chance, rates, found, widths = random.Random(1), [], [], []
    for _ in range(STUDIES):
        shared = Coupler(store)
        arms = (("none", shared, STEPS[1]), ("notes", shared if coupled else Coupler(store), last_step))
        base, other = [
            np.array([await episode(coupler, chance, arm, f"t{task}", step) for task in range(TASKS)], float)
            for arm, coupler, step in arms
        ]
        gain = paired_gain(other - base)
        rates.append((base.mean(), other.mean()))
        found.append(gain.p < 0.05)
        widths.append(gain.interval[1] - gain.interval[0])
    return *np.mean(rates, axis=0), np.mean(found), np.mean(widths)


@patch.dict(os.environ, clear=True)  # it is searched for keys at every call
def test_coupling_leaves_the_rates_and_false_positives_right_and_narrows_the_interval(tmp_path):
    apart, coupled, helped = (
        asyncio.run(simulate(Store(tmp_path), *setting))
        for setting in ((False, 0.8), (True, 0.8), (True, 1.0))
    )
    for name, figures in {"apart": apart, "coupled": coupled, "coupled, with a gain": helped}.items():
        print(f"{name}:", *(f"{figure:.3f}" for figure in figures))
    three_errors = 3 * (0.25 / (STUDIES * TASKS)) ** 0.5
    assert coupled[:2] == pytest.approx((0.56, 0.56), abs=three_errors)
    assert helped[:2] == pytest.approx((0.56, 0.70), abs=three_errors)
    assert coupled[2] <= 0.05
    assert coupled[3] < 0.8 * apart[3]
