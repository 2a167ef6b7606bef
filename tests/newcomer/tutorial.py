"""Follows docs/guide/tutorial.md in a project's folder."""

import re
from collections.abc import Callable
from pathlib import Path

from processes import ROOT

BLOCK = re.compile(r"(?P<lead>[^\n]*)\n\n```(?P<language>\w+)\n(?P<code>.*?)^```$", re.DOTALL | re.MULTILINE)


def patch(text: str, diff: str) -> str:
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        assert text.count(old) == 1, f"a reader would find this {text.count(old)} times:\n{old}"
        text = text.replace(old, new)
    return text


def follow(project: Path, run_tests: Callable[[], None]) -> None:
    """Makes every edit, and calls `run_tests` wherever the reader is told to."""
    page = (ROOT / "docs/guide/tutorial.md").read_text()
    blocks = list(BLOCK.finditer(page))
    assert 2 * len(blocks) == page.count("```")
    for block in blocks:
        if block["language"] == "sh":
            if "cargo test" in block["code"].splitlines():
                run_tests()
            continue
        file = project / re.findall(r"`(\S+)`:$", block["lead"])[0]
        if block["language"] == "diff":
            file.write_text(patch(file.read_text(), block["code"]))
        else:
            file.write_text((file.read_text() + "\n" if file.exists() else "") + block["code"])
