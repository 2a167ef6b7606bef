//! Entity ids, generations and tick numbers.

use worldmesh_model::{EntityId, Generation, Tick, ZoneId};

#[test]
fn an_entity_id_keeps_its_issuer_and_serial() {
    for parts in [(ZoneId::WORLD, 1), (ZoneId(7), EntityId::MAX_SERIAL), (ZoneId::MAX, EntityId::MAX_SERIAL)]
    {
        let id = EntityId::new(parts.0, parts.1);
        assert_eq!(((id.issuer(), id.serial()), EntityId::from_bits(id.to_bits())), (parts, Some(id)));
    }
    assert_eq!(format!("{0} {0:?}", EntityId::new(ZoneId(1), 2)), "1099511627778 e1.2");
    assert_eq!(EntityId::from_bits(0), None);
}

#[test]
fn parts_that_would_collide_with_another_id_are_a_bug() {
    for (issuer, serial) in [(1, 0), (1, EntityId::MAX_SERIAL + 1), (ZoneId::MAX.0 + 1, 1)] {
        assert!(std::panic::catch_unwind(|| EntityId::new(ZoneId(issuer), serial)).is_err());
    }
}

#[test]
fn json_carries_an_entity_id_as_a_string() {
    let id = EntityId::from_bits(u64::MAX).unwrap();
    let json = r#""18446744073709551615""#;
    assert_eq!(serde_json::to_string(&id).unwrap(), json);
    assert_eq!(serde_json::from_str::<EntityId>(json).unwrap(), id);
    for bad in ["5", r#""0""#, r#""-1""#, r#""e1.2""#, r#""18446744073709551616""#] {
        assert!(serde_json::from_str::<EntityId>(bad).is_err(), "{bad}");
    }
}

#[test]
fn a_claim_outranks_a_handoff() {
    assert_eq!([Generation(4).handed_off(), Generation(4).claimed()], [Generation(5), Generation(6)]);
}

#[test]
fn tick_differences_stop_at_zero() {
    assert_eq!([Tick(5) + 2, Tick(5) - 2, Tick(5) - 9], [Tick(7), Tick(3), Tick(0)]);
    assert_eq!([Tick(5).since(Tick(3)), Tick(3).since(Tick(5))], [2, 0]);
}
