"""A scratch folder with its own home and state, and the mounts in it."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Self

PATIENCE = 600


class Rig:
    """Leaving it ends all that was started in it, last first."""

    def __init__(self, binary: Path) -> None:
        # So that a time-out unmounts, as Ctrl-C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.scratch = Path(tempfile.mkdtemp(prefix="leasefs-bench-"))
        self.stack = ExitStack()
        self.stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        # A link, so that the binary may have any name.
        (self.scratch / "bin").mkdir()
        (self.scratch / "bin/leasefs").symlink_to(binary.resolve())
        self.environment = {
            "PATH": f"{self.scratch / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.scratch),
            "TMPDIR": str(self.scratch),
            "LEASEFS_HOME": str(self.scratch / "state"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }
        identity = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        (self.scratch / ".gitconfig").write_text(identity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def session(self, name: str) -> dict[str, str]:
        return {**self.environment, "LEASEFS_SESSION": name}

    def run(self, script: str, folder: Path | None = None, session: str = "bench") -> str:
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=folder or self.scratch,
            env=self.session(session),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(f"`{script}` exited {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout

    def start(
        self, command: list[str], folder: Path, session: str = "bench"
    ) -> subprocess.Popen[str]:
        """Leaves the command running, with pipes to its stdin and stdout."""
        pipe, environment = subprocess.PIPE, self.session(session)
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True
        )
        self.stack.enter_context(child)
        self.stack.callback(child.terminate)
        return child

    def time(self, script: str, folder: Path | None = None) -> float:
        start = time.perf_counter()
        self.run(script, folder)
        return time.perf_counter() - start

    def commit(self, folder: Path) -> None:
        """Makes the folder a repository that ignores `/ignored/` and `node_modules/`."""
        (folder / ".gitignore").write_text("/ignored/\nnode_modules/\n")
        self.run("git init -q && git add -A && git commit -qm start", folder)

    def mount(self, folder: Path) -> None:
        """Mounts leasefs in place, limited to 1,024 descriptors."""
        self.unmount_on_exit(folder)
        self.run(f"ulimit -n 1024; leasefs mount {shlex.quote(str(folder))}")

    def workspace(self, folder: Path, name: str) -> Path:
        return Path(self.run(f"leasefs workspace add {name}", folder, name).splitlines()[-1])

    def unmount(self, folder: Path) -> None:
        self.run(f"leasefs unmount {shlex.quote(str(folder))}")

    def unmount_on_exit(self, folder: Path) -> None:
        command = ["fusermount3", "-uz", str(folder)]
        self.stack.callback(subprocess.run, command, check=False, capture_output=True)

    def processes(self, folder: Path) -> list[Path]:
        """The folders in /proc of the processes behind a mount."""
        mount = json.loads(self.run("leasefs status --json", folder))["mount"]
        return [Path(f"/proc/{mount[key]}") for key in ("pid", "engine_pid")]


def peak_mebibytes(processes: list[Path]) -> float:
    """The sum of each one's peak."""
    peaks = (re.findall(r"VmHWM:\s*(\d+)", (one / "status").read_text()) for one in processes)
    return sum(int(peak) for (peak,) in peaks) / 1024


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print()
    for row in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(row)} |", flush=True)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"
