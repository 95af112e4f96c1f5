"""Loads the dashboard in Chromium, on a real mount whose log holds a million rows."""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

SESSIONS = 5
FILES = 10
FUNCTIONS = 40
LOG_SPAN_NS = 29 * 24 * 3600 * 10**9
WINDOWS = ("1h", "24h", "7d", "30d")
# A row's kind and the store's code for its figure. Every row counts towards one: the worst case.
MIX = [("edit", 3)] * 17 + [("collision", 1), ("unmanaged_write", 2), ("handoff", 4)]
CHROMIUM_FLAGS = [
    "--headless",
    "--window-size=1440,1200",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
]
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Scratch:
    """A repository with its own home and state. The stack ends all that is started in it."""

    def __init__(self, binary: Path, stack: ExitStack) -> None:
        self.stack = stack
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="leasefs-bench-")))
        self.root = self.home / "repo"
        self.env = {
            "PATH": f"{binary.resolve().parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "LEASEFS_HOME": str(self.home / "state"),
        }

    def run(self, script: str, session: str = "bench") -> None:
        env = {**self.env, "LEASEFS_SESSION": session}
        subprocess.run(script, shell=True, cwd=self.home, env=env, check=True, timeout=120, capture_output=True)

    def start(self, command: list[str], folder: Path) -> Iterator[str]:
        """Gives the lines that it prints."""
        child = subprocess.Popen(command, cwd=folder, env=self.env, stdout=subprocess.PIPE, text=True)
        self.stack.enter_context(child)
        self.stack.callback(child.terminate)
        assert child.stdout
        return child.stdout


def log_rows(count: int) -> Iterator[tuple[int, int, str | None, str]]:
    start = time.time_ns() - LOG_SPAN_NS
    for n in range(count):
        at = start + LOG_SPAN_NS * n // count
        kind, figure = MIX[n % len(MIX)]
        node = f"py:m{n // 20 % FILES}.py::f{n // 200 % FUNCTIONS}"
        entry = {
            "at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at // 10**9)),
            "kind": kind,
            "agent": {"session": f"agent-{n % SESSIONS}", "agent_kind": "script", "intent": "Fill the log"},
            "node_id": node,
            "detail": f"changed {node}",
        }
        yield at, figure, node if kind == "collision" else None, json.dumps(entry)


def mount_with_history(scratch: Scratch, rows: int) -> None:
    scratch.root.mkdir()
    source = "".join(f"def f{n}():\n    return {n}\n\n\n" for n in range(FUNCTIONS))
    for n in range(FILES):
        (scratch.root / f"m{n}.py").write_text(source)
    scratch.run("cd repo && git init -q && git add . && git -c user.name=b -c user.email=b@example.com commit -qm start")
    scratch.run("leasefs mount repo && leasefs unmount repo")
    (database,) = (scratch.home / "state").rglob("fleet.db")
    with closing(sqlite3.connect(database)) as sql, sql:
        sql.executemany("INSERT INTO log (at, figure, contested, entry) VALUES (?, ?, ?, ?)", log_rows(rows))
    scratch.run("leasefs mount repo")
    scratch.stack.callback(scratch.run, "leasefs unmount repo || leasefs unmount --lazy repo")
    for n in range(SESSIONS):
        scratch.run(f"sed -i 's/return {n}$/return -1/' repo/*.py", session=f"agent-{n}")


def call(url: str, body: object = None, method: str | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with LOOPBACK.open(urllib.request.Request(url, data, method=method), timeout=120) as response:
        return json.load(response)


def open_browser(scratch: Scratch) -> str:
    """Gives the URL of a WebDriver session."""
    lines = scratch.start(["chromedriver", "--port=0"], scratch.home)
    port = next(line for line in lines if "successfully on port" in line).split()[-1].rstrip(".")
    flags = CHROMIUM_FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
    wishes = {"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}
    sessions = f"http://127.0.0.1:{port}/session"
    session = f"{sessions}/{call(sessions, wishes)['value']['sessionId']}"
    scratch.stack.callback(call, session, method="DELETE")
    return session


def load(browser: str, page: str) -> tuple[float, float]:
    """Milliseconds from the start of navigation to the last byte of HTML, and to the load event."""
    call(f"{browser}/url", {"url": "about:blank"})
    time.sleep(0.5)
    call(f"{browser}/url", {"url": page})
    script = """const timing = performance.getEntriesByType("navigation")[0];
        return [timing.responseEnd, timing.loadEventStart, document.querySelectorAll(".leases li").length]"""
    html, loaded, leases = call(f"{browser}/execute/sync", {"script": script, "args": []})["value"]
    assert leases == SESSIONS * FILES, f"the page shows {leases} leases"
    return html, loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--loads", type=int, default=11, help="for each window")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        scratch = Scratch(arguments.binary, stack)
        mount_with_history(scratch, arguments.rows)
        link = next(scratch.start(["leasefs", "dashboard", "--listen", "0"], scratch.root))
        site = link.partition("/protection")[0]
        browser = open_browser(scratch)
        print("| Window | Rows counted | HTML, median | Loaded, median | Loaded, slowest |\n|---|---|---|---|---|")
        for window in WINDOWS:
            times = [load(browser, f"{site}/protection?window={window}") for _ in range(arguments.loads)]
            html, loaded = zip(*times, strict=True)
            rows = sum(call(f"{site}/api/protection?window={window}").values())
            figures = (statistics.median(html), statistics.median(loaded), max(loaded))
            print(f"| {window} | {rows:,} | " + " | ".join(f"{ms:.0f} ms" for ms in figures) + " |")


if __name__ == "__main__":
    main()
