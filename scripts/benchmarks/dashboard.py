"""Times the dashboard in Chromium: 100 sessions, 10,000 leases and a million rows in the log."""

import argparse
import json
import os
import sqlite3
import statistics
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rig import Rig, print_table

SESSIONS = 100
FILES = 500
FUNCTIONS = 20
LOG_SPAN_NS = 29 * 24 * 3600 * 10**9
VIEWS = (
    "window=24h",
    "window=30d",
    "leases=150",
    "session=agent-42",
    "q=m123.py",
    "q=nowhere",
)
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
# Resolves with the time from the start of the page's next update until it has been drawn.
NEXT_UPDATE = """const done = arguments[0];
    new PerformanceObserver((list, observer) => {
        observer.disconnect();
        const [{ startTime }] = list.getEntries();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - startTime)));
    }).observe({ type: "measure" });"""
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def log_rows(count: int) -> Iterator[tuple[int, int, str | None, str]]:
    start = time.time_ns() - LOG_SPAN_NS
    for n in range(count):
        at = start + LOG_SPAN_NS * n // count
        kind, figure = MIX[n % len(MIX)]
        node = f"py:m{n // 20 % FILES}.py::f{n // 200 % FUNCTIONS}"
        entry = {
            "at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at // 10**9)),
            "kind": kind,
            "agent": {
                "session": f"agent-{n % SESSIONS}",
                "agent_kind": "script",
                "intent": "Fill the log",
            },
            "node_id": node,
            "detail": f"changed {node}",
        }
        yield at, figure, node if kind == "collision" else None, json.dumps(entry)


def mount_with_history(rig: Rig, root: Path, rows: int) -> None:
    root.mkdir()
    source = "".join(f"def f{n}():\n    return {n}\n\n\n" for n in range(FUNCTIONS))
    for n in range(FILES):
        (root / f"m{n}.py").write_text(source)
    (root / "leasefs.toml").write_text('[collision]\nwindow = "6h"\n')
    rig.commit(root)
    rig.mount(root)
    rig.unmount(root)
    (database,) = (rig.scratch / "state").rglob("fleet.db")
    with closing(sqlite3.connect(database)) as sql, sql:
        sql.executemany(
            "INSERT INTO log (at, figure, contested, entry) VALUES (?, ?, ?, ?)", log_rows(rows)
        )
    rig.mount(root)
    for n in range(SESSIONS):
        own = " ".join(f"m{file}.py" for file in range(n, FILES, SESSIONS))
        rig.run(f"sed -i 's/return /return 1 + /' {own}", root, f"agent-{n}")
    status = json.loads(rig.run("leasefs status --json", root))
    assert len(status["leases"]) == FILES * FUNCTIONS and len(status["work"]) == SESSIONS


def call(url: str, body: object = None, method: str | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with LOOPBACK.open(urllib.request.Request(url, data, method=method), timeout=120) as response:
        return json.load(response)


def open_browser(rig: Rig) -> str:
    """Gives the URL of a WebDriver session."""
    lines = rig.start(["chromedriver", "--port=0"], rig.scratch).stdout
    assert lines
    port = next(line for line in lines if "successfully on port" in line).split()[-1].rstrip(".")
    flags = CHROMIUM_FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
    wishes = {"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}
    sessions = f"http://127.0.0.1:{port}/session"
    session = f"{sessions}/{call(sessions, wishes)['value']['sessionId']}"
    rig.stack.callback(call, session, method="DELETE")
    return session


def load(browser: str, page: str) -> float:
    """Milliseconds from the start of navigation to the load event."""
    call(f"{browser}/url", {"url": page})
    script = """return [performance.getEntriesByType("navigation")[0].loadEventStart,
        document.getElementById("pulse").textContent]"""
    loaded, state = call(f"{browser}/execute/sync", {"script": script, "args": []})["value"]
    assert state == "Live", f"the page says {state}"
    return float(loaded)


def update(rig: Rig, root: Path, browser: str) -> float:
    """Saves a change, and gives the milliseconds that the page's next update takes."""
    rig.run("sed -i '2s/return /return 1 + /' m42.py", root, "agent-42")
    return float(call(f"{browser}/execute/async", {"script": NEXT_UPDATE, "args": []})["value"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-dashboard", description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--updates", type=int, default=11, help="for each view")
    arguments = parser.parse_args()
    with Rig(arguments.binary) as rig:
        root = rig.scratch / "repo"
        mount_with_history(rig, root, arguments.rows)
        printed = rig.start(["leasefs", "dashboard", "--listen", "0"], root).stdout
        assert printed
        site = printed.readline().partition("/protection")[0]
        browser = open_browser(rig)
        table = []
        for view in VIEWS:
            loaded = statistics.median(load(browser, f"{site}/protection?{view}") for _ in range(3))
            times = [update(rig, root, browser) for _ in range(arguments.updates)]
            figures = (statistics.median(times), max(times), loaded)
            table.append([f"`?{view}`", *(f"{ms:.0f} ms" for ms in figures)])
    print_table(["View", "Update, median", "Update, slowest", "First load, median"], table)


if __name__ == "__main__":
    main()
