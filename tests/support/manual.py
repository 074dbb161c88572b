"""The examples in the manual."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def examples(page, language, heading=None):
    """The fenced blocks in a language, of a page such as "docs/rules.md", or of one of its sections."""
    text = (CHECKOUT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [code for kind, code in blocks if kind == language]
