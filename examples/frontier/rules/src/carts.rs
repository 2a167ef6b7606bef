//! Carts. Riders are attached to one, and the first of them controls it.

use crate::Motion;
use worldmesh_model::prelude::*;

/// It seats four.
#[derive(Kind, Default)]
#[net(id = 6, importance = 2, range = 10)]
pub struct Cart {
    /// Where it is.
    pub motion: Motion,
    /// Who has the reins.
    pub driver: Controller,
}

/// One tick of driving.
#[derive(Input, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2)]
pub struct Reins(#[net(bits = 10)] pub Angle);

/// Asks a cart for a seat. Anyone may.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 9, open)]
pub struct Board;

/// Rings a cart's bell. Only its driver may.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 10)]
pub struct Ring;

/// Has the player get off.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 11)]
pub struct Alight;

/// A cart's bell was rung.
#[derive(Event, Clone, Copy, Debug)]
#[net(id = 4)]
pub struct Bell(pub Option<EntityId>);

/// Offers a player the seat at this offset.
#[derive(Message, Clone, Copy, Debug)]
#[net(id = 7)]
pub struct Seat(pub Vec3);
