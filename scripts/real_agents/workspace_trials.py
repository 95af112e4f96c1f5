"""Trials of an agent in a workspace, in its own sandbox."""

from makers import Cli
from stage import SHOP, Script, Stage

TOTAL, TAX, _ = (line for line in SHOP.splitlines() if "return" in line)
START = ["leasefs", "run", "-w", "task", "--"]
# The dependency is large enough to be copy-on-write.
INSTALL = """
printf 'deps/\\n__pycache__/\\n' > .gitignore; git add .; git commit -qm Ignore
mkdir deps; head -c 2M /dev/zero > deps/blob; echo 'BASKET = [1, 2]' > deps/fixtures.py
"""
TEST = "PYTHONPATH=deps python3 -c 'import shop, fixtures as f; print(\"sum\", shop.total(f.BASKET))'"


def in_a_workspace(stage: Stage, _: str, cli: Cli) -> Script:
    """With no `init`, it edits and tests as in any worktree, and is refused a peer's function."""
    shop = stage.run("leasefs workspace path task").strip() + "/shop.py"
    yield cli.read(shop)
    heard = yield cli.edit(shop, TOTAL, TOTAL + " + 100")
    heard += yield cli.shell(f"echo 'BASKET += [4]' >> deps/fixtures.py; {TEST}")
    assert "sum 107" in heard, heard
    assert stage.holders() == {"total": "task"}, stage.holders()
    assert stage.run(f"git status --porcelain; {TEST.replace('-c', '-Bc')}") == "sum 3\n"

    stage.run("sed -i s/0.2/0.25/ shop.py", "peer")
    heard = yield cli.edit(shop, TAX, "    return 0")
    heard += yield cli.shell("cat shop.py")
    assert "held by peer" in heard and "return 0\n" not in stage.run(f"cat {shop}"), heard
    yield "Done."


def with_its_worktree_option(stage: Stage, _: str, cli: Cli) -> Script:
    """After `init`, `claude --worktree` starts in a workspace."""
    heard = yield cli.shell(f"pwd; {TEST}")
    assert "_leasefs/task" in heard and "sum 3" in heard, heard
    yield "Done."
