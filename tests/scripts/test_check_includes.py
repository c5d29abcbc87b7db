"""scripts/check_includes.py on small trees that break one rule each."""

import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_includes.py"
HEADERS = "lib/core/grid.h lib/ct/fdk.h lib/dwi/eddy.h lib/io/file.h lib/api/include/twinvox/ct.h cpu/backend.h"
HEADERS += " cpu/loops.h cuda/loops.cuh apps/command.h"


@pytest.fixture
def check(succeed, tmp_path):
    def run(files, code):
        for name, text in (dict.fromkeys(HEADERS.split(), "") | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return succeed(sys.executable, SCRIPT, tmp_path, code=code)

    return run


def test_what_the_layers_allow(check):
    allowed = {
        "lib/ct/fdk/filter.cpp": ['"core/grid.h"', '"ct/fdk.h"', "<vector>"],
        "lib/operation/runner.cpp": ['"cpu/backend.h"'],
        "lib/io/itk/formats.cpp": ["<itkImage.h>", "<gdcmReader.h>", "<fstream>", '"dwi/eddy.h"'],
        "cuda/ct/loops.cu": ["<thrust/for_each.h>", "<cub/cub.cuh>", '"cuda/loops.cuh"'],
        "apps/main.cpp": ['"io/file.h"', '"command.h"'],
    }
    files = {name: "".join(f"#include {header}\n" for header in headers) for name, headers in allowed.items()}
    assert check(files | {f"lib/maths/{n}.h": '// #include "io/file.h"' for n in range(40)}, code=0) == ""


@pytest.mark.parametrize(
    ("source", "header", "reason"),
    [
        ("lib/core/a.h", '"ct/fdk.h"', "lib/core may not use lib/ct"),
        ("lib/core/a.h", '"../ct/fdk.h"', "lib/core may not use lib/ct"),
        ("lib/ct/fdk/a.cpp", "<io/file.h>", "lib/ct may not use lib/io"),
        ("lib/dwi/a.cpp", '"ct/fdk.h"', "lib/dwi may not use lib/ct"),
        ("lib/registration/a.cpp", '"dwi/eddy.h"', "lib/registration may not use lib/dwi"),
        ("lib/ct/a.cpp", '"io/file.h"', "lib/ct may not use lib/io"),
        ("lib/io/a.cpp", "<twinvox/ct.h>", "lib/io may not use lib/api"),
        ("lib/batch/a.cpp", '"apps/command.h"', "lib/batch may not use apps"),
        ("cuda/a.cu", '"cpu/loops.h"', "cuda may not use cpu"),
        ("lib/ct/a.cpp", '"cpu/backend.h"', "lib/ct may not use cpu"),
        ("lib/dwi/a.cpp", '"cuda/loops.cuh"', "lib/dwi may not use cuda"),
        ("lib/operation/a.cpp", '"cpu/loops.h"', "lib/operation may not use cpu"),
        ("lib/io/image/a.cpp", "<itkImage.h>", "only lib/io/itk"),
        ("apps/a.cpp", '"gdcmReader.h"', "only lib/io/itk"),
        ("lib/backend/a.h", "<thrust/for_each.h>", "only cuda"),
        ("cpu/a.cpp", "<cub/cub.cuh>", "only cuda"),
        ("lib/ct/a.cpp", "<fstream>", "works on memory"),
        ("lib/dwi/eddy/a.cpp", "<iostream>", "works on memory"),
        ("lib/registration/a.cpp", "<cstdio>", "works on memory"),
        ("lib/numerics/a.h", "<filesystem>", "works on memory"),
        ("lib/maths/a.h", "<csignal>", "works on memory"),
        ("lib/ct/a.cpp", "<spawn.h>", "works on memory"),
    ],
)
def test_a_forbidden_include(check, source, header, reason):
    [said] = check({source: f"#pragma once\n#  include {header}\n"}, code=1).splitlines()
    assert said.startswith(f"{source}:2: includes {header[1:-1]}") and reason in said


def test_a_crowded_folder(check):
    assert "lib/ct/fdk: has 41 files" in check({f"lib/ct/fdk/{n}.cpp": "" for n in range(41)}, code=1)


@pytest.mark.parametrize("folder", ["lib/utilities", "lib/utilities/text", "lib"])
def test_a_folder_that_is_no_layer(check, folder):
    assert f"{folder}: is no layer" in check({f"{folder}/a.h": '#include "core/grid.h"'}, code=1)
