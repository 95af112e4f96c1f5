"""What `status` and `commit` cost after two sessions have taken turns in one file."""

import statistics

from options import Options
from rig import Rig, milliseconds, print_table

SAVES = (40, 400)
FUNCTIONS = 500
COMMANDS = ("leasefs status", "leasefs commit -m turns")
# Each session rewrites a line in ten functions of its own, so both runs end with changes of one size.
TURNS = """for k in $(seq {saves}); do
    n=$((k % 2 * 10 + k / 2 % 10))
    LEASEFS_SESSION=s$((k % 2)) sed -i "/^def f$n(/{{n;s/+ .*/+ 1000$k/}}" one.py
done"""


def measure(rig: Rig, name: str, saves: int) -> list[float]:
    folder = rig.scratch / name
    folder.mkdir()
    functions = (f"def f{n}(x):\n    y = x + {n}\n    return y\n\n\n" for n in range(FUNCTIONS))
    (folder / "one.py").write_text("".join(functions))
    rig.commit(folder)
    rig.mount(folder)
    rig.run(TURNS.format(saves=saves), folder)
    times = [rig.time(f"LEASEFS_SESSION=s1 {command}", folder) for command in COMMANDS]
    rig.unmount(folder)
    return times


def run(rig: Rig, options: Options) -> None:
    rounds = [
        [measure(rig, f"turns-{number}-{saves}", saves) for saves in SAVES]
        for number in range(options.rounds)
    ]
    rows = []
    for place, command in enumerate(COMMANDS):
        few, many = (statistics.median(one[size][place] for one in rounds) for size in (0, 1))
        rows.append([f"`{command}`", milliseconds(few), milliseconds(many), f"{many / few:.2f}"])
    print_table(["After saves by turns", *(f"{saves} saves" for saves in SAVES), "ratio"], rows)
