"""Measures grants in a fleet: real daemons, real mounts, and a scratch PostgreSQL on loopback.

A grant is a save of a function that nobody holds, timed from open to close.
"""

import argparse
import itertools
import os
import secrets
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from rig import PATIENCE, Rig, print_table

NOBODY = 65534
FUNCTIONS_PER_FILE = 10
SAVES_IN_TURN = 192

# For each "grant N" or "held N" on stdin, it makes N saves and prints their seconds, or "refused".
WRITER = """
import os, sys, time
per_file, granted, version = int(sys.argv[1]), 0, 0
for line in sys.stdin:
    kind, count = line.split()
    results = []
    for _ in range(int(count)):
        granted += kind == "grant"
        version += 1
        file, function = divmod(granted - 1, per_file)
        path = f"{os.environ['LEASEFS_SESSION']}_{file}.py"
        with open(path) as source:
            text = source.read().replace(f"f{function}():\\n    return ", f"f{function}():\\n    return {version} + ")
        start = time.perf_counter()
        try:
            with open(path, "w") as target:
                target.write(text)
            results.append(time.perf_counter() - start)
        except PermissionError:
            results.append("refused")
    print(*results, flush=True)
"""


@contextmanager
def postgres() -> Iterator[str]:
    """Gives the URL of a server with default settings, so every commit waits for the disk."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if not initdb:
        sys.exit("PostgreSQL is not installed; scripts/test installs it")
    programs = Path(initdb).parent
    user = NOBODY if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="leasefs-bench-") as folder:
        if user:
            os.chown(folder, user, user)
        password = secrets.token_hex(8)
        Path(folder, "password").write_text(password)

        def run(program: str, *arguments: str) -> None:
            command, env = [str(programs / program), *arguments], {"PGDATA": f"{folder}/data"}
            quiet = subprocess.DEVNULL
            subprocess.run(
                command, env=env, user=user, cwd="/", stdout=quiet, timeout=PATIENCE, check=True
            )

        login = ["-U", "leasefs", "-A", "scram-sha-256", f"--pwfile={folder}/password"]
        run("initdb", "--no-sync", *login)
        options = f"-h 127.0.0.1 -p {port} -k ''"
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgres://leasefs:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class Checkout:
    """A mounted repository with files of its own, and one session that writes to them."""

    def __init__(self, rig: Rig, root: Path, grants: int) -> None:
        root.mkdir()
        text = "".join(f"def f{n}():\n    return 0\n\n\n" for n in range(FUNCTIONS_PER_FILE))
        for file in range(grants // FUNCTIONS_PER_FILE + 1):
            (root / f"{root.name}_{file}.py").write_text(text)
        (root / "leasefs.toml").write_text('[fleet]\nid = "bench"\n')
        rig.commit(root)
        rig.run(f"git branch -m {root.name}", root)
        rig.mount(root)
        rig.stack.callback(rig.unmount, root)
        writer = [sys.executable, "-ISc", WRITER, str(FUNCTIONS_PER_FILE)]
        self.writer = rig.start(writer, root, root.name)

    def save(self, kind: str, count: int = 1) -> list[float | None]:
        """Each save's milliseconds, or None if it was refused."""
        assert self.writer.stdin and self.writer.stdout
        print(kind, count, file=self.writer.stdin, flush=True)
        words = self.writer.stdout.readline().split() or sys.exit("a writer failed")
        return [None if word == "refused" else float(word) * 1000 for word in words]


def spread(times: list[float | None]) -> str:
    landed = [ms for ms in times if ms is not None]
    cuts = statistics.quantiles(landed, n=100, method="inclusive")
    return f"{cuts[49]:.1f} / {cuts[98]:.1f}"


def measure(binary: Path, store: str, daemons: int, grants: int) -> list[str]:
    with Rig(binary) as rig:
        if store == "postgresql":
            rig.environment["LEASEFS_DATABASE_URL"] = rig.stack.enter_context(postgres())
        each = max(grants // daemons, 1)
        files_for = 2 + each + SAVES_IN_TURN // daemons
        fleet = [Checkout(rig, rig.scratch / f"c{n}", files_for) for n in range(daemons)]
        for checkout in fleet:
            checkout.save("grant")

        def in_turn(kind: str) -> list[float | None]:
            times = []
            for checkout in itertools.islice(itertools.cycle(fleet), SAVES_IN_TURN):
                time.sleep(0.025)
                times += checkout.save(kind)
            return times

        held, single = in_turn("held"), in_turn("grant")
        with ThreadPoolExecutor(daemons) as pool:
            start = time.perf_counter()
            batches = list(pool.map(lambda checkout: checkout.save("grant", each), fleet))
            seconds = time.perf_counter() - start
        together = [ms for batch in batches for ms in batch]
        rate = (len(together) - together.count(None)) / seconds
        refused = (held + single + together).count(None)
        cells = [spread(held), spread(single), spread(together), f"{rate:.0f}", str(refused)]
        return [store, str(daemons), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-fleet", description=__doc__)
    stores = ["sqlite", "postgresql"]
    parser.add_argument("binary", type=Path, help="given by scripts/bench-fleet")
    parser.add_argument("--stores", nargs="+", choices=stores, default=stores)
    parser.add_argument("--daemons", nargs="+", type=int, default=[1, 8, 64])
    parser.add_argument(
        "--grants", type=int, default=1024, help="in all, while every daemon writes"
    )
    arguments = parser.parse_args()
    if min(arguments.daemons) < 1 or arguments.grants < 2:
        parser.error("it takes at least one daemon and two grants")

    print(f"{os.cpu_count()} CPUs; times are median / p99 in ms")
    cases = itertools.product(arguments.stores, arguments.daemons)
    print_table(
        [
            "Store",
            "Daemons",
            "Held save",
            "Grant, in turn",
            "Grant, all at once",
            "Grants a second",
            "Refused",
        ],
        (measure(arguments.binary, store, daemons, arguments.grants) for store, daemons in cases),
    )


if __name__ == "__main__":
    main()
