//! What a client is sent when its avatar goes to another space.

use super::kinds::Walker;
use super::stage::Stage;
use worldmesh_model::prelude::*;
use worldmesh_replication::snapshot::Decoder;

/// So many entities leave the view that the avatar's old alias and its new one fall in different datagrams.
#[test]
fn the_avatar_stays_in_view_whichever_datagram_is_lost() {
    for lost in 0..3 {
        let ids: Vec<_> = (1..=600).filter_map(EntityId::from_bits).collect();
        let (avatar, goal) = (ids[0], SpaceId(2000));
        let mut stage = Stage::new(Schema::of(|schema| schema.kind::<Walker>()), Tick(1), avatar);
        stage.link.max_datagram = 300;
        let mut decoder = Decoder::new(stage.catalog.clone(), stage.tick);
        for id in &ids {
            stage.spawn(*id, SpaceId::OPEN, &Walker::default(), 0);
        }
        for turn in 0..70 {
            if turn == 60 {
                assert_eq!(decoder.entities().count(), ids.len());
                stage.travel(avatar, goal);
                stage.write(avatar, &Walker::default());
            }
            for (index, (route, packet)) in stage.step().into_iter().enumerate() {
                if (turn, index) != (60, lost) {
                    decoder.receive(route, &packet, |_| {}).unwrap();
                }
                assert!(turn < 60 || decoder.get(avatar).is_some(), "turn {turn}, with datagram {lost} lost");
            }
            stage.acknowledge(decoder.ack());
        }
        assert_eq!((decoder.get(avatar).unwrap().space(), stage.viewer.aliases()), (goal, 1));
    }
}
