"""Every block of Rust in the manual is compiled somewhere.

A block marked `rust` is a whole doctest, so its page must be in a `#[doc = include_str!(…)]`. A block marked `rs`
quotes a file, which a comment above it names: `<!-- from: examples/physics/src/lib.rs -->`. GitHub colours both alike,
and rustdoc compiles only the first sort. A quotation is compared without white space and comments, and a line with
`// …` stands for any code that is left out.
"""

import posixpath
import re
from collections.abc import Iterator

import sources
from pages import MANUAL, Page, assert_none
from repository import PATHS, read

GAP = "// …"
# tests/newcomer builds and runs its blocks.
TUTORIAL = "docs/guide/tutorial.md"


def squeezed(code: str) -> str:
    return "".join(sources.without_comments(code).split())


def first_difference(quotation: str, source: str) -> str | None:
    """The first line of the quotation at which it stops matching the source."""
    rest = squeezed(source)
    for piece in quotation.split(GAP):
        matched = ""
        for line in piece.splitlines():
            matched += squeezed(line)
            if matched not in rest:
                return line.strip()
        rest = rest[rest.index(matched) + len(matched) :]
    return None


def stale_quotations(page: Page) -> Iterator[str]:
    for block in page.blocks():
        place = f"{page.path}:{block.line}"
        if block.source is None:
            if block.language == "rs":
                yield f"{place}: say which file this quotes, with <!-- from: PATH -->"
        elif block.source not in PATHS:
            yield f"{place}: there is no {block.source}"
        elif line := first_difference(block.code, read(block.source)):
            yield f"{place}: {block.source} differs at: {line}"


def doctested_pages() -> set[str]:
    return {
        posixpath.normpath(posixpath.join(posixpath.dirname(path), included))
        for path in sources.code_files(suffix=".rs")
        for included in re.findall(r'doc = include_str!\("([^"]+\.md)"\)', sources.code_of(path))
    }


def test_every_quotation_is_what_its_file_says():
    assert_none(problem for page in MANUAL for problem in stale_quotations(page))


def test_every_other_block_of_rust_is_a_doctest():
    with_rust = {page.path for page in MANUAL for block in page.blocks() if block.language.startswith("rust")}
    uncompiled = with_rust - doctested_pages() - {TUTORIAL}
    assert_none(f"{path} has Rust, and is in no #[doc = include_str!(…)]" for path in sorted(uncompiled))


def test_every_block_names_its_language():
    """rustdoc takes a block without one for Rust."""
    blocks = [(page, block) for page in MANUAL for block in page.blocks() if not block.language]
    assert_none(f"{page.path}:{block.line}: name this block's language, or `text`" for page, block in blocks)


def test_a_quotation_may_have_gaps_but_no_changes():
    source = 'fn f() {\n    a("http://x"); // Why.\n    b();\n    c();\n}\n'
    assert first_difference('a( "http://x" );\n// …\nc(); // A note.\n', source) is None
    assert first_difference('a("http://x");\nc();\n', source) == "c();"
    assert first_difference('a("http://y");\n', source) == 'a("http://y");'
    assert first_difference("c();\n// …\nb();\n", source) == "b();"
