"""The manual's samples run, and its links lead somewhere."""

import re
import runpy
import subprocess

import jax
import pytest

import shoal
from support.manual import PAGES, samples
from support.processes import ROOT, run_python


def in_outline(text):
    """Without its lines' places and its forecasts, which depend on the file and the device."""
    return " ".join(re.sub(r"\S+:\d+|[\d.]+x\b", "_", text).split())


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")])
def test_python_samples(page):
    output = run_python("\n".join(samples(page, "python")))
    for shown in samples(page, "text"):
        assert in_outline(shown) in in_outline(output)
    if page == "docs/custom-operations.md":
        platform = jax.export.default_export_platform()
        assert f"{platform} jvp, {platform} vjp" in output


@pytest.mark.native
def test_c_sample():
    (sample,) = samples("docs/plugin.md", "c")
    include, body = sample.split("\n", 1)
    source = f"#include <stdio.h>\n{include}\nvoid start(const struct PJRT_Api* api) {{{body}}}"
    command = ["cc", "-Werror", "-fsyntax-only", f"-I{shoal.include_dir()}", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.native
@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths(page):
    text = (ROOT / page).read_text()
    prose = re.sub(r"(?s)```.*?```", "", text)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w ]", "", each).replace(" ", "-") for each in headings]
    for path in re.findall(r"[` ]((?:\.ci|benchmarks|cpp|include|src|tests)/[\w./-]*\w)[` ]", text):
        assert (ROOT / path).exists(), path


@pytest.mark.native
def test_tables_of_speed_are_those_of_the_reports():
    manual = runpy.run_path(str(ROOT / "benchmarks/manual.py"))
    page = manual["PAGE"].read_text()
    emptied = re.sub(r"(?m)(?<=-->\n)(\|.*\n)+", "", page)
    assert emptied != page == manual["with_tables"](emptied)
