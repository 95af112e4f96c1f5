"""A mounted scratch repository, on which one agent plays one script."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from scripted_model import Json, Move, news, serve

PATIENCE = 300
SHOP = """\
def total(prices):
    return sum(prices)


def tax(net):
    return net * 0.2


def greet(name):
    return "hello " + name
"""

# It yields the model's moves, and is sent what the model hears after each. Once the agent has
# exited, it is sent what that printed.
Script = Generator[Move, str, None]


class Stage:
    def __init__(self, scratch: Path, binary: Path) -> None:
        self.home, self.root = scratch / "home", scratch / "shop"
        self.shop = str(self.root / "shop.py")
        path = f"{scratch / 'bin'}:{os.environ['PATH']}"
        self.environment = {
            "PATH": path,
            "HOME": str(self.home),
            "PWD": str(self.root),
            "TMPDIR": str(scratch / "tmp"),
            "LEASEFS_HOME": str(scratch / "state"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "SSH_AUTH_SOCK": str(scratch / "made-up.sock"),
        }
        self.last_request: Json = {}
        for folder in (self.home, self.root, scratch / "bin", scratch / "tmp"):
            folder.mkdir()
        (scratch / "bin/leasefs").symlink_to(binary)
        # Codex runs login shells, which set their own PATH.
        (self.home / ".profile").write_text(f"PATH={shlex.quote(path)}\n")
        (self.home / ".gitconfig").write_text("[user]\nname = Ann\nemail = ann@example.com\n")
        Path(self.shop).write_text(SHOP)

    def run(self, script: str, session: str = "observer") -> str:
        return subprocess.check_output(
            ["bash", "-ec", script],
            cwd=self.root,
            env=self.environment | {"LEASEFS_SESSION": session},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            timeout=PATIENCE,
        )

    def as_person(self, command: str) -> None:
        """On a terminal of its own, and with none of this process's ancestors."""
        self.run(f"env -u LEASEFS_SESSION setsid --fork script -qec {shlex.quote(command)} /dev/null")

    def dashboard_part(self, part: str) -> str:
        start = f"cd {shlex.quote(str(self.root))} && exec leasefs dashboard --listen 0"
        with subprocess.Popen(
            ["sh", "-c", start], env=self.environment, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                assert server.stdout
                link = server.stdout.readline().strip().partition("#")[0]
                with build_opener(ProxyHandler({})).open(f"{link}/{part}", timeout=PATIENCE) as page:
                    return str(page.read().decode())
            finally:
                server.terminate()

    def text(self) -> str:
        return self.run("cat shop.py")

    def holders(self) -> dict[str, str]:
        leases = json.loads(self.run("leasefs status --json"))["leases"]
        return {it["address"].removeprefix("py:shop.py::"): it["session"] for it in leases}

    def play(
        self,
        script: Script,
        command: list[str],
        variables: dict[str, str],
        settings: dict[str, str],
    ) -> None:
        """Raises what the script raises."""
        failures: list[Exception] = []
        has_begun = False

        def reply(request: Json) -> Move:
            nonlocal has_begun
            # Agents also ask for titles and summaries, in requests that offer no tool.
            if not request.get("tools") and command[0] != "aider":
                return "Shop"
            self.last_request = request
            try:
                move = script.send(news(request)) if has_begun else next(script)
            except StopIteration:
                return "Done."
            except Exception as failure:  # noqa: BLE001
                failures.append(failure)
                return "Done."
            has_begun = True
            return move

        server = serve(reply)

        def fill(text: str) -> str:
            text = text.replace('"ROOT"', json.dumps(str(self.root)))
            return text.replace('"URL', f'"http://127.0.0.1:{server.server_port}')

        for name, text in settings.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(fill(text))
        log = self.home / "printed"
        with server, log.open("w") as output:
            agent = subprocess.Popen(
                [*command, "Work on the shop."],
                cwd=self.root,
                env=self.environment | json.loads(fill(json.dumps(variables))),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                agent.wait(PATIENCE)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(agent.pid, signal.SIGKILL)
                server.shutdown()
        if failures:
            raise failures[0]
        printed = log.read_text(errors="replace")
        assert has_begun, f"it never asked the model: {printed}"
        with suppress(StopIteration):
            move = script.send(printed)
            raise AssertionError(f"it exited before {move}: {printed}")


@contextmanager
def mounted(binary: Path) -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="leasefs-agents-") as scratch:
        stage = Stage(Path(scratch).resolve(), binary)
        stage.run("git init -q -b main; git add .; git commit -qm Start; cd ..; leasefs mount shop")
        try:
            yield stage
        finally:
            stage.run("cd ..; leasefs unmount shop || leasefs unmount --lazy shop")
