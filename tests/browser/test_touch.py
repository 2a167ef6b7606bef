"""The pages on a phone, held either way up."""

import itertools
import math

import pytest
from player import screenshot
from playwright.sync_api import Page, expect
from processes import ROOT, Cluster, eventually

# What a browser leaves of a small phone's screen.
SIZES = {"upright": (360, 640), "sideways": (740, 340)}
PARTS = ".wm-stick, .wm-touch button, .wm-vitals, .wm-switch, .wm-figures, #say, #board, #items"


class Thumbs:
    """Playwright itself can only tap, with one finger."""

    def __init__(self, page: Page) -> None:
        self.page, self.browser = page, page.context.new_cdp_session(page)
        self.points: dict[int, dict[str, float]] = {}

    def put(self, finger: int, selector: str, x: float = 0, y: float = 0) -> None:
        """Puts a finger down, or moves it. From the middle of the element, 1 is its edge."""
        box = self.page.locator(selector).bounding_box()
        kind = "touchMove" if finger in self.points else "touchStart"
        across, down = box["x"] + box["width"] * (1 + x) / 2, box["y"] + box["height"] * (1 + y) / 2
        self.points[finger] = {"id": finger, "x": across, "y": down}
        self.browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": list(self.points.values())})

    def lift(self, finger: int) -> None:
        self.browser.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": [self.points.pop(finger)]})


def join(page: Page) -> Thumbs:
    """From then on, `sent` is the last input and `calls` names the RPCs."""
    page.get_by_role("button", name="Play").tap()
    expect(page.locator(".wm-stick")).to_be_visible()
    page.evaluate("""() => {
        const { sendInput, call } = client;
        globalThis.calls = [];
        client.sendInput = (...values) => (globalThis.sent = values[1]) && sendInput.apply(client, values);
        client.call = (...values) => calls.push(values[0]) && call.apply(client, values);
    }""")
    wait(page, "globalThis.sent")
    return Thumbs(page)


def wait(page: Page, expression: str) -> object:
    return eventually(expression, lambda: page.evaluate(expression))


def assert_laid_out(page: Page) -> None:
    """Every part is on the screen, and none covers another."""
    boxes = [box for part in page.locator(PARTS).all() if (box := part.bounding_box())]
    axes = [("x", "width"), ("y", "height")]
    for box in boxes:
        assert all(0 <= box[at] <= page.viewport_size[size] - box[size] for at, size in axes), box
    for one, other in itertools.combinations(boxes, 2):
        assert any(one[at] + one[size] <= other[at] or other[at] + other[size] <= one[at] for at, size in axes)


@pytest.mark.parametrize("held", SIZES)
def test_frontier_is_played_with_two_thumbs(processes, visit, held):
    page = visit(Cluster(processes, "frontier --set npcs=200", zones=1).page, size=SIZES[held], is_phone=True)
    thumbs = join(page)
    x, _, z = page.evaluate("client.avatar.position")
    thumbs.put(0, ".wm-stick", x=0.8)
    wait(page, f"client.avatar.position[0] > {x} + 1")
    assert math.isclose(page.evaluate("client.avatar.position[2]"), z, abs_tol=0.1)

    # The thumb slides off the stick, and the other one comes and goes.
    thumbs.put(0, ".wm-stick", y=-1.5)
    thumbs.put(1, "#world", x=0.3)
    wait(page, "calls.includes('Shoot') || calls.includes('Attack')")
    thumbs.lift(1)
    wait(page, f"client.avatar.position[2] < {page.evaluate('client.avatar.position[2]')} - 1")
    screenshot(page, f"phone-frontier-{held}")
    thumbs.lift(0)
    wait(page, "sent.pace === 0")

    for label, rpc in [("Wave", "Wave"), ("Veil", "Veil"), ("Dungeon", "Delve")]:
        page.get_by_role("button", name=label).tap()
        assert page.evaluate("calls").count(rpc) == 1
    page.locator("#say").tap()
    page.keyboard.type("/guild Thumbs\n")
    expect(page.locator("#guild")).to_contain_text("Thumbs")
    page.locator("#say").tap()
    page.keyboard.type("Hello\n")
    expect(page.locator("#chat")).to_contain_text("Hello")
    page.get_by_role("button", name="Bag", exact=True).tap()
    page.locator("#slots button:enabled").first.tap()
    expect(page.locator("#bag button")).to_have_count(1)
    screenshot(page, f"phone-frontier-bag-{held}")
    assert_laid_out(page)


@pytest.mark.parametrize("held", SIZES)
def test_a_ship_steers_thrusts_and_fires_at_once(processes, visit, held):
    page = visit(Cluster(processes, "asteroids --set asteroids=200", zones=1).page, size=SIZES[held], is_phone=True)
    thumbs = join(page)
    thumbs.put(0, ".wm-stick", x=-0.6, y=-0.6)
    thumbs.put(1, "[data-key=KeyW]")
    thumbs.put(2, "[data-key=Space]")
    wait(page, "sent.thrust && sent.fire && sent.turn[1] > 0.4 && sent.turn[2] > 0.4")
    wait(page, "Math.hypot(...client.avatar.latest('Flight').velocity) > 0.2")
    screenshot(page, f"phone-asteroids-{held}")
    thumbs.lift(2)
    wait(page, "sent.thrust && !sent.fire")
    assert_laid_out(page)


def test_the_templates_stick_walks_and_a_desktop_has_none(processes, visit, log):
    """Only the input's name is the template's own, so its page can join Frontier."""
    address, folder = (
        Cluster(processes, "frontier --set npcs=200", zones=1).page,
        ROOT / "worldmesh/template/server/page",
    )
    desktop = visit(f"{address}/?name=bo")
    expect(desktop.locator(".wm-help")).to_be_visible()
    expect(desktop.locator(".wm-stick")).to_be_hidden()
    desktop.evaluate("client.leave()")
    page = visit(f"{address}/certificate", size=SIZES["upright"], is_phone=True)
    script = (folder / "main.js").read_text().replace('client.sendInput("Walk", { x, z })', "globalThis.sent = [x, z]")
    page.route("**/main.js", lambda route: route.fulfill(body=script, content_type="text/javascript"))
    page.set_content((folder / "index.html").read_text())
    thumbs = join(page)
    for x, z in [(1, 0), (-1, 1), (0, -1), (0, 0)]:
        thumbs.put(0, ".wm-stick", x=x * 0.6, y=z * 0.6)
        wait(page, f"sent[0] === {x} && sent[1] === {z}")
    screenshot(page, "phone-template")
    assert_laid_out(page)
    # What was first opened has no icon.
    log[:] = [line for line in log if "404" not in line]
