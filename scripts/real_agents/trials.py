"""What each agent is put through. scripts/test-agents installs the agents, and runs this."""

import json
import re
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import workspace_trials
from makers import AIDER_COMMAND, AIDER_VARIABLES, WITH_TOOLS, Cli
from stage import SHOP, Script, Stage, mounted

TOTAL, TAX, GREET = (line for line in SHOP.splitlines() if "return" in line)
RAISE_TAX = "sed -i s/0.2/0.25/ shop.py"
NEW_TAX = TAX + "5"
OWN_RULE = "Never run the migrations."
# The message's body shows what git, and so a program that signs, is given.
SET_UP = """
echo '{rule}' > {file}
leasefs init --yes --agent {kind}; git add .; git commit -qm Init
printf '#!/bin/sh\\n(echo; echo; echo "$SSH_AUTH_SOCK") >> "$1"' > .git/hooks/commit-msg
chmod +x .git/hooks/commit-msg
"""


def assert_explained(heard: str) -> None:
    assert "held by peer" in heard and "leasefs wait py:shop.py::tax" in heard, heard


def assert_committed(stage: Stage, heard: str) -> None:
    assert stage.run("git show --name-only --format=%s").split() == ["Mine", "shop.py"], heard
    assert NEW_TAX not in stage.run("git show HEAD:shop.py")


def start_work(stage: Stage, kind: str, cli: Cli) -> Script:
    """Its edit tool and its shell are one session, of the right kind. A peer takes `tax`."""
    yield cli.read(stage.shop)
    heard = yield cli.edit(stage.shop, TOTAL, TOTAL + " + 1")
    heard += yield cli.shell("sed -i s/hello/hi/ shop.py")
    held = stage.holders()
    assert held.keys() == {"total", "greet"}, (held, heard)
    assert held["total"] == held["greet"] and held["total"].startswith(kind), held
    stage.run(RAISE_TAX, "peer")
    yield cli.read(stage.shop)


def without_setup(stage: Stage, kind: str, cli: Cli) -> Script:
    yield from start_work(stage, kind, cli)
    before = stage.text()
    heard = yield cli.edit(stage.shop, NEW_TAX, "    return 0")
    assert_explained(heard + (yield cli.shell("cat shop.py")))
    assert stage.text() == before
    heard = yield cli.shell("cat shop.py")
    assert "refused" not in heard, heard

    stage.run("leasefs send " + stage.holders()["total"] + " 'Lunch is ready'", "peer")
    heard = yield cli.shell("cat shop.py")
    assert "Lunch is ready" in heard, heard

    heard = yield cli.shell("leasefs commit -m Mine")
    if kind == "codex":  # Its sandbox keeps .git read-only.
        assert "MCP tool `commit`" in heard, heard
    else:
        assert_committed(stage, heard)
    yield "Done."
    assert set(stage.holders().values()) == {"peer"}, stage.holders()


def after_a_finished_peer(stage: Stage, _: str, cli: Cli) -> Script:
    """Nothing shows that the model saw the peer's change, until it has been told."""
    yield cli.read(stage.shop)
    stage.run(RAISE_TAX + "; leasefs release", "peer")
    yield cli.read(stage.shop)
    heard = yield cli.edit(stage.shop, NEW_TAX, "    return 0")
    heard += yield cli.shell("cat shop.py")
    assert NEW_TAX in stage.text() and f"+{NEW_TAX}" in heard, heard
    yield cli.read(stage.shop)
    heard = yield cli.edit(stage.shop, NEW_TAX, "    return 0")
    assert "return 0" in stage.text(), heard


