//! The yard on a simulated cluster. `--nocapture` prints the figures that `docs/physics.md` gives.

mod collisions;
mod faults;
mod motion;
mod spaces;
mod yard;
