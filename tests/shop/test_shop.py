"""An order grants one sword, whichever process is killed on its way."""

import re
from urllib.error import HTTPError

import pytest
from processes import PATIENCE_S, eventually

CLEAN = {"violations": 0, "dead_letters": 0, "quarantined": 0}
# Too large for a number in JSON.
ORDER = 2**62 + 1


@pytest.mark.parametrize("is_online", [True, False], ids=["online", "parked"])
def test_an_order_that_is_retried_through_crashes_grants_one_sword(world, shop, is_online):
    if not is_online:
        world.log_out()
    world.kill("orchestrator")
    shop.order(ORDER)
    eventually("a call to fail", lambda: f"order {ORDER}: UNAVAILABLE" in shop.log())

    # The world takes the order, and everything dies before the shop can note that.
    with shop.unable_to_save():
        world.start("orchestrator")
        eventually("the order to arrive", lambda: world.grants() == ((1, 0) if is_online else (0, 1)))
        shop.kill()
        world.kill("orchestrator", "zone")
    shop.start()
    shop.order(ORDER)
    assert shop.state(ORDER) == "paid"

    # The event must not overtake the retry, which is what is being tested.
    with shop.unable_to_save():
        world.start("orchestrator", "zone")
        eventually("the retry", lambda: f"order {ORDER} was sent before" in shop.log())
    if not is_online:
        shop.wait_for(ORDER, "sent")
        assert world.grants() == (0, 1)
        world.log_in()
    shop.wait_for(ORDER, "delivered")
    assert (world.grants(), world.audit()) == ((1, 0), CLEAN)


def test_each_of_many_orders_grants_one_sword_whatever_is_killed_after_it(world, shop):
    victims = ["zone", "shop", "orchestrator"] * 2
    for number, victim in enumerate(victims):
        shop.order(number)
        eventually("the order to leave", lambda number=number: shop.state(number) != "paid")
        if victim == "shop":
            shop.kill()
            shop.start()
        else:
            world.kill(victim)
            world.start(victim)
    for number in range(len(victims)):
        shop.wait_for(number, "delivered")
    assert (world.grants(), world.audit()) == ((len(victims), 0), CLEAN)


def test_bad_orders_are_refused_and_hold_up_no_good_one(world, shop):
    for number in ["one", -1, 2**63]:
        with pytest.raises(HTTPError, match="400"):
            shop.order(number)
    shop.order(1, "nobody")
    number = re.search(r'name="number" value="(\d+)"', shop.fetch("/"))[1]
    shop.order(number)
    shop.wait_for(number, "delivered")
    assert (shop.state(1), world.grants()) == ("refused", (1, 0))


def test_an_order_waits_for_an_account_whose_first_login_was_undone(world, shop):
    world.log_out()
    world.kill("orchestrator", "zone")
    copy = {file: file.read_bytes() for file in shop.folder.glob("world.db*")}
    world.start("orchestrator", "zone")
    world.players = 2
    world.log_in()
    shop.order(1, "p1")
    shop.wait_for(1, "delivered")

    world.log_out()
    world.kill("orchestrator", "zone")
    for file, contents in copy.items():
        file.write_bytes(contents)
    world.start("orchestrator", "zone")
    eventually("a call to fail", lambda: "order 1: NOT_FOUND" in shop.log())
    shop.order(2)
    shop.wait_for(2, "sent")
    world.log_in()
    shop.wait_for(1, "delivered")


def test_a_shop_whose_cursor_is_refused_stops_and_says_why(world, shop):
    shop.order(1)
    shop.wait_for(1, "delivered")
    world.kill("orchestrator", "zone")
    for file in shop.folder.glob("world.db*"):
        file.unlink()
    world.start("orchestrator", "zone")
    assert shop.child.wait(PATIENCE_S) == 1
    assert "the cursor is of another world" in shop.log()
