"""The names that the source code has. It is read with regular expressions, which rustfmt's layout makes enough."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from repository import FILES, read

WORD = re.compile(r"[A-Za-z_]\w*")
# Strings are matched too, so that the // of a URL does not start a comment.
STRING_OR_COMMENT = re.compile(r"""('\\?"'|"(?:\\.|[^"\\])*")|//[^\n]*""", re.DOTALL)
# A top-level item with a body, which ends at the first closing brace in the first column.
ITEM = re.compile(r"^(?P<head>(?:pub |impl)[^;{]*)\{\n(?P<body>.*?)^\}", re.DOTALL | re.MULTILINE)
DECLARED_TYPE = re.compile(r"pub (struct|enum|trait) (\w+)")
IMPLEMENTED_TYPE = re.compile(r"impl(?:<.*?>)? (?:(?P<trait>\w+)(?:<.*>)? for )?(?P<type>\w+)")
PUBLIC_NAME = re.compile(r"\bpub (?:(?:async|const|unsafe|fn|struct|enum|trait|type|mod) )*(\w+)")
CLAP_ARGUMENT = re.compile(r"#\[arg\((?P<options>.*?)\)\]\n\s*(?:pub\S* )?(?P<field>\w+):", re.DOTALL)

NOT_CODE = (".md", ".jpg", ".png", ".db", ".backup", ".gz", ".lock", ".txt")


def without_comments(code: str) -> str:
    return STRING_OR_COMMENT.sub(lambda match: match[1] or "", code)


@cache
def code_of(path: str) -> str:
    return without_comments(read(path)) if path.endswith((".rs", ".proto")) else read(path)


def code_files(folders: tuple[str, ...] = ("",), suffix: str = "") -> Iterator[str]:
    """These checks are left out, since they name things that must not be found."""
    for path in FILES:
        is_code = not path.endswith(NOT_CODE) and not path.startswith("tests/docs/")
        if is_code and path.startswith(folders) and path.endswith(suffix):
            yield path


@cache
def words(folders: tuple[str, ...] = ("",)) -> frozenset[str]:
    """Every identifier in these folders, and every word in their strings."""
    return frozenset(word for path in code_files(folders) for word in WORD.findall(code_of(path)))


@cache
def members(folders: tuple[str, ...] = ("",)) -> dict[str, set[str]]:
    """The public methods, constants, fields and variants of each public Rust type."""
    found: dict[str, set[str]] = defaultdict(set)
    for path in code_files(folders, ".rs"):
        for item in ITEM.finditer(code_of(path)):
            declared = DECLARED_TYPE.match(item["head"])
            implemented = IMPLEMENTED_TYPE.match(item["head"])
            if declared and declared[1] == "enum":
                found[declared[2]].update(re.findall(r"^    (\w+)", item["body"], re.MULTILINE))
            elif declared and declared[1] == "trait":
                found[declared[2]].update(re.findall(r"\b(?:fn|const|type) (\w+)", item["body"]))
            elif declared:
                found[declared[2]].update(PUBLIC_NAME.findall(item["body"]))
            elif implemented and not implemented["trait"]:
                found[implemented["type"]].update(PUBLIC_NAME.findall(item["body"]))
    return dict(found)


@cache
def public_names(folders: tuple[str, ...]) -> frozenset[str]:
    """What the Rust in these folders declares as `pub`, with the members of its traits and enums."""
    declared = {name for path in code_files(folders, ".rs") for name in PUBLIC_NAME.findall(code_of(path))}
    return frozenset(declared.union(*members(folders).values()))


@cache
def flags() -> frozenset[str]:
    """The long flags of our programs and scripts."""
    found = {"--help", "--version"}
    for path in code_files(suffix=".rs"):
        for argument in CLAP_ARGUMENT.finditer(code_of(path)):
            long = re.search(r'\blong\b(?: = "([\w-]+)")?', argument["options"])
            if long:
                found.add("--" + (long[1] or argument["field"].replace("_", "-")))
    for path in code_files(suffix=".py"):
        found.update(re.findall(r'add_argument\(\s*"(--[\w-]+)"', code_of(path)))
    for path in code_files(("scripts/",)):
        found.update(re.findall(r"^#.*scripts/\S+ \[?(--[\w-]+)", code_of(path), re.MULTILINE))
    return frozenset(found)
