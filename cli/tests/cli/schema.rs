//! `schema`, for people and for programs.

use crate::process::{folder, run};
use worldmesh::prelude::Schema;

#[test]
fn the_text_names_the_game_and_its_kinds() {
    let text = run(&folder(), "schema").exited(0).stdout;
    for name in ["frontier", "Player", "Npc", "Structure", "Controls"] {
        assert!(text.contains(name), "no {name} in:\n{text}");
    }
}

#[test]
fn the_json_is_the_schema_that_a_client_declares() {
    for line in ["schema --json", "--json schema --game frontier"] {
        let ended = run(&folder(), line).exited(0);
        assert_eq!(ended.json()["settings"]["name"], "frontier");
        let printed = Schema::from_json(&ended.stdout).unwrap();
        assert_eq!(Schema::of(worldmesh_frontier_rules::declare).difference_in_types(&printed), None);
    }
}
