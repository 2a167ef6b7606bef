"""The page in docs/reference/web-client.md, which has only the lobby and the keys to help it."""

import re

from playwright.sync_api import expect
from processes import ROOT, Cluster, eventually

MANUAL = (ROOT / "docs/reference/web-client.md").read_text()
# The page keeps its client to itself, so the inputs are noted on their way in.
WATCH = """async () => {
    const { prototype } = (await import("/worldmesh/index.js")).Client;
    const { sendInput } = prototype;
    globalThis.steps = 0;
    globalThis.inputs = 0;
    prototype.sendInput = function (name, fields) {
        [steps, inputs] = [steps + fields.pace, inputs + 1];
        return sendInput.call(this, name, fields);
    };
    document.body.append(Object.assign(document.createElement("input"), { id: "field" }));
}"""
PRESS = """([on, types, more]) => {
    for (const type of types) {
        document.querySelector(on).dispatchEvent(new KeyboardEvent(type, { code: "KeyW", bubbles: true, ...more }));
    }
    steps = inputs = 0;
}"""


def test_the_smallest_page_plays_and_counts_each_key_once(processes, visit, log):
    address = Cluster(processes, "frontier", zones=1).page
    page = visit(f"{address}/certificate")
    page.set_content(re.search(r"```html\n(.*?)```", MANUAL, re.DOTALL)[1])
    expect(page.get_by_role("heading")).to_have_text("Dots")
    page.get_by_role("button", name="Play").click()
    own_dot = "document.querySelector('canvas').getContext('2d').getImageData(321, 201, 1, 1).data[3]"
    eventually("the avatar to be drawn", lambda: page.evaluate(own_dot))
    page.evaluate(WATCH)

    def steps_after(on, types, **more):
        """The steps that the next inputs take, and how many inputs that was."""
        page.evaluate(PRESS, [on, types, more])
        return eventually("three inputs", lambda: page.evaluate("inputs >= 3 && [steps, inputs]"))

    assert steps_after("body", ["keydown", "keyup"])[0] == 1
    assert steps_after("#field", ["keydown"])[0] == 0
    assert steps_after("body", ["keydown"], ctrlKey=True)[0] == 0
    steps, inputs = steps_after("body", ["keydown"])
    assert steps == inputs
    assert steps_after("body", ["blur"])[0] == 0
    # The page has no icon, and only this test reads its pixels.
    log[:] = [line for line in log if "404" not in line and "willReadFrequently" not in line]
