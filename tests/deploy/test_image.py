"""What the Dockerfile builds again, and that it builds other games."""

import re
import shutil
import time
from pathlib import Path

import pytest
from containers import GIVEN_IMAGE, LABEL, PROJECT, Compose, run
from processes import ROOT

pytestmark = pytest.mark.skipif(bool(GIVEN_IMAGE), reason="an image was given, so none is built")


def build(root: Path, image: str, **settings: str) -> set[str]:
    """The crates that it compiled."""
    ended = Compose(image, root).attempt("--progress=plain build", **settings)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return set(re.findall(r"Compiling (\S+) v", re.sub(r"\x1b\[\d+m", "", ended.stdout + ended.stderr)))


def test_a_change_to_a_game_compiles_only_the_games(image: str, tmp_path: Path) -> None:
    root, changed = tmp_path / "clone", f"{PROJECT}:changed"
    shutil.copytree(ROOT, root, symlinks=True, ignore=shutil.ignore_patterns("target", ".git"))
    mark = f"changed by {PROJECT}"
    for file, line in [("src/lib.rs", f"// {mark}\n"), ("page/index.html", f"<!-- {mark} -->\n")]:
        with (root / "examples/frontier/server" / file).open("a") as source:
            source.write(line)

    began = time.monotonic()
    compiled = build(root, changed)
    print(f"\nafter a change to a game, {len(compiled)} crates were built in {time.monotonic() - began:.0f} s")
    games = {f"worldmesh-{game}-{part}" for game in ("asteroids", "frontier") for part in ("rules", "server")}
    assert compiled == games | {"worldmesh-cli"}
    run("docker", "run", "--rm", LABEL, "--entrypoint=grep", changed, "-qF", mark, "/usr/local/bin/worldmesh")


def test_another_workspace_builds_with_its_own_names(tmp_path: Path) -> None:
    """It has a package at its root, strict lints, and a dependency that is no member. None needs the engine."""
    files = {
        "Cargo.toml": """
            [workspace]
            exclude = ["vendor"]
            [package]
            name = "own-game"
            edition = "2024"
            [[bin]]
            name = "own-server"
            path = "server.rs"
            [dependencies]
            worldmesh = { path = "vendor/patched", default-features = false }
            [lints.rust]
            missing_docs = "deny"
        """,
        "server.rs": '//! A game.\nfn main() { println!("{}", worldmesh::NAME) }',
        "vendor/patched/Cargo.toml": '[package]\nname = "worldmesh"\nedition = "2024"\n[features]\ndefault = []',
        "vendor/patched/src/lib.rs": '#[cfg(feature = "default")] pub const NAME: &str = "my own game";',
        "Cargo.lock": """
            version = 4
            [[package]]
            name = "own-game"
            version = "0.0.0"
            dependencies = ["worldmesh"]
            [[package]]
            name = "worldmesh"
            version = "0.0.0"
        """,
    }
    files |= {name: (ROOT / name).read_text() for name in ("docker-compose.yml", ".dockerignore", "deploy/Dockerfile")}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    own = f"{PROJECT}:own"
    build(tmp_path, own, WORLDMESH_PACKAGE="own-game", WORLDMESH_BINARY="own-server", WORLDMESH_PROFILE="dev")
    assert run("docker", "run", "--rm", LABEL, own) == "my own game"
