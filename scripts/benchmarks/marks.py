"""Edits that can be counted afterwards: a comment on the first line of a function."""

import re
import shutil
from pathlib import Path

from rig import Rig

HEADERS = {
    ".py": re.compile(rb"^[ \t]*def \w+\([^#\n]*\):(?:  #(?: mark_\w+)+)?$", re.MULTILINE),
    ".rs": re.compile(rb"^[ \t]*(?:pub )?fn \w+[^/\n]*\{(?: //(?: mark_\w+)+)?$", re.MULTILINE),
}
COMMENTS = {".py": b"  #", ".rs": b" //"}
UNCOPIED = shutil.ignore_patterns(".git", "target", "__pycache__", "site-packages")


def count_functions(path: Path, text: bytes) -> int:
    return len(HEADERS[path.suffix].findall(text))


def with_mark(path: Path, text: bytes, function: int, mark: str) -> bytes:
    header = list(HEADERS[path.suffix].finditer(text))[function]
    opening = b"" if COMMENTS[path.suffix] in header.group() else COMMENTS[path.suffix]
    return text[: header.end()] + opening + f" {mark}".encode() + text[header.end() :]


def marks_in(repo: Path, files: list[str]) -> set[str]:
    texts = ((repo / name).read_bytes() for name in files)
    return {mark.decode() for text in texts for mark in re.findall(rb"\bmark_\d+_\d+", text)}


def make_repo(rig: Rig, source: Path, name: str) -> Path:
    repo = rig.scratch / name
    shutil.copytree(source, repo, ignore=UNCOPIED, symlinks=True)
    (repo / ".gitignore").write_text("/target/\n__pycache__/\n")
    rig.run("git init -q && git add -A && git commit -qm start", repo)
    return repo


def busiest_files(repo: Path, count: int) -> list[str]:
    """The source files with the most functions, tests aside."""
    files = [path for path in repo.rglob("*") if path.suffix in HEADERS and path.is_file()]
    files = [path for path in files if "test" not in str(path.relative_to(repo))]
    files = [path for path in files if count_functions(path, path.read_bytes())]
    files.sort(key=lambda path: (-count_functions(path, path.read_bytes()), path))
    return [str(path.relative_to(repo)) for path in files[:count]]
