"""An nvcc that cannot build the plug-in costs only that, with one line that says why."""

import os
from pathlib import Path

import pytest

CMAKE = Path(__file__).resolve().parents[2] / "scripts/cmake"
VERSION = 'case $1 in --version) echo "Cuda compilation tools, release {}, V1"; exit; esac\n'


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "there is no "),
        (VERSION.format("11.5"), "is CUDA 11.5, and C++20 needs 12"),
        (VERSION.format("12.0") + "echo 'error: unsupported GNU version!' >&2; exit 1", "unsupported GNU version"),
    ],
)
def test_the_build_goes_on_without_the_plug_in(succeed, tmp_path, script, cause):
    nvcc = tmp_path / "nvcc"
    if script:
        nvcc.write_text(f"#!/bin/sh\n{script}\n")
        nvcc.chmod(0o755)
    lines = "cmake_minimum_required(VERSION 3.22)", "project(trial NONE)", f"include({CMAKE}/find_cuda.cmake)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    command = "cmake", "-S", tmp_path, "-B", tmp_path / "build", "-GNinja", "-DTWINVOX_CUDA=ON"
    environment = os.environ | {"CUDACXX": str(nvcc)}
    said = succeed(*command, env=environment)
    assert [cause in line for line in said.splitlines() if "CPU only" in line] == [True]
    assert cause in " ".join(succeed(*command, "-DTWINVOX_PLUGIN_ONLY=ON", env=environment, code=1).split())
