"""Ordinary work on each filesystem in turn, as a ratio to the disk."""

import json
import os
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rig import Rig, milliseconds, print_table

TREE_FILES = 10_000
ARCHIVE_FILES = 5_000
LARGEST_FILE = 256 * 1024


@dataclass
class Workload:
    name: str
    script: str
    before: str = ":"
    after: str = ":"


SEARCH = "rg -c zebra . >/dev/null || [ $? = 1 ]"
UNTAR = "tar -xf ../archive.tar -C ignored"
WORKLOADS = [
    Workload("`git status`", "git status --porcelain"),
    Workload("`git status` after `rg`", "git status --porcelain", before=SEARCH),
    Workload("`find`", "find . -name .git -prune -o -type f -size +100k -print"),
    Workload("`rg`", SEARCH),
    Workload("read every file", "xargs -0 cat <../tree.list >/dev/null"),
    Workload("untar 5,000 ignored files", UNTAR),
    Workload("`rm -rf` of them", "rm -rf ignored/*"),
    Workload(
        "write and read back 256 MiB, ignored",
        "dd if=/dev/zero of=ignored/big bs=1M count=256; dd if=ignored/big of=/dev/null bs=1M",
        after="rm ignored/big",
    ),
]


def run(rig: Rig, rounds: int) -> None:
    tree = rig.scratch / "disk"
    names = copy_sources(tree)
    (rig.scratch / "tree.list").write_text("\0".join(names))
    (rig.scratch / "archive.list").write_text("\0".join(names[:ARCHIVE_FILES]))
    rig.run("tar -cf archive.tar -C disk --null -T archive.list")
    compare(rig, WORKLOADS, rounds)


def run_build(rig: Rig, rounds: int) -> None:
    shutil.copytree(dependencies()["regex-syntax"], rig.scratch / "disk")
    (rig.scratch / "disk/Cargo.lock").unlink(missing_ok=True)
    manifest = '[package]\nname = "regex-syntax"\nedition = "2021"\n[features]\ndefault = ["std"]\nstd = []\n'
    (rig.scratch / "disk/Cargo.toml").write_text(manifest)
    build = "cargo build --offline --quiet --target-dir ignored/target"
    workload = Workload("clean `cargo build` of regex-syntax", build, after="rm -rf ignored/*")
    compare(rig, [workload], rounds)


def compare(rig: Rig, workloads: list[Workload], rounds: int) -> None:
    """Each round times every filesystem back to back, so that a slow minute slows them all."""
    folders = mount_copies(rig)
    names = list(folders)
    times: dict[tuple[str, str], list[float]] = {}
    for number in range(rounds + 1):
        shift = number % len(names)
        for workload in workloads:
            for name in names[shift:] + names[:shift]:
                rig.run(workload.before, folders[name])
                elapsed = rig.time(workload.script, folders[name])
                rig.run(workload.after, folders[name])
                # The first round warms the caches.
                if number > 0:
                    times.setdefault((workload.name, name), []).append(elapsed)

    rows = []
    for workload in workloads:
        native = times[workload.name, "disk"]
        row = [workload.name, milliseconds(statistics.median(native))]
        for name in names[1:]:
            ratios = [a / b for a, b in zip(times[workload.name, name], native, strict=True)]
            row.append(f"{statistics.median(ratios):.2f}")
        rows.append(row)
    print_table(["Work", *names], rows)


def mount_copies(rig: Rig) -> dict[str, Path]:
    rig.commit(rig.scratch / "disk")
    rig.run(
        """git -C disk gc -q; mkdir disk/ignored bindfs fuse-overlayfs lower work
        for copy in leasefs leasefs+native bindfs.disk upper; do cp -a disk $copy; done; sync"""
    )
    folders = {
        name: rig.scratch / name for name in ("disk", "leasefs", "bindfs", "fuse-overlayfs")
    }
    rig.mount(folders["leasefs"])
    # Only root can serve a folder natively.
    if os.geteuid() == 0:
        folder = folders["leasefs+native"] = rig.scratch / "leasefs+native"
        (folder / "leasefs.toml").write_text('[files]\nnative = ["ignored"]\n')
        rig.mount(folder)
    rig.mounts += [folders["bindfs"], folders["fuse-overlayfs"]]
    rig.run(
        """bindfs --no-allow-other bindfs.disk bindfs
        fuse-overlayfs -o lowerdir=lower,upperdir=upper,workdir=work fuse-overlayfs >/dev/null 2>&1"""
    )
    return folders


def dependencies() -> dict[str, Path]:
    """The source folders of the crates that leasefs is built from."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    packages = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[
        "packages"
    ]
    return {p["name"]: Path(p["manifest_path"]).parent for p in packages if p["source"]}


def copy_sources(tree: Path) -> list[str]:
    """Fills the tree with real source files, and returns their names."""
    names = []
    for crate, folder in sorted(dependencies().items()):
        for source in sorted(folder.rglob("[!.]*")):
            if source.is_file() and source.stat().st_size <= LARGEST_FILE:
                name = Path(crate, source.relative_to(folder))
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, tree / name)
                names.append(str(name))
        if len(names) >= TREE_FILES:
            print(f"The tree has {len(names):,} files.")
            return names
    raise SystemExit(f"the dependencies have only {len(names)} source files")
