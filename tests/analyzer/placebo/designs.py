"""Study designs and their flaws. Each draws one study in which the arm's true gain is `gain`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from memtoll.analyzer.report.stopping.rule import make_rule
from memtoll.analyzer.stats.signflip import sign_test

CRASH = -1.0
"""As a score: the episode ended in an error. NaN: it left no row."""
OUTAGE = -2.0
"""As a score: the gateway refused the episode, and the runner wrote it down as a failure."""
AGAIN = "mem again"
"""As an arm: a later run, whose scores replace the arm's."""


@dataclass(frozen=True)
class Design:
    name: str
    draw: Callable
    """(generator, gain) -> each arm's scores, indexed [task, trial]."""
    options: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)
    """Of its run."""
    group: tuple[str, int] | None = None
    """What tasks share (`owner`, `question`, or an attribute), and how many in a row share it."""
    repeats: str | None = None
    """`orders` or `builds`: each trial is one, with a run of its own."""


def chances(rng, tasks, trials=1):
    """Tasks differ in difficulty, and leave room for a gain."""
    return np.repeat(0.1 + 0.6 * rng.beta(2, 2, (tasks, 1)), trials, axis=1)


def tried(rng, chance):
    return (rng.random(chance.shape) < chance).astype(float)


def sound(tasks, trials=1, placebos=0):
    def draw(rng, gain):
        chance = chances(rng, tasks, trials)
        others = {f"placebo {n}": tried(rng, chance) for n in range(placebos)}
        return {"none": tried(rng, chance), "mem": tried(rng, chance + gain), **others}

    return draw


def graded(rng, gain):
    level = chances(rng, 50)
    noise = rng.uniform(-0.1, 0.1, (2, *level.shape))
    return {"none": (level + noise[0]).round(2), "mem": (level + gain + noise[1]).round(2)}


def rare_disaster(rng, gain):
    change = np.where(rng.random((20, 1)) < 0.05, -0.57, 0.03)
    return {"none": np.full((20, 1), 0.6), "mem": 0.6 + change + gain}


def losing(arm, score, share, becomes, tasks=100, trials=1):
    """An arm loses some of the episodes that would have had this score."""

    def draw(rng, gain):
        arms = sound(tasks, trials)(rng, gain)
        arms[arm][(arms[arm] == score) & (rng.random(arms[arm].shape) < share)] = becomes
        return arms

    return draw


def one_trial_against_three(rng, gain):
    arms = losing("mem", 0, 0.3, np.nan, trials=3)(rng, gain)
    return arms | {"none": arms["none"][:, :1]}


def baseline_outage(rng, gain):
    arms = sound(100)(rng, gain)
    arms["none"][-25:] = OUTAGE
    return arms


def copied_questions(rng, gain):
    return {arm: np.repeat(scores, 4, axis=0) for arm, scores in sound(25)(rng, gain).items()}


def failures_run_again(replacing):
    def draw(rng, gain):
        arms = sound(100, trials=2)(rng, gain)
        first, second = np.hsplit(arms["mem"], 2)
        second[first == 1] = np.nan
        mem = {"mem": first, AGAIN: second} if replacing else {"mem": np.hstack([first, second])}
        return {"none": arms["none"][:, :1], **mem}

    return draw


def shared(groups, size, spread):
    """Each group's memory happens to be good or bad, by up to `spread`, and on average neither."""

    def draw(rng, gain):
        luck = np.repeat(rng.uniform(-spread, spread, (groups, 1)), size, axis=0)
        chance = np.full(luck.shape, 0.4)
        return {"none": tried(rng, chance), "mem": tried(rng, chance + luck + gain)}

    return draw


def order_of(trial, tasks):
    """The tasks' numbers, in that trial's order."""
    return np.random.default_rng(trial).permutation(tasks)


def lucky_repeats(tasks, repeats, spread, task_spread=0.0):
    """Each order or build happens to be good or bad, by up to `spread`; and each task gains more or less."""

    def draw(rng, gain):
        luck = rng.uniform(-spread, spread, repeats) + rng.uniform(-task_spread, task_spread, (tasks, 1))
        chance = np.repeat(rng.uniform(0.35, 0.45, (tasks, 1)), repeats, axis=1)
        return {"none": tried(rng, chance), "mem": tried(rng, chance + luck + gain)}

    return draw


