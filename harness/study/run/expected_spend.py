"""What a study that stops early can expect to spend, as a part of its full cost."""

from dataclasses import replace

import numpy as np

from memtoll.analyzer.report.stopping.model import StoppingRule
from memtoll.analyzer.stats.sequential import simulate
from memtoll.proxy.common.cell import CellKey


def expected_share(rule: StoppingRule, costs: dict[CellKey, float], gain: float, harm: float) -> float:
    """If every arm has that gain and harm, on independent tasks. `costs` are each cell's, for one task."""
    designs = {
        cell: replace(rule.design(cell, rule.scoring.margin, large=False), units=rule.tasks)
        for cell in costs
        if cell.arm != rule.baseline
    }
    simulated = {design: simulate(design, gain, harm)[1] for design in set(designs.values())}
    generator, shares = np.random.default_rng(0), {}
    for cell, design in designs.items():
        own = generator.permutation(simulated[design])
        shares[cell] = np.ones_like(own) if cell in rule.in_full else own
        base = CellKey(rule.baseline, cell.factors)
        shares[base] = np.maximum(shares.get(base, 0), shares[cell])
    return sum(cost * float(shares[cell].mean()) for cell, cost in costs.items()) / (sum(costs.values()) or 1)
