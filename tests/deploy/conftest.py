"""The image that every test uses."""

import signal
import time

import pytest
from containers import GIVEN_IMAGE, LABEL, PROGRAM, PROJECT, Compose, run

# So that fixtures are torn down, and child processes ended.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def image() -> str:
    name = GIVEN_IMAGE or f"{PROJECT}:stock"
    if not GIVEN_IMAGE:
        print("\nbuilding the image, which takes minutes the first time")
        compose, began = Compose(name), time.monotonic()
        # As on a fresh clone, nothing asks for the build.
        compose("up --no-start")
        compose("down --volumes")
        print(f"built in {time.monotonic() - began:.0f} s")
    PROGRAM.parent.mkdir(parents=True, exist_ok=True)
    container = run("docker", "create", LABEL, name)
    run("docker", "cp", f"{container}:/usr/local/bin/worldmesh", PROGRAM)
    run("docker", "rm", container)
    size = int(run("docker", "image", "inspect", "--format={{.Size}}", name))
    print(f"\nthe image is {size / 1e6:.0f} MB, of which the program is {PROGRAM.stat().st_size / 1e6:.0f} MB")
    return name
