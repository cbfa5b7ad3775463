"""What a benchmark yields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    basis: str
    """The measurements behind it."""
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "×"

    def row(self) -> str:
        """A row of a Markdown table."""
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}{self.unit}", self.value >= self.at_least
        else:
            assert self.at_most is not None
            target, met = f"≤ {self.at_most:g}{self.unit}", self.value <= self.at_most
        value = f"{self.value:,.{2 if 0 < self.value < 10 else 0}f}{self.unit}"
        return f"| {self.what} | {value} | {target}{'' if met else ', **missed**'} | {self.basis} |"


HEADER = "| What | Measured | Target | From |\n|---|---|---|---|"
