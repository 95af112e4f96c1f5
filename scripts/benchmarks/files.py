"""Ordinary work on each filesystem in turn, as a ratio to the disk."""

import json
import shutil
import subprocess
from pathlib import Path

from filesystems import NATIVE, Times, Workload, in_turn, mount_copies, ratios
from options import Options
from rig import PATIENCE, Rig, print_table

TREE_FILES = 10_000
ARCHIVE_FILES = 5_000
NODE_MODULES = 3_000
MODULES_PER_PACKAGE = 30
LARGEST_FILE = 256 * 1024
# What a typical TypeScript web project installs.
NPM_PACKAGES = {
    "eslint": "9.17.0",
    "express": "4.21.2",
    "jest": "29.7.0",
    "typescript": "5.7.2",
    "webpack": "5.97.1",
}

SEARCH = "rg -c zebra . >/dev/null || [ $? = 1 ]"
UNTAR = "tar -xf ../archive.tar -C ignored"
UNTAR_IF_EMPTY = f'[ -n "$(ls ignored)" ] || {UNTAR}'
STATUS = "git status --porcelain"


def warm(key: str, name: str, script: str) -> Workload:
    """Runs just before it is timed too, since a machine may drop its caches between two rounds."""
    return Workload(key, name, script, before=script)


WORKLOADS = [
    warm("status", "`git status`", STATUS),
    Workload("status-after-rg", "`git status` after `rg`", STATUS, f"{STATUS}; {SEARCH}"),
    warm("find", "`find`", "find . -name .git -prune -o -type f -size +100k -print"),
    warm("rg", "`rg`", SEARCH),
    warm("read", "read every file", "xargs -0 cat <../tree.list >/dev/null"),
    Workload("untar", "untar half as many, ignored", UNTAR, before="rm -rf ignored/*"),
    Workload("remove", "`rm -rf` of them", "rm -rf ignored/*", before=UNTAR_IF_EMPTY),
    Workload(
        "large-file",
        "write and read back 256 MiB, ignored",
        "dd if=/dev/zero of=ignored/big bs=1M count=256; dd if=ignored/big of=/dev/null bs=1M",
        after="rm ignored/big",
    ),
]


def run(rig: Rig, options: Options, scale: int) -> None:
    workloads = [workload for workload in WORKLOADS if options.wants(workload.key)]
    tree = rig.scratch / "disk"
    copies = [copy_sources(tree, str(copy)) for copy in range(scale)]
    names = [name for copy in copies for name in copy]
    archived = [name for copy in copies for name in copy[:ARCHIVE_FILES]]
    print(f"\nThe tree has {len(names):,} files.")
    (rig.scratch / "tree.list").write_text("\0".join(names))
    (rig.scratch / "archive.list").write_text("\0".join(archived))
    rig.run("tar -cf archive.tar -C disk --null -T archive.list")
    compare(rig, workloads, options.filesystems, options.rounds)


def run_build(rig: Rig, options: Options) -> None:
    shutil.copytree(dependencies()["regex-syntax"], rig.scratch / "disk")
    (rig.scratch / "disk/Cargo.lock").unlink(missing_ok=True)
    manifest = '[package]\nname = "regex-syntax"\nedition = "2021"\n[features]\ndefault = ["std"]\nstd = []\n'
    (rig.scratch / "disk/Cargo.toml").write_text(manifest)
    build = "cargo build --offline --quiet --target-dir ignored/target"
    name = "clean `cargo build` of regex-syntax"
    workload = Workload("cargo", name, build, after="rm -rf ignored/*")
    compare(rig, [workload], options.filesystems, options.rounds)


def make_npm_project(rig: Rig, project: Path) -> str:
    """Installs NPM_PACKAGES, and returns the command that does so again from the cache."""
    cache = rig.scratch / "npm-cache"
    project.mkdir()
    (project / "package.json").write_text(json.dumps({"dependencies": NPM_PACKAGES}))
    flags = "--ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error"
    # With the caller's own settings, which say where the registry is. The timed runs are offline.
    fetch = ["npm", "install", *flags.split(), f"--cache={cache}"]
    fetch.append("--omit-lockfile-registry-resolved=false")
    subprocess.run(fetch, cwd=project, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE)
    return f'npm ci --offline {flags} --cache="$HOME/npm-cache"'


def run_npm(rig: Rig, options: Options, scale: int) -> None:
    """A larger repository has more such projects."""
    project = rig.scratch / "project"
    install = make_npm_project(rig, project)
    count = scale * sum(path.is_file() for path in (project / "node_modules").rglob("*"))
    shutil.rmtree(project / "node_modules")
    for copy in range(scale):
        shutil.copytree(project, rig.scratch / f"disk/project-{copy}")
    workload = Workload(
        "npm",
        f"`npm ci`, {count:,} files",
        f'for project in project-*; do (cd "$project"; {install}); done',
        after="rm -rf project-*/node_modules",
    )
    filesystems = [name for name in options.filesystems if name != NATIVE]
    compare(rig, [workload], filesystems, options.rounds)


def run_node(rig: Rig, options: Options, scale: int) -> None:
    """Node loads packages of 30 small modules each, as a test run does at its start."""
    packages = NODE_MODULES * scale // MODULES_PER_PACKAGE
    modules = range(1, MODULES_PER_PACKAGE)
    for package in range(packages):
        folder = rig.scratch / f"disk/node_modules/package-{package}"
        (folder / "lib").mkdir(parents=True)
        (folder / "package.json").write_text('{"main": "index.js"}')
        (folder / "index.js").write_text("".join(f"require('./lib/m{n}');\n" for n in modules))
        for module in modules:
            lines = (f"exports.f{n} = (x) => x + {package} * {module};\n" for n in range(40))
            (folder / f"lib/m{module}.js").write_text("".join(lines))
    script = f"node -e 'for (let n = 0; n < {packages}; n++) require(\"package-\" + n)'"
    workload = Workload("node", f"Node loads {NODE_MODULES * scale:,} modules", script)
    filesystems = [name for name in options.filesystems if name != NATIVE]
    compare(rig, [workload], filesystems, options.rounds)


def compare(rig: Rig, workloads: list[Workload], filesystems: list[str], rounds: int) -> None:
    """Each round times every filesystem back to back, so that a slow minute slows them all."""
    folders = mount_copies(rig, filesystems)
    names = list(folders)
    times: Times = {}
    for number in range(rounds + 1):
        for workload in workloads:
            for name in in_turn(names, number):
                elapsed = workload.time(rig, folders[name])
                # The first round warms the caches.
                if number > 0:
                    times.setdefault((workload.key, name), []).append(elapsed)
    print_table(["Work", *names], (ratios(workload, names, times) for workload in workloads))


def dependencies() -> dict[str, Path]:
    """The source folders of the crates that leasefs is built from."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    packages = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[
        "packages"
    ]
    return {p["name"]: Path(p["manifest_path"]).parent for p in packages if p["source"]}


def copy_sources(tree: Path, top: str) -> list[str]:
    """Fills a folder of the tree with real source files, and returns their names."""
    names = []
    for crate, folder in sorted(dependencies().items()):
        for source in sorted(folder.rglob("[!.]*")):
            if source.is_file() and source.stat().st_size <= LARGEST_FILE:
                name = Path(top, crate, source.relative_to(folder))
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, tree / name)
                names.append(str(name))
        if len(names) >= TREE_FILES:
            return names
    raise SystemExit(f"the dependencies have only {len(names)} source files")
