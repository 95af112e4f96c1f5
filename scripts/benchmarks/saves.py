"""How long governed saves and commands take, alone and under load."""

import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

from filesystems import NATIVE, in_turn, mount_copies
from options import Options
from rig import PATIENCE, Rig, milliseconds, percentile, print_table

SESSIONS = 64
FUNCTION = '''def function_{0}(items, limit):
    """Sums the items that are under the limit."""
    step = ({0}, 0)
    total = 0
    for item in items:
        if item < limit:
            total += item * {0}
    return total, step


'''


def module(lines: int) -> str:
    return "".join(FUNCTION.format(number) for number in range(lines // FUNCTION.count("\n")))


def run_side_by_side(rig: Rig, options: Options, scale: int) -> None:
    """One save on each filesystem and binary, in short turns, so that all meet the same noise."""

    def serve(own: Rig, filesystems: list[str]) -> dict[str, Path]:
        (own.scratch / "disk").mkdir()
        (own.scratch / "disk/saved.py").write_text(module(1_000 * scale))
        return mount_copies(own, filesystems)

    folders = serve(rig, [name for name in options.filesystems if name != NATIVE])
    rigs = dict.fromkeys(folders, rig)
    if options.against:
        other = rigs[str(options.against)] = rig.stack.enter_context(Rig(options.against))
        folders[str(options.against)] = serve(other, ["leasefs"])["leasefs"]
    paths = {name: folder / "saved.py" for name, folder in folders.items()}
    for name, own in rigs.items():
        save(own, "peer", [(paths[name], 1)], 0, 0)
    times: dict[str, list[float]] = {name: [] for name in rigs}
    for turn in range(3 * options.rounds):
        for name in in_turn(list(rigs), turn):
            times[name] += save(rigs[name], "saver", [(paths[name], 50)], 25, 0.02)
    disk = statistics.median(times["disk"])
    rows = []
    for name, own_times in times.items():
        median = statistics.median(own_times)
        rows.append(
            [name, *map(milliseconds, (median, median - disk, percentile(own_times, 0.99)))]
        )
    title = f"{1_000 * scale:,} lines, a peer holding another function"
    print_table([title, "median", "added", "p99"], rows)


def run(rig: Rig, options: Options) -> None:
    rounds = options.rounds
    native, mounted = rig.scratch / "native", rig.scratch / "leasefs"
    for folder in native, mounted:
        folder.mkdir()
        for name in (
            "small",
            "leased",
            "shared",
            *(f"{k}{n}" for k in ("paced", "busy") for n in range(SESSIONS)),
        ):
            (folder / f"{name}.py").write_text(module(1_000))
        (folder / "large.py").write_text(module(10_000))
    rig.commit(mounted)
    rig.mount(mounted)
    for name in "small", "large", "leased":
        save(rig, "peer", [(mounted / f"{name}.py", 1)], 0, 0)
    firsts = [
        save(rig, "peer", [(mounted / f"paced{n}.py", 1)], 0, 0)[0]
        for n in range(min(3 * rounds, SESSIONS))
    ]

    def row(title: str, targets: list[tuple[str, int]], count: int, pause: float) -> list[str]:
        cells = [title]
        for folder in native, mounted:
            # Without leasefs, sessions that share a file tear it and lose each other's edits.
            if folder == native and len(dict(targets)) < len(targets):
                cells += ["", ""]
                continue
            times = save(
                rig, targets[0][0], [(folder / f"{n}.py", f) for n, f in targets], count, pause
            )
            cells += [milliseconds(statistics.median(times)), milliseconds(percentile(times, 0.99))]
        return cells

    many = range(SESSIONS)
    rows = [
        row("1,000 lines, a peer holding another function", [("small", 50)], 70 * rounds, 0.02),
        [
            "1,000 lines, its first save since mounting",
            "",
            "",
            milliseconds(statistics.median(firsts)),
            "",
        ],
        row("10,000 lines, a peer holding another function", [("large", 500)], 30 * rounds, 0.04),
        row(
            "64 sessions, a file each, 2 saves a second each",
            [(f"paced{n}", 50) for n in many],
            2 * rounds,
            1,
        ),
        row(
            "64 sessions, one file, 2 saves a second each",
            [("shared", n) for n in many],
            2 * rounds,
            1,
        ),
        row("64 sessions, a file each, no pause", [(f"busy{n}", 50) for n in many], 2 * rounds, 0),
    ]
    commands = time_commands(rig, mounted, rounds)
    take_leases(rig, mounted)
    rows.append(row("1,000 lines, 10,000 leases live", [("leased", 50)], 70 * rounds, 0.02))
    print_table(["Save", "disk median", "disk p99", "leasefs median", "leasefs p99"], rows)
    print_table(["Call, with the shell that starts it", "median"], commands)


def save(
    rig: Rig, session: str, targets: list[tuple[Path, int]], count: int, pause: float
) -> list[float]:
    """Has a session per target save at once, and checks that every last edit is there.

    Each session's first save is timed only when it is the only one.
    """
    saver = [sys.executable, "-IS", str(Path(__file__).with_name("saver.py"))]
    savers = [
        subprocess.Popen(
            [*saver, str(path), str(function), str(count), str(pause)],
            env=rig.session(f"{session}-{number}"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        for number, (path, function) in enumerate(targets)
    ]
    first_times = [float(process.stdout.readline()) for process in savers if process.stdout]
    for pipe in filter(None, (process.stdin for process in savers)):
        pipe.close()
    times = [
        float(time) for process in savers for line in process.stdout or [] for time in line.split()
    ]
    for process, (path, function) in zip(savers, targets, strict=True):
        if (
            process.wait(PATIENCE) != 0
            or f"step = ({function}, {count + 1})" not in path.read_text()
        ):
            raise SystemExit(f"an edit of function {function} in {path} was refused or lost")
    return times or first_times


def take_leases(rig: Rig, folder: Path) -> None:
    (rig.scratch / "new.py").write_text(module(1_000))
    # Each file differs, so that none passes for a copy of another.
    rig.run(
        'for n in $(seq 100); do sed "s/total/total$n/" ../new.py > new$n.py; done',
        folder,
        "holder",
    )
    leases = len(json.loads(rig.run("leasefs status --json", folder))["leases"])
    if leases < 10_000:
        raise SystemExit(f"only {leases} leases were taken")


def time_commands(rig: Rig, folder: Path, rounds: int) -> list[list[str]]:
    edit = {"file_path": str(folder / "small.py"), "old_string": "(70, 0)", "new_string": "(70, 1)"}
    event = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": str(folder)}
    payload = shlex.quote(json.dumps({**event, "tool_name": "Edit", "tool_input": edit}))
    commands = {
        "`/bin/true`": "/bin/true",
        "`leasefs inbox`": "leasefs inbox",
        "`leasefs status`, about 200 sessions": "leasefs status",
        "`leasefs hook claude-code`, before an edit": f"printf %s {payload} | leasefs hook claude-code",
    }
    return [
        [
            title,
            milliseconds(statistics.median(rig.time(script, folder) for _ in range(10 * rounds))),
        ]
        for title, script in commands.items()
    ]
