"""Every name that the manual puts in backticks is in the code, in the place where a reader would look for it."""

import re
from collections.abc import Iterator
from functools import cache

import pytest
import sources
from pages import MANUAL, Page, assert_none

GAME_API = ("crates/game/src/", "zone-server/src/game/")
RUST_API = (*GAME_API, "model/src/", "worldmesh/src/", "client/src/", "crates/sim/src/", "crates/replication/src/")
# The words of the derives' attributes, and the example games' own names.
GAME_CODE = ("model/derive/src/", "examples/", "worldmesh/template/")

# These pages describe the Rust API, so a name that is private to a server does not count on them.
RUST_API_PAGES = {
    "docs/guide/concepts.md",
    "docs/guide/instances.md",
    "docs/guide/netcode.md",
    "docs/guide/patches.md",
    "docs/guide/physics.md",
    "docs/guide/recipes.md",
    "docs/guide/relevancy.md",
    "docs/guide/tutorial.md",
    "docs/reference/client.md",
    "docs/reference/game-api.md",
}
# Where the names on these pages must be. On any other page, a name may be anywhere in the code.
FOLDERS_OF_PAGE = {
    "docs/reference/c-client.md": ("client/c/", "model/src/"),
    "docs/reference/web-client.md": ("client/web/", "model/src/", "examples/"),
}
# The types that the manual's usual variables have.
TYPES_OF_VARIABLE = {
    "cx": [(GAME_API, "Context")],
    "game": [(GAME_API, "Game"), (("model/src/",), "Declare")],
    "cluster": [(("crates/sim/src/",), "Cluster")],
}

# This page's names are examples of the reader's own data.
PAGES_OF_DATA = {"docs/reference/recordings.md"}

# Names that belong to other programs.
OUTSIDE_NAMES = {
    *"CANCELLED DATA_LOSS DEADLINE_EXCEEDED NOT_SERVING UNAUTHENTICATED".split(),  # gRPC
    *"MonoPInvokeCallback OnDestroy Update realtimeSinceStartupAsDouble".split(),  # Unity
    *"FPlatformTime PublicAdditionalLibraries".split(),  # Unreal
    *"_process get_ticks_usec".split(),  # Godot
    *"elvish fish powershell zsh".split(),  # Shells
    *"_seconds localhost my_game parentbased_always_on perf".split(),
}
OUTSIDE_FLAGS = {"--include-ignored", "--lib", "--nocapture", "--test", "--workspace"}
OUTSIDE_PROGRAMS = {"cargo", "docker", "git", "helm", "kubectl", "node", "npm", "openssl", "perf", "pytest", "python3"}

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
METHOD = re.compile(rf"(?<![\w./])({'|'.join(TYPES_OF_VARIABLE)})\.(\w+)")
MEMBER = re.compile(r"\b([A-Z]\w+)::(\w+)")
# A span that is one name, perhaps with type arguments or a call after it.
SINGLE_NAME = re.compile(r"([A-Za-z_]\w+)(?:(?:::)?<.*>)?(?:\(.*\))?")
# Anywhere else, only words with an underscore or a capital inside are taken for names.
COMPOUND_NAME = re.compile(r"(?<![\w/.-])(?:[A-Za-z]\w*_\w*[A-Za-z0-9]|[A-Za-z][a-z0-9]+[A-Z]\w*)(?![\w/*-])")
FIELD_NAME = re.compile(r"(?<=\w\.)[a-z]+(?:_\w+|[A-Z]\w*)(?![\w/.])")


