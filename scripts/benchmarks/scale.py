"""Mount time, memory and descriptors on a very large repository."""

import statistics
from time import perf_counter

from options import Options
from rig import Rig, milliseconds, peak_mebibytes, print_table


def run(rig: Rig, options: Options) -> None:
    rows = [measure(rig, count, options.rounds) for count in (100, 200_000)]
    print_table(["Files", "`leasefs mount`", "peak memory", "descriptors"], rows)


def measure(rig: Rig, count: int, rounds: int) -> list[str]:
    root = rig.scratch / str(count)
    for number in range(count):
        folder = root / f"package_{number // 2000}" / f"module_{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        (folder / f"source_file_{number}.py").write_text(f"VALUE = {number % 100}\n")
    rig.commit(root)
    rig.run("sync")

    times = []
    for _ in range(rounds):
        start = perf_counter()
        rig.mount(root)
        times.append(perf_counter() - start)
        rig.unmount(root)

    rig.mount(root)
    processes = rig.processes(root)
    rig.run("git status --porcelain; rg -c VALUE . >/dev/null", root)
    descriptors = sum(len(list((process / "fd").iterdir())) for process in processes)
    return [
        f"{count:,}",
        milliseconds(statistics.median(times)),
        f"{peak_mebibytes(processes):.0f} MiB",
        str(descriptors),
    ]
