"""`python -m tests.analyzer.stats.stopping_table` prints the table in docs/study-designs.md."""

from memtoll.analyzer.stats.sequential import Design, look_sizes, simulate

STUDIES, LOOKS = 4000, 10
TASKS = (50, 200, 500, 1540)
EFFECTS = ((18, 0), (12, 6), (8, 8))


def figures(tasks, rescued, harmed, looks=LOOKS, studies=STUDIES):
    """As percentages: the studies that show a difference, and the tasks that they run."""
    shown, spent = simulate(
        Design(look_sizes(tasks, looks), tasks), (rescued - harmed) / 100, harmed / 100, studies
    )
    return 100 * shown, 100 * spent.mean()


def main():
    print("| Rescued, harmed |", *(f"{tasks:,} tasks |" for tasks in TASKS))
    print("|---|" + "--:|" * len(TASKS))
    for effect in EFFECTS:
        entries = (
            "{:.1f} → {:.1f} / {:.0f}".format(figures(tasks, *effect, looks=1)[0], *figures(tasks, *effect))
            for tasks in TASKS
        )
        print(f"| {effect[0]}%, {effect[1]}% | {' | '.join(entries)} |", flush=True)


if __name__ == "__main__":
    main()
