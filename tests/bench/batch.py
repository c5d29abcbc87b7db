#!/usr/bin/env python3
"""Time many reconstructions of one simulated scan: one after another, as a batch, and as a batch that is finished.

  batch.py --backend cuda --jobs 24 cube-512

The workloads are those of ct.py.
"""

import argparse
import collections
import json
import subprocess
import tempfile
import time
from pathlib import Path

from ct import parser_for, scan_and_volume, simulate, workload_named


def seconds_for(program: Path, commands: list[list[str]], folder: Path) -> float:
    start = time.perf_counter()
    for command in commands:
        subprocess.run([program, *command, "--quiet"], cwd=folder, check=True)
    return time.perf_counter() - start


def measure(name: str, args: argparse.Namespace, folder: Path) -> str:
    work = workload_named(name)
    simulate(args.program, name, work, folder)
    jobs = {f"{index}.mha": ["fdk", *scan_and_volume(work, f"{index}.mha")] for index in range(args.jobs)}
    manifest = {"version": 1, "jobs": [{"name": output, "args": words} for output, words in jobs.items()]}
    (folder / "jobs.json").write_text(json.dumps(manifest))

    backend = ["--backend", args.backend]
    loop = seconds_for(args.program, [[*words, *backend] for words in jobs.values()], folder)
    for output in jobs:
        (folder / output).unlink()
    batch, again = (seconds_for(args.program, [["batch", "jobs.json", *backend]], folder) for _ in range(2))
    rows = json.loads((folder / "jobs.batch/summary.json").read_text())["jobs"]
    devices = dict(collections.Counter(row["device"] for row in rows))
    return f"{args.jobs} x {name}: loop {loop:.2f} s, batch {batch:.2f} s, again {again:.2f} s  {devices}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--jobs", type=int, default=24)
    args = parser.parse_args()
    args.program = args.program.resolve()
    for name in args.workloads:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            print(measure(name, args, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
