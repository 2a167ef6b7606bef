//! `inspect`, `quarantine` and `dead-letters`, on a world that is running.

use crate::api_client::{ApiClient, account, grant, id, keyed, swords};
use crate::cluster::{Server, TestWorld};
use crate::process::{Ended, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

struct World {
    api_client: ApiClient,
    gateway: Server,
    _others: [Server; 2],
    site: TestWorld,
}

impl World {
    fn new(site: TestWorld) -> Self {
        let (orchestrator, api) = site.orchestrator_with_api(0, "");
        let zone = site.zone();
        let gateway = site.gateway();
        for server in [&orchestrator, &zone, &gateway] {
            server.wait_until_ready();
        }
        Self { api_client: ApiClient::plain(&api), gateway, _others: [orchestrator, zone], site }
    }

    /// Has the account `p0` play until it has `count` swords, and log out. Gives its avatar's id.
    fn visit(&self, count: usize) -> u64 {
        let bot = self
            .site
            .bots_at(&self.gateway.process.announced("the gateway is at "), "--count 1 --accounts p");
        self.api_client.read_when(account("p0"), |read, state| {
            read.kind == "Player" && !read.parked && swords(state) == count
        });
        bot.stop(Signal::INT);
        self.api_client.read_when(account("p0"), |read, _| read.parked).id
    }

    #[track_caller]
    fn run(&self, words: &str) -> Ended {
        self.site.run(&format!("{words} --store {}", self.site.store.location()))
    }

    #[track_caller]
    fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).exited(0).json()
    }

    /// What it prints, with single spaces.
    #[track_caller]
    fn text(&self, words: &str) -> String {
        let printed = self.run(words).exited(0).stdout;
        printed.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn dead_letters(&self, count: usize) -> Vec<Value> {
        eventually("dead letters", || {
            let letters = self.json("dead-letters list")["letters"].as_array().unwrap().clone();
            if letters.len() == count { Ok(letters) } else { Err(format!("{letters:?}")) }
        })
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases.iter() {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

#[test]
fn inspect_finds_an_entity_by_any_name_and_shows_its_mail() {
    let world = World::new(TestWorld::new());
    let player = world.visit(0);
    for order in 1..=101 {
        world.api_client.send(grant(account("p0"), order)).unwrap();
    }
    let entity = world.json("inspect p0");
    for name in [player.to_string(), format!("e0.{player}"), "account:p0".to_owned()] {
        assert_eq!(world.json(&format!("inspect {name}")), entity);
    }
    let facts = ["kind", "account", "parked", "owner", "game_version", "more_mail"].map(|name| &entity[name]);
    assert_eq!(json!(facts), json!(["Player", "p0", true, null, 1, true]));
    let mail = entity["mail"].as_array().unwrap();
    assert_eq!((mail.len(), &mail[1]["fields"]), (100, &json!({ "item": 41, "order": 2 })));
    let letter = format!(r#"Grant {{"item":41,"order":1}} from outside to {player} "#);
    let lines = [
        "\naccount p0\n",
        "\nparked true\n",
        "\nplace cell ",
        "\n Bag durable {\"0\":[]}\n",
        "\n and more\n",
    ];
    assert_has(&world.text("inspect p0"), &[&lines[..], &[&letter]].concat());

    let guild = world.api_client.send(grant(keyed("Guild", "smiths"), 200)).unwrap().receiver;
    world.api_client.read_when(id(guild), |read, _| read.game_version.is_some());
    let lines =
        [&format!("id {guild}\n"), "\nkind Guild\nkey smiths\n", "\nplace none\n", "\n Bank durable "];
    assert_has(&world.text("inspect Guild:smiths"), &lines);
    for missing in ["p1", "Guild:weavers", "99999999"] {
        world.run(&format!("inspect {missing}")).refused(2, &[missing, "no entity", "KIND:KEY"]);
    }
}

fn dead_letters_are_listed_released_and_deleted(site: TestWorld) {
    let world = World::new(site);
    assert_eq!(world.text("dead-letters list"), "There are no dead letters.\n");
    // A guild has no bag.
    let send = |order| world.api_client.send(grant(keyed("Guild", "smiths"), order)).unwrap().receiver;
    let [guild, ..] = [1, 2, 3].map(send);
    let player = world.visit(0);
    let letters = world.dead_letters(3);
    let [first, second, third] = [0, 1, 2].map(|at| &letters[at]["id"]);
    let facts = ["name", "sender", "receiver", "fields"].map(|name| &letters[0][name]);
    assert_eq!(json!(facts), json!(["Grant", "outside", guild.to_string(), { "item": 41, "order": 1 }]));
    let more = format!("--after {second}\n");
    assert_has(&world.text("dead-letters list --limit 2"), &["\"order\":2", "has no handler for it", &more]);
    let rest = world.json(&format!("dead-letters list --limit 1 --after {second}"));
    assert_eq!(rest, json!({ "letters": [letters[2]], "next": null }));

    let deleted = world.run(&format!("dead-letters delete {first}")).exited(0);
    assert_has(
        &(deleted.stdout + &deleted.stderr),
        &[r#"Grant {"item":41,"order":1}"#, "`audit` will differ"],
    );
    for verb in ["delete", "release"] {
        world
            .run(&format!("dead-letters {verb} {first}"))
            .refused(2, &["no dead letter", "`dead-letters list`"]);
        world.run(&format!("dead-letters {verb}")).refused(2, &["<ID>"]);
    }
    world.run(&format!("dead-letters release {second} --to nobody")).refused(2, &["no entity \"nobody\""]);
    assert_eq!(world.json(&format!("dead-letters release {second} --to p0"))["to"], player.to_string());
    assert_eq!(world.json(&format!("dead-letters release {third}"))["to"], guild.to_string());
    world.visit(1);
    let again = &world.dead_letters(1)[0];
    assert!(again["fields"]["order"] == 3 && again["id"] != *third, "{again}");
    assert_eq!(world.site.audit().exited(0).json()["dead_letters"], 1);
}

#[test]
fn dead_letters_on_sqlite() {
    dead_letters_are_listed_released_and_deleted(TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn dead_letters_on_postgres() {
    dead_letters_are_listed_released_and_deleted(TestWorld::on_postgres());
}

fn the_quarantined_are_listed_released_and_deleted(site: TestWorld) {
    let world = World::new(site);
    assert_eq!(world.text("quarantine list"), "No entity is quarantined.\n");
    let player = world.visit(0);
    let guild = world.api_client.send(grant(keyed("Guild", "smiths"), 1)).unwrap().receiver;
    world.api_client.read_when(id(guild), |read, _| read.game_version.is_some() && read.parked);
    // A panic's message can quote what a player wrote.
    let cause = "it said \u{1b}[2J\u{9b}H\u{202e}\nboo";
    world.site.store.sql(&format!(
        "UPDATE entity SET quarantine = '{cause}', wakes = NULL WHERE key LIKE '%:p0' OR key LIKE '%:smiths'"
    ));
    world.api_client.send(grant(id(guild), 2)).unwrap();
    assert!(world.api_client.read(id(guild)).unwrap().quarantined);

    let shown = r"it said \u001b[2J\u009bH\u202e\u000aboo";
    let lines = format!("{player} Player \"p0\": {shown}\n{guild} Guild \"smiths\": {shown}\n");
    assert_eq!(world.text("quarantine list"), lines);
    for words in ["quarantine list --json", "inspect p0", "inspect p0 --json"] {
        assert!(world.text(words).chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{words}");
    }
    let page = world.json("quarantine list --limit 1");
    assert_eq!(json!([page["entities"][0]["quarantine"], page["next"]]), json!([cause, player.to_string()]));
    let page = world.json(&format!("quarantine list --limit 1 --after {player}"));
    assert_eq!(json!([page["entities"][0]["key"], page["next"]]), json!(["smiths", null]));

    world.run("quarantine delete").refused(2, &["<ID>"]);
    world.run("quarantine delete 1").refused(2, &["entity 1 is not quarantined"]);
    assert_eq!(world.json("inspect 1")["id"], "1");
    let deleted = world.run(&format!("quarantine delete {guild}")).exited(0);
    assert_has(
        &(deleted.stdout + &deleted.stderr),
        &["smiths", "Bank", "\"order\":2", "`audit` will differ"],
    );
    world.run("inspect Guild:smiths").refused(2, &["no entity"]);
    let bounced = &world.dead_letters(2)[1]["id"];
    world.run(&format!("dead-letters release {bounced}")).refused(2, &["not in the store", "--to"]);

    assert_eq!(world.json("quarantine release"), json!({ "released": 1 }));
    assert_eq!(world.visit(0), player);
}

#[test]
fn quarantine_on_sqlite() {
    the_quarantined_are_listed_released_and_deleted(TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn quarantine_on_postgres() {
    the_quarantined_are_listed_released_and_deleted(TestWorld::on_postgres());
}
