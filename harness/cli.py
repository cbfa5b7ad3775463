"""The `memtoll` command."""

from memtoll.analyzer.cli import ANALYSIS_COMMANDS, program

_HERE = "memtoll.harness.commands"

main = program(
    "Find out whether an LLM agent's memory helps, and what it costs.",
    {
        "demo": (f"{_HERE}.demo", "Run a small study from end to end, with no API key."),
        "proxy": (f"{_HERE}.proxy", "Record model calls, or replay a recorded run."),
        "run": (f"{_HERE}.run", "Record or replay an unmodified command."),
        "study": (f"{_HERE}.study", "Plan, run and verify a whole study."),
        "ablate": (f"{_HERE}.ablate", "Ask recorded calls again without their memory, and compare."),
        "judge": (f"{_HERE}.judge", "Score stored answers again, or mark a blind sample of them."),
        **ANALYSIS_COMMANDS,
    },
)
