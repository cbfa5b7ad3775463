"""`python -m tests.analyzer.stats.stopping_table` prints the tables in docs/study-designs.md."""

import numpy as np

from memtoll.analyzer.stats.sequential import Design, decide_on_passes, look_sizes, simulate

STUDIES, LOOKS = 4000, 10
TASKS = (50, 200, 500, 1540)
EFFECTS = ((18, 0), (12, 6), (8, 8))
# Of LoCoMo's 1,540 tasks, those rescued and harmed against the full context, in MIRIX's published results.
PUBLISHED = {"rag": (39, 599), "mem0": (68, 461), "langmem": (80, 233), "MIRIX": (98, 160)}


def figures(tasks, rescued, harmed, looks=LOOKS, studies=STUDIES):
    """As percentages: the studies that show a difference, and the tasks that they run."""
    shown, spent = simulate(
        Design(look_sizes(tasks, looks), tasks), (rescued - harmed) / 100, harmed / 100, studies
    )
    return 100 * shown, 100 * spent.mean()


def in_random_orders(rescued, harmed, alpha=0.05, orders=200, tasks=1540):
    """Why the orders stopped, and the percentage of the tasks that they ran on average."""
    design, generator = Design(look_sizes(tasks, LOOKS), tasks, alpha), np.random.default_rng(0)
    differences = np.repeat([1.0, -1.0, 0.0], [rescued, harmed, tasks - rescued - harmed])
    decisions = [decide_on_passes(design, generator.permutation(differences)) for _ in range(orders)]
    return {it.reason for it in decisions}, 100 * np.mean([design.share(it.look) for it in decisions])


def main():
    print("| Rescued, harmed |", *(f"{tasks:,} tasks |" for tasks in TASKS))
    print("|---|" + "--:|" * len(TASKS))
    for effect in EFFECTS:
        entries = (
            "{:.1f} → {:.1f} / {:.0f}".format(figures(tasks, *effect, looks=1)[0], *figures(tasks, *effect))
            for tasks in TASKS
        )
        print(f"| {effect[0]}%, {effect[1]}% | {' | '.join(entries)} |", flush=True)
    print()
    for arm, counts in PUBLISHED.items():
        alone, of_three = in_random_orders(*counts), in_random_orders(*counts, alpha=0.05 / 3)
        print(f"| {arm} | {alone[1]:.0f}% | {of_three[1]:.0f}% | {', '.join(alone[0] | of_three[0])} |")


if __name__ == "__main__":
    main()
