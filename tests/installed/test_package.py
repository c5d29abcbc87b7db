"""The library, the man pages and the completion, from an installation."""

import os
import re
import shlex

import pytest


def test_a_separate_project_builds_and_runs_the_examples(prefix, build, succeed, tmp_path, monkeypatch):
    # CMake cannot write a makefile for the odd name of the prefix.
    (tmp_path / "prefix").symlink_to(prefix)
    examples = tmp_path / "prefix/share/twinvox/examples"
    succeed("cmake", "-S", examples, "-B", "b", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    succeed("cmake", "--build", "b")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    has_plugin = any(build.glob("lib/twinvox/libtwinvox-cuda*.so"))
    for example in ["b/reconstruct", "b/correct"]:
        output = succeed(example)
        assert "Fallback: " in output and "Computed on the CPU" in output
        assert ("there is no CUDA plug-in" in output) != has_plugin
        assert "The GPU is unusable" in succeed(example, "cuda", code=3)


@pytest.mark.parametrize(("version", "code"), [("0.1", 0), ("1.0", 0), ("99", 1)])
def test_a_project_that_asks_for_an_earlier_release_finds_this_one(prefix, succeed, tmp_path, version, code):
    lines = "cmake_minimum_required(VERSION 3.22)", "project(user NONE)", f"find_package(twinvox {version} REQUIRED)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    (tmp_path / "prefix").symlink_to(prefix)
    succeed("cmake", "-S", tmp_path, "-B", "b", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", code=code)


def test_the_citation_names_this_release(prefix, succeed):
    version = succeed("twinvox", "--version").split()[1]
    assert f"\nversion: {version}\n" in (prefix / "share/doc/twinvox/CITATION.cff").read_text()


def test_the_library_keeps_its_symbols_and_shows_no_others(prefix, succeed, request):
    library = prefix / "lib/libtwinvox.so"
    exported = set(succeed("nm", "-DCj", "--defined-only", "--without-symbol-versions", library).splitlines())
    assert exported - {"TWINVOX_1"} == set((request.path.parent / "symbols.txt").read_text().splitlines())
    linking = succeed("readelf", "-d", library)
    assert "[libtwinvox.so.1]" in linking and "ITK" not in linking


def test_man_pages_say_what_help_says(prefix, need, succeed):
    need("groff")
    commands = re.findall(r"^  (\w+(?: \w+)?)  +\S", succeed("twinvox", "--help"), re.MULTILINE)
    assert {"fdk", "phantom dwi"} <= set(commands)

    def rendered(page):
        return succeed(
            "groff", "-k", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=999n", prefix / f"share/man/man1/{page}.1"
        )

    assert "warning" not in rendered("twinvox")
    for command in commands:
        page = rendered("twinvox-" + command.replace(" ", "-"))
        assert not re.search(r"^(troff|an\.tmac|groff)", page, re.MULTILINE)
        flowing = " ".join(page.replace("[=", " ").replace("]", "").split())
        for line in succeed("twinvox", *command.split(), "--help").splitlines():
            assert (
                " ".join(line.replace("]", "").removeprefix("Usage:").removesuffix(":").split()).lower()
                in flowing.lower()
            )


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["fd"], ["fdk"]),
        (["phantom", "v"], ["volume"]),
        (["fdk", "--han"], ["--hann", "--hannY"]),
        (["fdk", "--hardware", ""], ["cpu", "cuda"]),
        (["fdk", "--hardware", "="], ["cpu", "cuda"]),
        (["fdk", "--hardware", "=", "cu"], ["cuda"]),
        (["fdk", "-o", "$(touch x)]", ""], []),
        (["verify", "--", "top"], ["topup"]),
        (["verify", "--quiet", "--", "phantom", "dwi", "--sn"], ["--snr"]),
    ],
)
def test_bash_completes(prefix, succeed, words, offered):
    script = f"""source "$0"; COMP_WORDS=(twinvox {shlex.join(words)}); COMP_CWORD={len(words)}
        _twinvox; echo "${{COMPREPLY[@]}}" """
    assert succeed("bash", "-c", script, prefix / "share/bash-completion/completions/twinvox").split() == offered
    assert not os.listdir()


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("phan", "phantom"),
        ("phantom v", "phantom volume"),
        ("fdk --hardware=cu", "fdk --hardware=cuda"),
        ("verify -- eddy --initr", "verify -- eddy --initrand"),
    ],
)
def test_zsh_completes(prefix, need, succeed, monkeypatch, typed, completed):
    need("zsh")
    monkeypatch.setenv("COMPLETIONS", str(prefix / "share/zsh/site-functions"))
    script = r"""
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell 'fpath=($COMPLETIONS ${(M)fpath:#*/Completion(|/Base|/Unix|/Zsh)})
            autoload compinit; compinit -uD
            twinvox() { print "got $* <"$((6*7)); }'
        zpty -w shell "twinvox $1"$'\t'
        zpty -r shell output '*<42*'; print -r -- $output; zpty -d shell"""
    assert re.search(f"got {completed}=? <42", succeed("zsh", "-fc", script, "zsh", typed, timeout=60))
