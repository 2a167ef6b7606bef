//! What a client is sent when its avatar goes to another space.

use super::kinds::Walker;
use super::pipeline::Pipeline;
use worldmesh_model::prelude::*;
use worldmesh_replication::snapshot::Decoder;

/// So many entities leave the view that the avatar's old alias and its new one fall in different datagrams.
#[test]
fn the_avatar_stays_in_view_whichever_datagram_is_lost() {
    for lost in 0..3 {
        let ids: Vec<_> = (1..=600).filter_map(EntityId::from_bits).collect();
        let avatar = ids[0];
        let goal = SpaceId(2000);
        let mut pipeline = Pipeline::new(Schema::of(|schema| schema.kind::<Walker>()), Tick(1), avatar);
        pipeline.link.max_datagram = 300;
        let mut decoder = Decoder::new(pipeline.catalog.clone(), pipeline.tick);
        for id in &ids {
            pipeline.spawn(*id, SpaceId::OPEN, &Walker::default(), 0);
        }
        for turn in 0..70 {
            if turn == 60 {
                assert_eq!(decoder.entities().count(), ids.len());
                pipeline.travel(avatar, goal);
                pipeline.write(avatar, &Walker::default());
            }
            for (index, (route, packet)) in pipeline.step().into_iter().enumerate() {
                if (turn, index) != (60, lost) {
                    decoder.receive(route, &packet, |_| {}).unwrap();
                }
                assert!(turn < 60 || decoder.get(avatar).is_some(), "turn {turn}, with datagram {lost} lost");
            }
            pipeline.acknowledge(decoder.ack());
        }
        assert_eq!((decoder.get(avatar).unwrap().space(), pipeline.viewer.aliases()), (goal, 1));
    }
}
