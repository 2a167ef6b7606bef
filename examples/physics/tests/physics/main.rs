//! The yard on a simulated cluster. `--nocapture` prints the figures that `docs/guide/physics.md` gives.

mod collisions;
mod faults;
mod motion;
mod spaces;
mod yard;
