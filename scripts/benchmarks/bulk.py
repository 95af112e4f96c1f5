"""Changes to thousands of governed files at once, and how their cost grows."""

import random
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from filesystems import NATIVE, Times, Workload, in_turn, mount_copies, ratios
from options import Options
from rig import Rig, milliseconds, peak_mebibytes, print_table

FILES = 2_000
FILES_PER_FOLDER = 50
WORKSPACES = 8
FUNCTION = '''def function_{file}_{number}(items, limit):
    """Sums the items that are under the limit."""
    total = 0
    for item in items:
        if item < limit:
            total += item * {number}
    return total


'''
# Each starts from what the one before left.
WORKLOADS = [
    Workload("cp", "`cp -r` them in", "cp -r ../source/ package"),
    Workload("commit", "`git add -A` and commit", "git add -A; git commit -qm add"),
    Workload(
        "sed",
        "`sed -i` on all",
        "find package -name '*.py' -exec sed -i 's/total = 0/total = 1/' {} +",
    ),
    Workload("checkout", "`git checkout .`", "git checkout -q .", after="git diff --quiet"),
    Workload("rm", "`rm -rf`", "rm -rf package"),
]


def run(rig: Rig, options: Options) -> None:
    shown = [workload for workload in WORKLOADS if options.wants(workload.key)]
    needed = WORKLOADS[: WORKLOADS.index(shown[-1]) + 1]
    names = ["disk", *(name for name in options.filesystems if name != NATIVE)]
    by_size: dict[int, Times] = {}
    for scale in options.scales:
        size = FILES * scale
        source = rig.scratch / str(size)
        write_sources(source, size)
        times, peaks = measure(options.at(scale), source, needed, names)
        rows = [ratios(workload, names, times) for workload in shown]
        if peaks:
            memory = [f"{max(peaks):.0f} MiB" if name == "leasefs" else "" for name in names]
            rows.append(["peak memory of both processes, with that status", *memory])
            share = f"{statistics.median(times['status', 'leasefs']):.2f}"
            status = [share if name == "leasefs" else "" for name in names]
            rows.insert(-1, ["`status --json` after the copy, as a ratio to the copy", *status])
            longest = milliseconds(statistics.median(times["longest save", "leasefs"]))
            saves = [longest if name == "leasefs" else "" for name in names]
            rows.insert(-1, ["the slowest save during that status", *saves])
        print_table([f"{size:,} governed files", *names], rows)
        by_size[size] = times

    few, many = min(by_size), max(by_size)

    def growth(workload: Workload, name: str) -> str:
        small, large = (statistics.median(by_size[n][workload.key, name]) for n in (few, many))
        return f"{large / small:.1f}"

    if many > few:
        print_table(
            [f"Time for {many / few:g} times the files", *names],
            ([workload.name, *(growth(workload, name) for name in names)] for workload in shown),
        )


def measure(
    options: Options, source: Path, workloads: list[Workload], names: list[str]
) -> tuple[Times, list[float]]:
    """Every round has new repositories and mounts, so that none has met these texts before.

    A filesystem does all its work in one go, so whatever it puts off slows only itself.
    """
    times: Times = {}
    peaks = []
    for number in range(options.rounds):
        with Rig(options.binary) as rig:
            (rig.scratch / "source").symlink_to(source)
            folders = mount_beside_workspaces(rig, names[1:])
            for name in in_turn(names, number):
                processes = rig.processes(folders[name]) if name == "leasefs" else []
                for workload in workloads:
                    elapsed = workload.time(rig, folders[name])
                    times.setdefault((workload.key, name), []).append(elapsed)
                    if processes and workload.key == "cp":
                        status, longest = status_beside_saves(rig, folders[name])
                        times.setdefault(("longest save", name), []).append(longest)
                        times.setdefault(("status", name), []).append(status / elapsed)
                if processes:
                    peaks.append(peak_mebibytes(processes))
                    rig.unmount(folders[name])
                rig.run("sync")
    return times, peaks


def status_beside_saves(rig: Rig, folder: Path) -> tuple[float, float]:
    """The time of `status --json`, and of the slowest save that was made meanwhile."""
    start, longest = time.perf_counter(), 0.0
    status = rig.start(["sh", "-c", "leasefs status --json >/dev/null"], folder)
    while True:
        longest = max(longest, rig.time("echo $$ > meanwhile.txt", folder))
        with suppress(subprocess.TimeoutExpired):
            if status.wait(0.02) != 0:
                raise SystemExit("`leasefs status --json` failed")
            return time.perf_counter() - start, longest


def mount_beside_workspaces(rig: Rig, filesystems: list[str]) -> dict[str, Path]:
    """Under leasefs, each workspace has an uncommitted change in a file of its own."""
    (rig.scratch / "disk").mkdir()
    for number in range(WORKSPACES):
        text = FUNCTION.format(file=number, number=0)
        (rig.scratch / f"disk/own_{number}.py").write_text(text)
    folders = mount_copies(rig, filesystems)
    for number in range(WORKSPACES if "leasefs" in folders else 0):
        name = f"task-{number}"
        place = rig.workspace(folders["leasefs"], name)
        rig.run(f"sed -i s/limit/bound/ own_{number}.py", place, name)
    return folders


def write_sources(folder: Path, count: int) -> None:
    """Python files of 2 to 12 KB, no two alike, and the same in every run."""
    sizes = random.Random(0)
    for file in range(count):
        path = folder / f"part_{file // FILES_PER_FOLDER}" / f"module_{file}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        text, size = "import os\n\n\n", sizes.randint(2_000, 11_750)
        while len(text) < size:
            text += FUNCTION.format(file=file, number=len(text))
        path.write_text(text)
