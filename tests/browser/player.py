"""Someone at a game's page. They act by keyboard, and are observed through the page's client."""

import math
from urllib.parse import urlencode

from processes import TARGET, eventually


def screenshot(page, name):
    page.screenshot(path=TARGET / "screenshots" / f"{name}.png")


class Player:
    def __init__(self, visit, address, before=None, **options):
        self.page, self.held = visit(f"{address}/?{urlencode(options)}", before), set()
        self.wait("globalThis.client?.status === 'playing' && client.zones")
        self.id = self.get("client.avatar.id")

    def get(self, expression):
        return self.page.evaluate(expression)

    def wait(self, expression):
        return eventually(expression, lambda: self.get(expression))

    def hold(self, keys):
        for key in self.held - set(keys):
            self.page.keyboard.up(key)
        for key in set(keys) - self.held:
            self.page.keyboard.down(key)
        self.held = set(keys)

    def say(self, text):
        self.page.keyboard.press("Enter")
        self.page.locator("#say").fill(text)
        self.page.keyboard.press("Enter")

    def sees(self, other):
        """Where this player is shown the other."""
        return self.wait(f"client.entity('{other.id}')?.position")

    def walk_to(self, x, z, until):
        """Walks in Frontier towards a point, until the expression `until` holds."""

        def step():
            own_x, _, own_z = self.wait("client.avatar?.position")
            ways = {"d": x - own_x, "a": own_x - x, "s": z - own_z, "w": own_z - z}
            self.hold([key for key, metres in ways.items() if metres > 2])
            return self.get(until)

        eventually(until, step)
        self.hold("")

    def nearest_cell_of_another_zone(self):
        """Its middle, as x and z, and its zone."""
        zones, size = self.get("client.zones"), self.get("client.settings.cell_size_m")
        own_x, _, own_z = self.get("client.avatar.position")
        cells = [
            ((zones["x"] + at % zones["side"] + 0.5) * size, (zones["z"] + at // zones["side"] + 0.5) * size, zone)
            for at, zone in enumerate(zones["cells"])
            if zone != zones["owner"]
        ]
        return min(cells, key=lambda cell: math.dist(cell[:2], (own_x, own_z)))