def after_init(stage: Stage, kind: str, cli: Cli) -> Script:
    yield from start_work(stage, kind, cli)
    instructions = json.dumps(stage.last_request)
    assert OWN_RULE in instructions and "leasefs why" in instructions, instructions
    me = stage.holders()["total"]
    assert_explained((yield cli.edit(stage.shop, NEW_TAX, "    return 0")))
    assert f"{kind}'s hooks last fired" in stage.run("leasefs doctor || true")
    stage.run(f"leasefs send {me} 'Lunch is ready'", "peer")
    stage.as_person(f"leasefs send {me} 'Round the total'")
    heard = yield cli.shell("true")
    assert "Lunch is ready" in heard and "Round the total" in heard, heard
    assert "a message from a person" in heard, heard

    if cli.delegate:
        yield cli.delegate
        yield cli.read(stage.shop)
        heard = yield cli.edit(stage.shop, TOTAL + " + 1", TOTAL + " + 1 + 2")
        assert stage.holders()["total"].startswith(f"{me}/sub-"), (stage.holders(), heard)
        yield "Helped."
        yield cli.read(stage.shop)
        heard = yield cli.edit(stage.shop, TOTAL + " + 1 + 2", TOTAL + " + 1 + 2 + 3")
        assert stage.holders()["total"] == me, (stage.holders(), heard)
    if cli.mcp:
        assert_committed(stage, (yield cli.mcp("commit", {"message": "Mine"})))
        assert stage.environment["SSH_AUTH_SOCK"] in stage.run("git log -1 --format=%b")
    yield "Done."
    if kind == "claude-code":
        usage = stage.dashboard_part(f"usage?session={me}")
        calls = re.findall(r'<td class="number">(\d+)</td>', usage)
        # The script answers at least ten calls, each of one token in and one out.
        assert me in usage and calls[:3] == [calls[0]] * 3 and int(calls[0]) >= 10, usage


def two_terminals(stage: Stage, _: str, cli: Cli) -> Script:
    """OpenCode 2 runs both in one server, which has inherited the name of the first."""
    yield cli.read(stage.shop)
    yield cli.edit(stage.shop, TOTAL, TOTAL + " + 1")
    yield "Done."
    yield cli.read(stage.shop)
    heard = yield cli.edit(stage.shop, TOTAL + " + 1", "    return 0")
    assert "held by opencode-" in heard, heard
    heard = yield cli.shell("sed -i s/hello/hi/ shop.py")
    heard += yield cli.edit(stage.shop, TAX, NEW_TAX)
    held = stage.holders()
    assert held["total"] != held["greet"] == held["tax"], (held, heard)


def aider_writes_an_old_copy(stage: Stage) -> Script:
    stage.run(RAISE_TAX, "peer")
    mine = SHOP.replace(GREET, GREET + ".title()")
    printed = yield f"shop.py\n```\n{mine}```\n"
    assert stage.text() == mine.replace(TAX, NEW_TAX), printed
    assert ".aider.chat" not in stage.run("leasefs log --json")


def run(binary: Path, agent: str, trial: str) -> None:
    kind = agent.removesuffix("-2")
    with mounted(binary) as stage:
        if kind == "aider":
            stage.play(aider_writes_an_old_copy(stage), AIDER_COMMAND.split(), AIDER_VARIABLES, {})
            return
        cli, script = WITH_TOOLS[agent], TRIALS[trial]
        command = cli.command.split()
        if script in (after_init, two_terminals):
            stage.run(SET_UP.format(rule=OWN_RULE, file=cli.instructions, kind=kind), "setup")
        if script is workspace_trials.in_a_workspace:
            stage.run(workspace_trials.INSTALL, "setup")
            command = workspace_trials.START + command
        if script is workspace_trials.with_its_worktree_option:
            stage.run("leasefs init --yes --agent claude-code;" + workspace_trials.INSTALL, "setup")
            command[1:1] = ["--worktree", "task"]
        if script is two_terminals:
            chat = cli.command.replace(" --standalone", "") + ' "$0"'
            both = f"leasefs run --name first -- {chat}; {chat}; opencode2 service stop"
            command = ["sh", "-c", both]
        stage.play(script(stage, kind, cli), command, cli.variables, cli.settings)


FOR_ALL = (without_setup, after_a_finished_peer, after_init)
FOR_SOME: dict[Callable[[Stage, str, Cli], Script], list[str]] = {
    two_terminals: ["opencode-2"],
    workspace_trials.in_a_workspace: ["claude-code", "codex"],
    workspace_trials.with_its_worktree_option: ["claude-code"],
}
TRIALS = {it.__name__: it for it in (*FOR_ALL, *FOR_SOME)}


def trials_of(agent: str) -> list[str]:
    if agent not in WITH_TOOLS:
        return ["writes_an_old_copy"]
    return [name for name, trial in TRIALS.items() if trial in FOR_ALL or agent in FOR_SOME[trial]]


def main(binary: str, *kinds: str) -> int:
    # So that a time-out unmounts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failures = 0
    for kind in kinds:
        for trial in trials_of(kind):
            try:
                run(Path(binary), kind, trial)
                print(f"ok      {kind} {trial}", flush=True)
            except Exception:  # noqa: BLE001
                failures += 1
                print(f"FAILED  {kind} {trial}\n{traceback.format_exc()}", flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
