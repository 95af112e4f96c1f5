"""One scripted agent. It reads, thinks and saves in its working directory, and prints a tally."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

from marks import count_functions, with_mark

THINK = (0.3, 0.9)
BETWEEN_TASKS = (0.5, 3.0)
BACK_OFF = 0.3
GIVE_UP_AFTER = 5.0
# Agents often wander off without letting go.
RELEASES = 0.5
# Most work falls in a few functions of each file.
HOT_FUNCTIONS = 25


def leasefs(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["leasefs", *arguments], capture_output=True, timeout=60, check=False)


class Agent:
    def __init__(self, seed: int, holding: str, seconds: float, files: list[str]) -> None:
        self.seed, self.holding, self.files = seed, holding, files
        self.chance = random.Random(seed)
        self.deadline = time.monotonic() + seconds
        self.landed: list[str] = []
        self.blocked = 0.0

    def try_edit(self, path: Path, function: int) -> bool:
        if self.holding == "file" and leasefs("claim", str(path)).returncode != 0:
            return False
        text, mark = path.read_bytes(), f"mark_{self.seed}_{len(self.landed)}"
        time.sleep(self.chance.uniform(*THINK))
        try:
            path.write_bytes(with_mark(path, text, function % count_functions(path, text), mark))
        except (PermissionError, ZeroDivisionError):
            # The second is a plain folder's file, read while a peer had truncated it.
            return False
        self.landed.append(mark)
        return True

    def edit(self, path: Path, function: int) -> bool:
        """Time blocked runs from the first refused attempt's start to the last one's end."""
        start = time.monotonic()
        waited = 0.0
        while not (landed := self.try_edit(path, function)):
            time.sleep(BACK_OFF)
            waited = time.monotonic() - start
            if waited > GIVE_UP_AFTER or time.monotonic() > self.deadline:
                break
        self.blocked += waited
        return landed

    def rest(self) -> None:
        if self.holding == "none":
            time.sleep(self.chance.uniform(*BETWEEN_TASKS))
            return
        forgets = self.chance.random() > RELEASES
        if not forgets or b"reach_out" in leasefs("inbox", "--json").stdout:
            leasefs("release")
        time.sleep(self.chance.uniform(*BETWEEN_TASKS))

    def work(self) -> None:
        weights = [1 / rank for rank in range(1, len(self.files) + 1)]
        while time.monotonic() < self.deadline:
            path = Path(self.chance.choices(self.files, weights)[0])
            function = self.chance.randrange(HOT_FUNCTIONS)
            for _ in range(self.chance.randint(1, 3)):
                if time.monotonic() > self.deadline or not self.edit(path, function):
                    break
            self.rest()


if __name__ == "__main__":
    agent = Agent(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), sys.argv[4:])
    agent.work()
    print(json.dumps({"landed": agent.landed, "blocked": agent.blocked}))
