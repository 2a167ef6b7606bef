"""Splits each Markdown page into the parts that the checks look at."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pytest
from repository import FILES, read

FENCE = re.compile(r"^```(?P<language>[^\n]*)\n(?P<code>.*?)^```$", re.DOTALL | re.MULTILINE)
SPAN = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
QUOTED_FROM = re.compile(r"<!-- from: (\S+) -->\n+\Z")


@dataclass(frozen=True)
class Block:
    """A fenced block of code."""

    line: int
    language: str
    code: str
    # The file that a comment just above the block names.
    source: str | None


def _blank(match: re.Match[str]) -> str:
    """Keeps the line breaks, so that line numbers stay right."""
    return "\n" * match[0].count("\n")


def _find(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    for match in pattern.finditer(text):
        yield text.count("\n", 0, match.start()) + 1, " ".join(match[1].split())


class Page:
    def __init__(self, path: str, text: str):
        self.path = path
        self.text = text
        self.prose = FENCE.sub(_blank, text)

    def blocks(self) -> Iterator[Block]:
        for match in FENCE.finditer(self.text):
            before = self.text[: match.start()]
            quoted = QUOTED_FROM.search(before)
            yield Block(before.count("\n") + 1, match["language"], match["code"], quoted[1] if quoted else None)

    def spans(self) -> Iterator[tuple[int, str]]:
        """Each piece of prose that is in backticks, with its line."""
        return _find(SPAN, self.prose)

    def shell_lines(self) -> Iterator[tuple[int, str]]:
        for block in self.blocks():
            if block.language == "sh":
                yield from enumerate(block.code.splitlines(), block.line + 1)

    def links(self) -> Iterator[tuple[int, str]]:
        return _find(LINK, SPAN.sub(_blank, self.prose))

    def anchors(self) -> set[str]:
        """The anchors that GitHub gives the headings. It numbers those that repeat."""
        slugs = Counter(
            re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in HEADING.findall(self.prose)
        )
        return set(slugs) | {f"{slug}-{number}" for slug, count in slugs.items() for number in range(1, count)}


PAGES = {path: Page(path, read(path)) for path in FILES if path.endswith(".md")}
# The pages that describe the code as it is now. A changelog also names what is gone.
MANUAL = [page for path, page in PAGES.items() if path.startswith("docs/") or path in ("README.md", "CONTRIBUTING.md")]


def assert_none(problems: Iterable[str]) -> None:
    """Fails with one line for each problem."""
    lines = list(problems)
    if lines:
        pytest.fail("\n".join([f"{len(lines)} to mend:", *lines]), pytrace=False)
