"""The Dockerfile and the compose file that `worldmesh new` writes."""

from pathlib import Path

import pytest
from containers import GIVEN_IMAGE, LABEL, PROGRAM, PROJECT, Compose, http, run
from processes import ROOT, eventually


def test_its_compose_file_runs_three_zones_and_keeps_the_world(image: str, tmp_path: Path) -> None:
    """With the stock image, which spares a second release build."""
    run(PROGRAM, "new", tmp_path / "orchard", "--path", ROOT)
    compose = Compose(image, tmp_path / "orchard")

    def is_running() -> bool:
        zones = (compose.status() or {"zones": []})["zones"]
        return sum(zone["entities"] > 0 for zone in zones) == 3

    try:
        compose("up --detach")
        eventually("three busy zones", is_running)
        eventually("the page", lambda: http(f"http://127.0.0.1:{compose.game_port}/") == 200)
        compose("down")
        compose("up --detach --wait postgres")
        audit = compose.admin("audit")
        assert audit["entities"] > 0 and audit["violations"] == 0
    finally:
        print(compose("logs --tail=20"))
        compose("down --volumes")


@pytest.mark.skipif(bool(GIVEN_IMAGE), reason="an image was given, so none is built")
@pytest.mark.parametrize("source", ["--path={}", "--git=file://{}"])
@pytest.mark.usefixtures("image")
def test_its_dockerfile_reaches_a_worldmesh_outside_the_project(source: str, tmp_path: Path) -> None:
    """That worldmesh is two lines long, so that it builds in seconds. It builds only with all its features."""
    checkout, project = tmp_path / "check$out", tmp_path / "orchard"
    features = "[features]\npostgres = []\ntelemetry = []\ntokens = []\n"
    for folder, package in [("worldmesh", "worldmesh"), ("model", "worldmesh-model")]:
        (checkout / folder / "src").mkdir(parents=True)
        (checkout / folder / "Cargo.toml").write_text(f'[package]\nname = "{package}"\nedition = "2024"\n{features}')
        (checkout / folder / "src/lib.rs").write_text(f'pub const FROM: &str = "{folder}";')
    with (checkout / "worldmesh/src/lib.rs").open("a") as source_file:
        source_file.write(
            'const _: () = assert!(cfg!(all(feature="postgres", feature="telemetry", feature="tokens")));'
        )
    for line in ["init", "add .", "-c user.name=test -c user.email=test@example.com commit --message=test"]:
        run("git", *line.split(), cwd=checkout)

    run(PROGRAM, "new", project, source.format(checkout))
    (project / "rules/src/lib.rs").write_text("pub use worldmesh_model::FROM;")
    (project / "server/src/lib.rs").write_text("pub use worldmesh::FROM;")
    (project / "server/src/main.rs").write_text('fn main() { println!("{} {}", server::FROM, rules::FROM) }')

    own = f"{PROJECT}:orchard"
    for line in ["build worldmesh", "build"]:
        Compose(own, project)(line, PWD=str(project))
    assert run("docker", "run", "--rm", LABEL, own) == "worldmesh model"
