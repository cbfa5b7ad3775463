"""Signs that a comparison's units are not independent: owners, unnamed clusters and repeated tasks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from duckdb import DuckDBPyConnection
from scipy.special import fdtrc

from memtoll.analyzer.audit.finding import Finding, evidence
from memtoll.analyzer.document.numbers import counted, series
from memtoll.analyzer.report.data.attributes import Values
from memtoll.analyzer.report.data.loaded import CellPair, ReportData
from memtoll.analyzer.report.data.units import clustered_by
from memtoll.analyzer.report.gains.effects import gain_of
from memtoll.analyzer.report.model.gains import Comparison
from memtoll.analyzer.report.options import OWNER, TASK
from memtoll.analyzer.stats import ALPHA, Floats, Integers
from memtoll.analyzer.stats.paired import by_unit
from memtoll.analyzer.stats.power import fewest_units
from memtoll.analyzer.stats.signflip import sign_flip_test
from memtoll.proxy.common.cell import CellKey

FEW_OWNERS, SPLIT_OWNERS = "few-owners", "split-owners"

_GROUPS_DIFFER = 0.1  # the p under which gains are taken to differ between groups
_MANY_TASKS = 0.05  # of those that are scored
_CLUSTER_NAME = re.compile(
    r"(?:.*[\W_])?(?:conv|conversation|dialog(?:ue)?|session|thread|chat|user|owner|customer|patient|persona"
    r"|speaker|document|doc|repo|repository|project|cluster)[\W_]?(?:id|idx|index|name)?"
    r"|(?:.*[\W_])?(?:context|sample)[\W_]?(?:id|idx|index)",
    re.IGNORECASE,
)


def load_questions(db: DuckDBPyConnection) -> Values:
    """Hashes of what each scored task asked. The baseline's come first, as its prompts hold no memory."""
    rows = db.execute("""SELECT task, arg_min(asked, (cell, trial)) FROM report_episodes
        WHERE asked IS NOT NULL AND value IS NOT NULL GROUP BY task ORDER BY task""")
    return dict(rows.fetchall())