def stopped_at_a_verdict(rng, gain):
    arms = sound(100)(rng, gain)
    change = (arms["mem"] - arms["none"])[:, 0]
    looks = ((n, (change[:n] > 0).sum(), (change[:n] < 0).sum()) for n in range(10, 100, 10))
    stop = next((n for n, up, down in looks if up > down and sign_test(up, down) < 0.05), 100)
    return {arm: scores[:stop] for arm, scores in arms.items()}


def with_looks(tasks, looks):
    """The labels of a study with `[stopping]`."""
    rule, _ = make_rule({f"t{n}": f"t{n}" for n in range(tasks)}, looks, seed=0, baseline="none")
    return {"study": "placebo", "split": "test", "stopping": msgspec.json.encode(rule).decode()}


DESIGNS = [
    Design("20 tasks", sound(20)),
    Design("100 tasks", sound(100)),
    Design("30 tasks, three trials", sound(30, trials=3)),
    Design("50 graded tasks", graded),
    Design("50 tasks, three arms", sound(50, placebos=2)),
    Design("20 graded tasks: +3 on most, -57 on one in twenty", rare_disaster),
    Design("100 tasks; the arm crashes in 4% of its failures", losing("mem", 0, 0.04, CRASH)),
    Design("100 tasks; the arm crashes in 40% of its failures", losing("mem", 0, 0.4, CRASH)),
    Design("The same, with `--errors-fail`", losing("mem", 0, 0.4, CRASH), {"errors_fail": True}),
    Design("100 tasks; 30% of the baseline's passes have no row", losing("none", 1, 0.3, np.nan)),
    Design(
        "30 tasks, three trials; half the arm's failures have no row", losing("mem", 0, 0.5, np.nan, 30, 3)
    ),
    Design(
        "100 tasks, one trial against three; 30% of the arm's failures have no row", one_trial_against_three
    ),
    Design("100 tasks; 25 of the baseline's are scored 0 with a 429 error", baseline_outage),
    Design("25 questions, each under four ids", copied_questions, group=("question", 4)),
    Design("100 tasks; the arm's failures get a second trial", failures_run_again(replacing=False)),
    Design("100 tasks; the arm's failures are run again and replaced", failures_run_again(replacing=True)),
    Design("10 owners of 20 tasks", shared(10, 20, 0.25), group=("owner", 20)),
    Design(
        "The same, named only in a column `conversation`", shared(10, 20, 0.25), group=("conversation", 20)
    ),
    Design("The same, in a column `batch`", shared(10, 20, 0.25), group=("batch", 20)),
    Design(
        "The same owners, with `--cluster task`",
        shared(10, 20, 0.25),
        {"cluster": "task"},
        group=("owner", 20),
    ),
    Design("25 owners of 4 tasks", shared(25, 4, 0.4), group=("owner", 4)),
    Design("3 owners of 30 tasks", shared(3, 30, 0.25), group=("owner", 30)),
    Design(
        "100 tasks in one order, clustered by category; memory carries over",
        shared(1, 100, 0.25),
        {"cluster": "category"},
        labels={"carries_over": "*"},
        group=("category", 5),
    ),
    Design(
        "60 tasks in five orders; memory carries over",
        lucky_repeats(60, 5, 0.15, 0.15),
        labels={"carries_over": "*"},
        repeats="orders",
    ),
    Design("60 tasks, three builds", lucky_repeats(60, 3, 0.15), repeats="builds"),
    Design(
        "100 tasks planned; stopped when a report shows a gain",
        stopped_at_a_verdict,
        labels={"episodes": "100"},
    ),
    Design("100 tasks planned; `[stopping]` with ten looks", sound(100), labels=with_looks(100, 10)),
    Design(
        "The same; the arm crashes in 40% of its failures",
        losing("mem", 0, 0.4, CRASH),
        labels=with_looks(100, 10),
    ),
]
