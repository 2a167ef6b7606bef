//! Items. An entity holds only their numbers; what those mean is a constant of its kind, which is never sent with it.

use worldmesh_model::prelude::*;

/// The items that players start with are numbered from 1 to this.
pub const ITEMS: usize = 40;
/// The item that only the shop has.
pub const SWORD: u16 = 41;

/// One sort of item.
#[derive(Field, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Item {
    /// What it is called.
    #[net(id = 1)]
    pub name: Text<16>,
    /// What it adds to a shot, while it is worn.
    #[net(id = 2)]
    pub power: u8,
}

/// Every sort of item.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 15)]
pub struct Catalogue(List<Item, { ITEMS + 1 }>);

impl Catalogue {
    pub(crate) fn new() -> Self {
        let metals = ["tin", "copper", "iron", "silver", "gold"];
        let things = "ring helm belt boots cloak charm bow staff";
        let items = metals.iter().zip(1..).flat_map(|(metal, power)| {
            things
                .split(' ')
                .map(move |thing| Item { name: Text::truncated(&format!("{metal} {thing}")), power })
        });
        let items = items.chain([Item { name: Text::truncated("sword"), power: 10 }]);
        Self(items.collect::<Vec<_>>()[..].try_into().expect("there is room for them all"))
    }

    /// The item with this number.
    pub fn item(&self, number: u16) -> Option<&Item> {
        self.0.get(usize::from(number).checked_sub(1)?)
    }
}

/// An item number in each of nine slots, or 0 for none.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 3, durable)]
pub struct Slots(pub [u16; 9]);

/// Item numbers that only their owner sees, and that nobody can buy.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[net(id = 16, durable)]
pub struct Bag(#[net(audience = Autonomous)] pub List<u16, 20>);

/// Puts the item in a slot into the bag.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 7)]
pub struct Stow(#[net(max = 8)] pub u8);

/// Wears the item at this place in the bag.
#[derive(Rpc, Clone, Copy, Debug)]
#[net(id = 8)]
pub struct Wear(pub u8);