@dataclass(frozen=True)
class Dependence:
    data: ReportData
    pairs: Sequence[CellPair]
    comparisons: Sequence[Comparison]
    owners: Values
    groupings: Mapping[str, Values]
    questions: Values

    def findings(self) -> Iterator[Finding]:
        if not self.comparisons:
            return
        yield from self._about_owners()
        if not (self.data.options.cluster or self.owners):
            yield from self._unnamed_clusters()
        if self.data.options.cluster != TASK:
            yield from self._repeated_tasks()

    @property
    def _cells(self) -> tuple[CellKey, ...]:
        return tuple(c.key for c in self.comparisons)

    def _numbers(self, values: Values) -> Integers:
        numbers = clustered_by("", values, self.data.grid, self.data.options.methods).numbers
        assert numbers is not None
        return numbers

    def _units(self) -> dict[str, int]:
        """The unit of each scored task."""
        grid, numbers = self.data.grid, self.data.units.numbers
        scored = grid.trials.sum(0) > 0
        units = np.arange(len(scored)) if numbers is None else numbers
        return dict(zip(grid.names(scored), units[scored].tolist(), strict=True))

    def _decided(self, numbers: Integers) -> Iterator[tuple[CellKey, Floats, Integers]]:
        """Each comparison that has a verdict, with its tasks' differences and their `numbers`."""
        for pair, c in zip(self.pairs, self.comparisons, strict=True):
            if c.verdict != "inconclusive":
                gain = gain_of(self.data, pair)
                yield c.key, gain.scored(gain.paired), numbers[gain.paired]

    def _about_owners(self) -> Iterator[Finding]:
        if not self.owners:
            return
        units, chosen = self._units(), self.data.options.cluster
        count, lacking = len(set(self.owners.values())), [task for task in units if task not in self.owners]
        if chosen in (None, OWNER) and len(lacking) >= _MANY_TASKS * len(units):
            yield Finding(
                "owners-missing",
                "serious" if 2 * len(lacking) >= len(units) else "warning",
                f"{len(lacking):,} of {counted(len(units), 'task')} have no owner, so each is a unit. "
                "If they share a memory, the intervals are too narrow and a verdict may be chance.",
                (f"no owner: {series(lacking)}",),
                "Give the owner in every row. If they share none, use `memtoll report --cluster task`.",
                self._cells,
            )
        elif len({(owner, units[task]) for task, owner in self.owners.items() if task in units}) > count:
            yield from self._split_owners(count)

    def _split_owners(self, count: int) -> Iterator[Finding]:
        unit = self.data.units.name or TASK
        if count < fewest_units():
            who = "this one owner" if count == 1 else f"these {count} owners"
            yield Finding(
                FEW_OWNERS,
                "note",
                f"This holds for {who} only, as the {unit} is the unit.",
                advice=f"With {fewest_units()} owners or more, it can speak for others too.",
                cells=self._cells,
            )
            return
        decided = self._decided(self._numbers(self.owners))
        resting = tuple(cell for cell, gains, owners in decided if _depends_on_groups(gains, owners))
        yield Finding(
            SPLIT_OWNERS,
            "serious" if resting else "note",
            f"The {unit} is the unit, though tasks of different units share an owner's memory. So this holds "
            f"for these {count:,} owners only.",
            advice="To speak for other owners, plan a study with the owner as the unit."
            if self.data.options.stopping
            else "Make the owner the unit, with `memtoll report --cluster owner`.",
            cells=resting or self._cells,
        )
        if resting and (rest := tuple(cell for cell in self._cells if cell not in resting)):
            yield Finding(SPLIT_OWNERS, "note", f"This holds for these {count:,} owners only.", cells=rest)

    def _unnamed_clusters(self) -> Iterator[Finding]:
        """Attributes named as clusters are, or whose groups differ so that a verdict depends on it."""
        for name, values in self.groupings.items():
            named = _CLUSTER_NAME.fullmatch(name)
            if name in self.data.options.by and not named:
                continue
            decided = self._decided(self._numbers(values))
            resting = [cell for cell, gains, groups in decided if named or _depends_on_groups(gains, groups)]
            if resting or named:
                yield Finding(
                    "clustered-tasks",
                    "warning",
                    f"The tasks fall into {len(set(values.values())):,} groups by {name}. If a group shares "
                    "a memory or a context, the intervals are too narrow and a verdict may be chance.",
                    advice=f"If they do share one, use `memtoll report --cluster {name}`. If the tasks are "
                    "independent, say so with `memtoll report --cluster task`.",
                    cells=tuple(resting),
                )

    def _repeated_tasks(self) -> Iterator[Finding]:
        """The same words are another question when they are put to another owner, or in another context."""
        if len(set(self.questions.values())) < 2:  # one prompt for all is an instruction
            return
        units = self._units()
        contexts = [
            self.owners,
            *(it for name, it in self.groupings.items() if _CLUSTER_NAME.fullmatch(name)),
        ]
        keys = {
            task: repr([asked, *(context.get(task) for context in contexts)])
            for task, asked in self.questions.items()
            if task in units
        }
        copies: dict[str, dict[int, str]] = {}
        for task, key in keys.items():
            copies.setdefault(key, {}).setdefault(units[task], task)
        repeats = sum(len(tasks) - 1 for tasks in copies.values())
        if repeats < _MANY_TASKS * len(units):
            return
        decided = self._decided(self._numbers(keys))
        rests = any(sign_flip_test(by_unit(gains, groups)[0]) >= ALPHA for _, gains, groups in decided)
        yield Finding(
            "repeated-tasks",
            "serious" if rests else "warning",
            f"{repeats:,} of {counted(len(units), 'task')} repeat a question under another id. Copies are "
            "not independent, so the intervals are too narrow and a verdict may be chance.",
            evidence(f"one question: {series(it.values())}" for it in copies.values() if len(it) > 1),
            "Give the copies one id, as trials. If they are different tasks, say so with "
            "`memtoll report --cluster task`.",
            self._cells,
        )


def _depends_on_groups(differences: Floats, groups: Integers) -> bool:
    """The groups' gains differ by an analysis of variance, and a test over the groups would not reject."""
    sums, sizes = by_unit(differences, groups)
    if not fewest_units() <= len(sums) < len(differences) or sign_flip_test(sums) < ALPHA:
        return False
    explained = float((sums**2 / sizes).sum())
    between = (explained - sums.sum() ** 2 / sizes.sum()) / (len(sums) - 1)
    within = (np.square(differences).sum() - explained) / (len(differences) - len(sums))
    return bool(
        fdtrc(len(sums) - 1, len(differences) - len(sums), between / max(within, 1e-12)) < _GROUPS_DIFFER
    )