@cache
def derived_names() -> frozenset[str]:
    """Names that the code puts together, so that no file spells them out."""
    # Each flag has a variable.
    names = {"WORLDMESH_" + flag[2:].upper().replace("-", "_") for flag in sources.flags()}
    # A metric gets underscores and a unit in Prometheus, and a key file gets underscores in JSON.
    for path in sources.code_files(suffix=".rs"):
        for string in re.findall(r'"([a-z_.-]+)"', sources.code_of(path)):
            name = re.sub(r"[.-]", "_", string.removesuffix(".pem"))
            for unit in ("", "_total", "_seconds", "_ratio", "_bytes_total"):
                names.update([name + unit, name.removeprefix("worldmesh_") + unit])
    # Each sort of link has two queues.
    names.update(f"{way}_{peer}" for way in ("to", "from") for peer in ("zone", "gateway", "orchestrator", "member"))
    # The values of enums in C and in protobuf go by the ends of their names.
    for constant in filter(str.isupper, sources.words(("client/c/include/", "proto/"))):
        parts = constant.split("_")
        endings = {"_".join(parts[start:]) for start in range(1, len(parts))}
        names.update(endings, (ending.lower() for ending in endings))
    return frozenset(names)


def known_names(page: Page) -> set[str]:
    # A page may explain the names in its own examples, whose Rust test_snippets.py checks.
    own = {word for block in page.blocks() if block.language != "sh" for word in sources.WORD.findall(block.code)}
    if page.path in RUST_API_PAGES:
        return own | sources.public_names(RUST_API) | sources.words(GAME_CODE) | OUTSIDE_NAMES
    return own | sources.words(FOLDERS_OF_PAGE.get(page.path, ("",))) | derived_names() | OUTSIDE_NAMES


def unknown_flags(command: str) -> Iterator[str]:
    words = [word for word in command.split() if "=" not in word]
    if words and words[0] in OUTSIDE_PROGRAMS:
        # What follows `cargo run --` is ours.
        command = command.partition(" -- ")[2] if words[:2] == ["cargo", "run"] else ""
    for flag in FLAG.findall(command):
        if flag not in sources.flags() and flag not in OUTSIDE_FLAGS:
            yield f"no program has the flag {flag}"


def unknown_names(span: str, known: set[str]) -> Iterator[str]:
    for variable, method in METHOD.findall(span):
        types = TYPES_OF_VARIABLE[variable]
        if not any(method in sources.members(folders).get(name, ()) for folders, name in types):
            yield f"{types[0][1]} has no public method {method}"
    for owner, member in MEMBER.findall(span):
        if owner not in OUTSIDE_NAMES and member != "default" and member not in sources.members().get(owner, ()):
            yield f"there is no public {owner}::{member}"
    names = {*COMPOUND_NAME.findall(span), *FIELD_NAME.findall(span)}
    if single := SINGLE_NAME.fullmatch(span):
        names.add(single[1])
    for name in sorted(names - known):
        yield f"{name} is not in the code that this page describes"


def problems_of(page: Page) -> Iterator[str]:
    known = known_names(page)
    for line, span in page.spans():
        for problem in [*unknown_flags(span), *unknown_names(span, known)]:
            yield f"{page.path}:{line}: {problem}"
    for line, command in page.shell_lines():
        if re.match(r"\$?worldmesh |cargo run |bench/|scripts/", command):
            for problem in unknown_flags(command):
                yield f"{page.path}:{line}: {problem}"


def test_every_name_in_the_manual_is_in_the_code():
    """If a name is not ours, add it to OUTSIDE_NAMES."""
    assert_none(problem for page in MANUAL if page.path not in PAGES_OF_DATA for problem in problems_of(page))


def test_every_outside_name_is_still_used():
    used = {word for page in MANUAL for _, span in page.spans() for word in sources.WORD.findall(span)}
    assert_none(f"take {name} out of OUTSIDE_NAMES" for name in sorted(OUTSIDE_NAMES - used))


@pytest.mark.parametrize(
    "span",
    [
        "no_such_method",
        "NoSuchType",
        "NO_SUCH_CONSTANT",
        "run_tick",  # It is private to the zone server.
        "cx.on_rpc()",  # It is a method of Game.
        "game.despawn",
        "Recipient::travel",
        "dev --no-such-flag",
        "cargo run --release -- --no-such-flag",
    ],
)
def test_a_wrong_name_is_found(span):
    assert list(problems_of(Page("docs/reference/game-api.md", f"`{span}`")))
