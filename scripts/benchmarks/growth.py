"""How cost grows with workspaces, sessions, the depth of a path, a file's size and its conversions."""

import json
import re
import statistics
from pathlib import Path

from bulk import write_sources
from filesystems import NATIVE, Times, Workload, in_turn, mount_copies, ratios
from options import Options
from rig import Rig, milliseconds, print_table
from saves import module, save


def median_time(rig: Rig, script: str, folder: Path, rounds: int) -> float:
    return statistics.median(rig.time(script, folder) for _ in range(rounds))


def total(processes: list[Path], field: str) -> int:
    texts = ((process / "status").read_text() for process in processes)
    return sum(int(re.findall(rf"{field}:\s*(\d+)", text)[0]) for text in texts)


def run_workspaces(rig: Rig, options: Options) -> None:
    """Each workspace has committed a change of a file of its own. One of them goes on saving."""
    root, counts = rig.scratch / "repo", (8, 64)
    root.mkdir()
    for number in range(counts[-1]):
        (root / f"own_{number}.py").write_text(module(100))
    (root / "saved.py").write_text(module(1_000))
    rig.commit(root)
    rig.mount(root)
    processes = rig.processes(root)
    places: list[Path] = []
    rows = []
    for count in counts:
        for number in range(len(places), count):
            places.append(rig.workspace(root, f"task-{number}"))
            change = f"sed -i s/limit/bound/ own_{number}.py; git commit -qam change"
            rig.run(change, places[-1], f"task-{number}")
        rig.run("sleep 4; leasefs status", root)
        memory, threads = total(processes, "VmRSS"), total(processes, "Threads")
        saves = save(rig, "saver", [(places[0] / "saved.py", 50)], 50 * options.rounds, 0.02)
        listing = median_time(rig, "leasefs workspace list", root, options.rounds) / count
        times = map(milliseconds, (statistics.median(saves), listing))
        rows.append([str(count), *times, f"{memory / 1024:.0f} MiB", str(threads)])
    print_table(["Workspaces", "a save", "`workspace list`, for each", "memory", "threads"], rows)


def run_sessions(_: Rig, options: Options) -> None:
    """Each session has changed a function of one file. Two have committed, and one has undone."""
    rows = []
    for count in 10, 100:
        with Rig(options.binary) as rig:
            root = rig.scratch / "repo"
            root.mkdir()
            (root / "shared.py").write_text(module(1_000))
            rig.commit(root)
            rig.mount(root)
            for number in range(count):
                rig.run(f"sed -i 's/({number}, 0)/({number}, 1)/' shared.py", root, f"s{number}")
            for number, command in enumerate(("commit -m one", "commit -m two", "undo --all")):
                rig.run(f"leasefs {command}", root, f"s{number}")
            first = rig.time("leasefs status", root)
            later = median_time(rig, "leasefs status", root, options.rounds)
            assert len(json.loads(rig.run("leasefs status --json", root))["work"]) == count - 3
            rows.append([str(count), milliseconds(first), milliseconds(later)])
    print_table(["Sessions", "the first `status`", "later ones"], rows)


def nest(depth: int) -> Workload:
    path = "/".join(["d"] * depth)
    script = f"mkdir -p {path}; echo 'N = 1' > {path}/a.py; sed -i s/1/2/ {path}/a.py; rm -r d"
    return Workload(f"depth-{depth}", f"make, edit and remove a file {depth:,} folders deep", script)


def append(mebibytes: int) -> Workload:
    return Workload(
        f"append-{mebibytes}",
        f"100 appends to a governed file of {mebibytes} MiB",
        "for n in $(seq 100); do echo $n >> results.txt; done",
        before=f"head -c {mebibytes * 3 << 18} /dev/urandom | base64 > results.txt",
        after="rm results.txt",
    )


def converted(title: str, attribute: str) -> Workload:
    return Workload(
        attribute,
        f"`sed -i` and `git checkout .` on 500 files, {title}",
        "sed -i s/limit/bound/ package/*/*.py; git checkout -q .",
        before=f"git config filter.same.clean cat; git config filter.same.smudge cat; "
        f"echo '*.py {attribute}' > .gitattributes; cp -r ../source/ package; git add -A; "
        "git commit -qm add; rm -r package; git checkout -q .",
        after="git rm -qr package .gitattributes; git commit -qm remove",
    )


def run_shapes(rig: Rig, options: Options) -> None:
    workloads = [nest(100), nest(1_000), append(3), append(30)]
    conversions = ("unconverted", "-text"), ("`eol=crlf`", "eol=crlf"), ("filtered", "filter=same")
    workloads += [converted(*conversion) for conversion in conversions]
    write_sources(rig.scratch / "source", 500)
    (rig.scratch / "disk").mkdir()
    folders = mount_copies(rig, [name for name in options.filesystems if name != NATIVE])
    times: Times = {}
    for number in range(options.rounds):
        for workload in workloads:
            for name in in_turn(list(folders), number):
                times.setdefault((workload.key, name), []).append(workload.time(rig, folders[name]))
    names = list(folders)
    print_table(["Work", *names], (ratios(workload, names, times) for workload in workloads))
