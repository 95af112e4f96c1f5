"""A scratch folder with its own home and state, and the mounts in it."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

PATIENCE = 600


class Rig:
    def __init__(self, binary: Path) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="leasefs-bench-"))
        self.mounts: list[Path] = []
        self.environment = {
            "PATH": f"{binary.parent}:{os.environ['PATH']}",
            "HOME": str(self.scratch),
            "LEASEFS_HOME": str(self.scratch / "state"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }
        identity = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        (self.scratch / ".gitconfig").write_text(identity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for mount in self.mounts:
            subprocess.run(["fusermount3", "-uz", mount], check=False, capture_output=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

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

    def time(self, script: str, folder: Path | None = None) -> float:
        start = time.perf_counter()
        self.run(script, folder)
        return time.perf_counter() - start

    def commit(self, folder: Path) -> None:
        """Makes the folder a repository that ignores `/ignored/`."""
        (folder / ".gitignore").write_text("/ignored/\n")
        self.run("git init -q && git add -A && git commit -qm start", folder)

    def mount(self, folder: Path) -> int:
        """Mounts leasefs in place, limited to 1,024 descriptors, and returns its process id."""
        command = f"leasefs mount --json {shlex.quote(str(folder))}"
        self.mounts.append(folder)
        return int(json.loads(self.run(f"ulimit -n 1024; {command}"))["pid"])

    def unmount(self, folder: Path) -> None:
        self.run(f"leasefs unmount {shlex.quote(str(folder))}")
        self.mounts.remove(folder)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"
