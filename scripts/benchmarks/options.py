"""What the command line asks of each part of `scripts/bench`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass
class Options:
    binary: Path
    against: Path | None
    rounds: int
    # Multiples of each workload's usual size.
    scales: list[int]
    rows: list[str]
    filesystems: list[str]

    def wants(self, row: str) -> bool:
        return not self.rows or row in self.rows

    def at(self, scale: int) -> Self:
        """Longer work evens out its own noise, and gets fewer rounds."""
        return replace(self, rounds=max(1, self.rounds // scale))
