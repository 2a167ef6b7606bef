//! A yard with chosen props, whose quarters are pinned to zones, so that the borders are x = 0 and z = 0.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use worldmesh::game::Rules;
use worldmesh::prelude::*;
use worldmesh::sim::{BotId, Cell, Cluster, Options};
use worldmesh_physics_example::*;

/// The tick in which the props are kicked. The cells have their zones by then.
const START: u64 = 150;

/// A prop: its form, its x and z, and the velocity that it is kicked to.
pub type Shot = (Form, [f64; 2], [f64; 2]);

pub struct Yard {
    pub cluster: Cluster,
    /// It stands in a corner, and has the seams checked.
    pub watcher: BotId,
    /// Each prop in each tick from the kick on.
    log: Arc<Mutex<BTreeMap<EntityId, BTreeMap<u64, Body>>>>,
}

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

impl Yard {
    pub fn new(zones: usize, shots: &[Shot]) -> Self {
        Self::with(zones, shots, Options::instant(), false, |_| {})
    }

    /// The yard is the one that the first prop is in. It runs until the kick.
    pub fn with(
        zones: usize,
        shots: &[Shot],
        options: Options,
        kinematic_mirrors: bool,
        more: impl FnOnce(&mut Game),
    ) -> Self {
        let middle = (DVec2::from(shots[0].1) / 80.0).round() * 80.0;
        let log = Arc::<Mutex<BTreeMap<_, BTreeMap<_, _>>>>::default();
        let props = shots.to_vec();
        let kicks = shots.to_vec();
        let noted = log.clone();
        let choices = [("props", 0.to_string()), ("kinematic_mirrors", kinematic_mirrors.to_string())];
        let script = |game: &mut Game| {
            build(game);
            game.avatar(move |_| Player(Body::at(middle.x + 30.0, middle.y - 30.0), Shape(Form::Person)));
            game.generate(move |world| {
                for &(form, [x, z], _) in props.iter() {
                    world.spawn(Prop(Body::at(x, z), Shape(form)));
                }
            });
            game.system::<(&Body, &Shape)>(Phase::Settle, move |cx, (body, Shape(form))| {
                let is_here = |(_, [x, z], _): &&Shot| body.position.distance(DVec3::new(*x, 0.0, *z)) < 0.1;
                if let Some((.., velocity)) = kicks.iter().find(is_here).filter(|_| cx.tick().0 == START) {
                    cx.send(cx.id(), Kick((*velocity).into()));
                }
                if cx.tick().0 >= START && *form != Form::Person {
                    noted.lock().unwrap().entry(cx.id()).or_default().insert(cx.tick().0, *body);
                }
            });
            more(game);
        };
        let mut cluster = Cluster::new(Rules::with_settings(script, choices).unwrap(), options);
        cluster.add_zones(zones);
        assert!(cluster.run_until(seconds(2.0), |cluster| cluster.ready_zones().len() == zones));
        let ids = cluster.ready_zones();
        let [east, south] = (middle / 16.0).as_ivec2().to_array();
        for (x, z) in (-2..2).flat_map(|x| (-2..2).map(move |z| (x, z))) {
            let zone = ids[(usize::from(x >= 0) + 2 * usize::from(z >= 0)) % zones];
            cluster.pin(Cell { space: SpaceId::OPEN, x: east + x, z: south + z }, zone).unwrap();
        }
        let watcher = cluster.add_bot("ada", ());
        assert!(cluster.run_until(seconds(8.0), |_| !log.lock().unwrap().is_empty()));
        Self { cluster, watcher, log }
    }

    /// Runs until this many ticks after the kick, and gives each prop's state in each of them.
    pub fn paths(&mut self, ticks: usize) -> Vec<Vec<Body>> {
        let is_done = || self.log.lock().unwrap().values().all(|path| path.len() >= ticks);
        assert!(self.cluster.run_until(seconds(60.0), |_| is_done()));
        assert_eq!(self.cluster.violations().examples, [""; 0]);
        self.log.lock().unwrap().values().map(|path| path.values().take(ticks).copied().collect()).collect()
    }

    /// How many zones run props.
    pub fn owners(&self) -> usize {
        let props = self.cluster.entities().into_iter().filter(|entity| entity.is::<Prop>());
        props.map(|prop| prop.zone).collect::<BTreeSet<_>>().len()
    }
}

/// Sixteen crates that slide together where four zones meet. Each starts too far from a border to be in the wrong zone,
/// at `haste` times its distance in a second.
pub fn pile(haste: f64) -> Vec<Shot> {
    let rows = [-3.7123, -2.5317, 2.4711, 3.6529];
    let places = rows.into_iter().flat_map(|x| rows.map(|z| [x, z]));
    places.map(|[x, z]| (Form::Crate, [x, z], [-x * haste, -z * haste])).collect()
}

/// The farthest that any prop ever is from itself in the other run.
pub fn gap_m(one: &[Vec<Body>], other: &[Vec<Body>]) -> f64 {
    let pairs = one.iter().flatten().zip(other.iter().flatten());
    pairs.map(|(a, b)| a.position.distance(*b.position)).fold(0.0, f64::max)
}
