"""Every link, and every path that the manual or the code names, leads somewhere."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

import sources
from pages import MANUAL, PAGES, Page, assert_none
from repository import FOLDERS, PATHS, read

TOP_FOLDERS = {folder for folder in FOLDERS if "/" not in folder} - {"."}
PATH = re.compile(r"[\w.*-]+(/[\w.*-]+)*/?")
SOURCE_FILE = re.compile(r".*\w\.(rs|js|py|md|ya?ml|toml|proto|json|h|cs|sql|html|css)")
PAGE_IN_CODE = re.compile(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?")

# These look like paths of ours, and are the reader's own files or somebody else's names.
NOT_OURS = {
    "Assets/Plugins",
    "docker-compose.override.yml",
    "grafana/otel-lgtm",
    "http/protobuf",
    "keys/store-password",
    "server/src/apples.rs",
    "server/src/trade.rs",
    "x/cm",
}
# Folders whose files a page names without saying where they are.
BASES = {"docs/guide/tutorial.md": ["worldmesh/template"]}


def problem_with_target(path: str, anchor: str) -> str | None:
    if path not in PATHS:
        return f"there is no {path}"
    if anchor and path in PAGES and anchor not in PAGES[path].anchors():
        return f"{path} has no heading #{anchor}"
    return None


def broken_links(page: Page) -> Iterator[str]:
    for line, link in page.links():
        if re.match(r"\w+:", link):
            continue
        relative, _, anchor = link.partition("#")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page.path), relative)) if relative else page.path
        if problem := problem_with_target(path, anchor):
            yield f"{page.path}:{line}: {problem}"


def exists(path: str) -> bool:
    path = posixpath.normpath(path)
    return bool(fnmatch.filter(PATHS, path)) if "*" in path else path in PATHS


def missing_paths(page: Page) -> Iterator[str]:
    """A path in backticks starts at the root, at the page's folder, or at a folder that the page names."""
    named = [(line, span) for line, span in page.spans() if PATH.fullmatch(span)]
    bases = [".", posixpath.dirname(page.path), *BASES.get(page.path, [])]
    bases += [span for _, span in named if "/" in span and span.rstrip("/") in FOLDERS]
    for line, span in named:
        is_path = "/" in span or SOURCE_FILE.fullmatch(span)
        if not is_path or span.startswith("target/") or span in NOT_OURS:
            continue
        if not any(exists(posixpath.join(base, span)) for base in bases):
            yield f"{page.path}:{line}: there is no {span}"

    commands = [*page.shell_lines(), *((line, span) for line, span in page.spans() if " " in span)]
    for line, command in commands:
        for word in command.split():
            if PATH.fullmatch(word) and "/" in word and word.split("/")[0] in TOP_FOLDERS and not exists(word):
                yield f"{page.path}:{line}: there is no {word}"


def broken_references(path: str) -> Iterator[str]:
    text = read(path)
    for match in PAGE_IN_CODE.finditer(text):
        page, _, anchor = match[0].partition("#")
        if problem := problem_with_target(page, anchor):
            line = text.count("\n", 0, match.start()) + 1
            yield f"{path}:{line}: {problem}"


def test_every_link_leads_to_a_file_and_a_heading():
    assert_none(problem for page in PAGES.values() for problem in broken_links(page))


def test_every_path_in_the_manual_exists():
    assert_none(problem for page in MANUAL for problem in missing_paths(page))


def test_every_page_that_the_code_names_exists():
    others = [path for path, page in PAGES.items() if page not in MANUAL]
    assert_none(problem for path in [*sources.code_files(), *others] for problem in broken_references(path))


def test_the_index_lists_every_page():
    listed = {f"docs/{link}" for _, link in PAGES["docs/README.md"].links()} | {"docs/README.md"}
    assert_none(f"docs/README.md lacks {path}" for path in PAGES if path.startswith("docs/") and path not in listed)


def test_broken_links_and_paths_are_found():
    good = "# A `title`, here\n[a](#guide) [b](../README.md) [c](https://example.com) `model/src/` `lib.rs`\n"
    bad = "[a](#b) [b](gone.md) [c](../README.md#gone) `model/gone.rs` `gone/` `cat scripts/gone`\n"
    page = Page("docs/README.md", good + bad)
    assert page.anchors() == {"a-title-here"}
    assert [problem.split(":")[1] for problem in [*broken_links(page), *missing_paths(page)]] == ["3"] * 6
