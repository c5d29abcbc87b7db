"""The manual's first examples run as they are written and print what it says, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DECIMAL = r"-?\d+\.\d+"


def first_example(page, language):
    section = (ROOT / page).read_text().split("\n## First example\n")[1].split("\n## ")[0]
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL))


def says_the_same(quoted, printed):
    """Processors differ in the last digits, and so in the sign of what is nearly zero."""
    ours, theirs = ([float(number) for number in re.findall(DECIMAL, line)] for line in (quoted, printed))
    return re.split(DECIMAL, quoted) == re.split(DECIMAL, printed) and theirs == pytest.approx(ours, abs=0.02)


@pytest.mark.parametrize("name", ["ct", "orbits", "iterative", "dwi", "eddy", "registration"])
def test_a_first_example_prints_what_its_page_says(succeed, name):
    page = f"docs/{name}.md"
    printed = succeed("bash", "-ec", first_example(page, "sh")).splitlines()
    quoted = first_example(page, "text").splitlines()
    assert quoted
    assert [line for line in quoted if not any(says_the_same(line, other) for other in printed)] == [], printed
    assert [line for line in printed if "warning" in line.lower()] == []


def test_the_readme_repeats_those_examples(succeed):
    commands = re.sub(r"(?m)^(#.*)?\n", "", first_example("README.md", "sh"))
    repeated = first_example("docs/ct.md", "sh") + first_example("docs/dwi.md", "sh")
    assert commands.startswith(repeated)
    succeed("bash", "-ec", commands.removeprefix(repeated))


def test_the_examples_of_the_further_steps_run(succeed):
    page = (ROOT / "docs/dwi-steps.md").read_text()
    assert "warning" not in succeed("bash", "-ec", "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page)))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
