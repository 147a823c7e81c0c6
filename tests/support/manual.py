"""The README and the pages under docs/."""

import re

from support.processes import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def samples(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.M)
    return [text for marked, text in blocks if marked == language]
