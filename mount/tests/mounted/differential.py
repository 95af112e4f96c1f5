"""Makes the same random calls in a mount and in a plain folder, and reports the first difference.

Usage: differential.py MOUNT PLAIN BACKING FIRST_SEED END_SEED
"""

import errno
import mmap
import os
import random
import sys
import time
from multiprocessing import Pipe, Process
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

PROCESSES = 3
STEPS = 120
NAMES = ["a", "b", "c~", "d/e"]
WRITING = [os.O_WRONLY, os.O_RDWR, os.O_RDWR, os.O_WRONLY | os.O_APPEND, os.O_RDWR | os.O_APPEND]
CREATING = [0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_TRUNC, os.O_CREAT | os.O_EXCL]

Call = tuple[Any, ...]


def perform(files: dict[int, int], call: Call) -> object:
    match call:
        case ("open", slot, name, flags):
            files[slot] = os.open(name, flags, 0o644)
        case ("close", slot):
            os.close(files.pop(slot))
        case ("write", slot, data):
            return os.write(files[slot], data)
        case ("pwrite", slot, data, offset):
            return os.pwrite(files[slot], data, offset)
        case ("pread", slot):
            return os.pread(files[slot], 1 << 16, 0)
        case ("ftruncate", slot, size):
            os.ftruncate(files[slot], size)
        case ("fsync", slot):
            os.fsync(files[slot])
        case ("fstat", slot):
            return os.fstat(files[slot]).st_size
        case ("map", slot, data):
            with mmap.mmap(files[slot], 0) as view:
                view[: len(data)] = data[: len(view)]
        case ("cat", name):
            return Path(name).read_bytes()
        case ("stat", name):
            found = os.stat(name)
            return found.st_size, found.st_mode
        case ("list", folder):
            return sorted(os.listdir(folder))
        case (function, *arguments):
            getattr(os, function)(*arguments)
    return None


def serve(calls: Connection) -> None:
    files: dict[int, int] = {}
    while True:
        try:
            calls.send(perform(files, calls.recv()))
        except OSError as error:
            calls.send(errno.errorcode[error.errno or 0])
        except ValueError:
            calls.send("empty")


class Crew:
    """Processes that work in one folder, one call at a time."""

    def __init__(self) -> None:
        self.workers: list[Connection] = []
        for _ in range(PROCESSES):
            ours, theirs = Pipe()
            Process(target=serve, args=(theirs,), daemon=True).start()
            self.workers.append(ours)

    def call(self, worker: int, call: Call) -> object:
        self.workers[worker].send(call)
        return self.workers[worker].recv()


def choose(dice: random.Random, slots: list[int], step: int) -> Call:
    """Keeps clear of the differences that docs/filesystem.md lists."""
    name, other = dice.sample(NAMES, 2)
    data = b"<%d>" % step * dice.choice([1, 2, 900])
    if slots and dice.random() < 0.6:
        slot = dice.choice(slots)
        return dice.choice(
            [
                ("close", slot),
                ("close", slot),
                ("write", slot, data),
                ("write", slot, data),
                ("pwrite", slot, data, dice.randrange(40)),
                ("pread", slot),
                ("ftruncate", slot, dice.randrange(40)),
                ("fsync", slot),
                ("fstat", slot),
                ("map", slot, data),
            ]
        )
    opening = ("open", step, name, dice.choice(WRITING) | dice.choice(CREATING))
    return dice.choice(
        [
            *[opening] * 4,
            *[("cat", name)] * 2,
            ("stat", name),
            ("list", dice.choice([".", "d"])),
            ("truncate", name, dice.randrange(40)),
            ("chmod", name, dice.choice([0o644, 0o755])),
            ("unlink", name),
            ("rename", name if name != "c~" else "a", other),
        ]
    )


def contents(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in NAMES if (folder / name).exists()}


def play(seed: int, crews: list[Crew], mount: Path, plain: Path, backing: Path) -> None:
    dice, history = random.Random(seed), []
    slots: list[list[int]] = [[] for _ in range(PROCESSES)]

    def both(worker: int, call: Call) -> object:
        on_mount, on_disk = (crew.call(worker, call) for crew in crews)
        history.append(f"{worker} {call!s:.70} {on_disk!s:.40}")
        if on_mount != on_disk:
            sys.exit("\n".join([*history, f"seed {seed}: the mount gave {on_mount!s:.200}"]))
        return on_disk

    for crew, root in zip(crews, (mount, plain), strict=True):
        (root / str(seed) / "d").mkdir(parents=True)
        for worker in range(PROCESSES):
            crew.call(worker, ("chdir", root / str(seed)))
    for step in range(STEPS):
        worker = dice.randrange(PROCESSES)
        call = choose(dice, slots[worker], step)
        if both(worker, call) is None and call[0] == "open":
            slots[worker].append(step)
        elif call[0] == "close":
            slots[worker].remove(call[1])
    for worker, left in enumerate(slots):
        for slot in left:
            both(worker, ("close", slot))
    # What was written through a map lands when the kernel releases the file, a moment later.
    for _ in range(500):
        if contents(backing / str(seed)) == contents(plain / str(seed)):
            return
        time.sleep(0.01)
    sys.exit("\n".join([*history, f"seed {seed}: the real folder differs at the end"]))


def main() -> None:
    mount, plain, backing = (Path(path).resolve() for path in sys.argv[1:4])
    crews = [Crew(), Crew()]
    for seed in range(int(sys.argv[4]), int(sys.argv[5])):
        play(seed, crews, mount, plain, backing)
    print("same")


if __name__ == "__main__":
    main()
