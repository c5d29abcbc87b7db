#!/usr/bin/env python3
"""Fails if the source breaks the layers of docs/architecture.md. Takes the tree's root, by default this one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may use itself, those beside its name, and whatever they may use.
MAY_USE = {
    "lib/core": [],
    "lib/maths": ["lib/core"],
    "lib/numerics": ["lib/maths"],
    "lib/backend": ["lib/numerics"],
    "lib/simd": ["lib/maths"],
    "cpu": ["lib/backend", "lib/simd"],
    "cuda": ["lib/backend"],
    "lib/operation": ["lib/backend", "lib/simd"],
    "lib/ct": ["lib/operation"],
    "lib/registration": ["lib/operation"],
    "lib/dwi": ["lib/registration"],
    "lib/io": ["lib/ct", "lib/dwi"],
    "lib/options": ["lib/io"],
    "lib/api": ["lib/options"],
    "lib/python": ["lib/api"],
    "lib/report": ["lib/io"],
    "lib/compare": ["lib/report"],
    "lib/run": ["lib/compare"],
    "lib/batch": ["lib/run"],
    "apps": ["lib/batch", "lib/options"],
}
# No layer uses cpu/ or cuda/, except that these create the CPU's backend. The GPU's is a plug-in.
MAY_CREATE_BACKEND = ["lib/operation", "lib/run"]
# Other projects' headers, and the one folder that may include them.
CONFINED = {r"(itk|gdcm|NrrdIO).*": "lib/io/itk", r"(thrust|cub)/.*": "cuda", r"hdf5.h|gsf/.*": "lib/io/modules"}
# Algorithms work on memory: they open no files, print nothing, and leave processes and signals alone.
ALGORITHMS = ["lib/maths", "lib/numerics", "lib/simd", "lib/ct", "lib/registration", "lib/dwi"]
SYSTEM_ACCESS = ["fstream", "iostream", "cstdio", "stdio.h", "filesystem", "csignal", "signal.h", "spawn.h"]
MOST_FILES_IN_FOLDER = 40

SOURCES = [".h", ".cpp", ".cu", ".cuh"]
SEARCH_PATH = [Path(), Path("lib"), Path("lib/api/include")]


def layer_of(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] == "lib" else 1])


def usable_by(layer: str) -> set[str]:
    return {layer}.union(*map(usable_by, MAY_USE[layer]))


def objection(root: Path, source: Path, header: str) -> str | None:
    layer = layer_of(source)
    for folder in [source.parent, *SEARCH_PATH]:
        if (found := (root / folder / header).resolve()).is_file() and found.is_relative_to(root):
            used = layer_of(found.relative_to(root))
            creates_backend = found == root / "cpu/backend.h" and layer in MAY_CREATE_BACKEND
            return None if used in usable_by(layer) or creates_backend else f"{layer} may not use {used}"
    for pattern, home in CONFINED.items():
        if re.fullmatch(pattern, header) and not source.is_relative_to(home):
            return f"only {home} may include it"
    return "an algorithm works on memory alone" if layer in ALGORITHMS and header in SYSTEM_ACCESS else None


def problems_in(root: Path) -> Iterator[str]:
    files = [file for top in ("lib", "cpu", "cuda", "apps") for file in (root / top).rglob("*")]
    sources = sorted(file.relative_to(root) for file in files if file.suffix in SOURCES)
    for folder in sorted({source.parent for source in sources}):
        if layer_of(folder) not in MAY_USE:
            yield f"{folder}: is no layer; add it to MAY_USE in scripts/check_includes.py"
        if (count := sum(entry.is_file() for entry in (root / folder).iterdir())) > MOST_FILES_IN_FOLDER:
            yield f"{folder}: has {count} files, and the limit is {MOST_FILES_IN_FOLDER}; divide it by subject"
    for source in (source for source in sources if layer_of(source) in MAY_USE):
        for number, line in enumerate((root / source).read_text("utf-8").splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*["<]([^">]+)', line)
            if include and (reason := objection(root, source, include[1])):
                yield f"{source}:{number}: includes {include[1]}, but {reason}"


if __name__ == "__main__":
    tree = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / ".."
    sys.exit("\n".join(problems_in(tree.resolve())) or None)
