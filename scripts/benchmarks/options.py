"""What the command line asks of each part of `scripts/bench`."""

from dataclasses import dataclass
from pathlib import Path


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
