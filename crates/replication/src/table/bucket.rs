//! The rows in one cell, with their points laid out so that four distances are tested at once.

use glam::{IVec4, Vec4};
use worldmesh_model::Point;

const WIDTH: usize = 4;
const NO_ROW: u32 = u32::MAX;

/// Four members, in one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Group {
    axes: [[i32; WIDTH]; 3],
    rows: [u32; WIDTH],
}

/// A sphere for quick tests. They use floats, and take in a little more than it holds, never less.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sphere {
    centre: Point,
    limit: f32,
}

impl Sphere {
    pub(crate) fn new(centre: Point, radius_squared: u64) -> Self {
        Self { centre, limit: radius_squared as f32 * 1.000_01 }
    }
}

impl Group {
    #[inline]
    fn point(&self, at: usize) -> Point {
        [self.axes[0][at], self.axes[1][at], self.axes[2][at]]
    }

    /// A bit for each member that may be inside.
    #[inline(always)]
    fn inside(&self, Sphere { centre, limit }: Sphere) -> u32 {
        // `array::map` is not always compiled in line.
        let square = |axis: usize| {
            let difference =
                (IVec4::from_array(self.axes[axis]).wrapping_sub(IVec4::splat(centre[axis]))).as_vec4();
            difference * difference
        };
        // Of all rows, only `NO_ROW` has its top bit set.
        let row = |at: usize| f32::from_bits(self.rows[at]);
        let absent = Vec4::new(row(0), row(1), row(2), row(3)).is_negative_bitmask();
        (square(0) + square(1) + square(2)).cmple(Vec4::splat(limit)).bitmask() & !absent
    }
}

#[derive(Debug, Default)]
pub(crate) struct Bucket {
    groups: Vec<Group>,
    len: u32,
}

impl Bucket {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a member, and gives its index.
    pub(super) fn push(&mut self, row: u32, point: Point) -> u32 {
        if (self.len as usize).is_multiple_of(WIDTH) {
            self.groups.push(Group { axes: [[0; WIDTH]; 3], rows: [NO_ROW; WIDTH] });
        }
        self.set(self.len, row, point);
        self.len += 1;
        self.len - 1
    }

    #[inline]
    pub(super) fn set(&mut self, index: u32, row: u32, point: Point) {
        let group = &mut self.groups[index as usize / WIDTH];
        let at = index as usize % WIDTH;
        group.rows[at] = row;
        for (axis, steps) in group.axes.iter_mut().zip(point) {
            axis[at] = steps;
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, index: u32) {
        crate::prefetch::prefetch(&self.groups[index as usize / WIDTH]);
    }

    fn get(&self, index: u32) -> (u32, Point) {
        let group = &self.groups[index as usize / WIDTH];
        let at = index as usize % WIDTH;
        (group.rows[at], group.point(at))
    }

    /// Takes a member out. Gives the row that now has its index, if any does.
    pub(super) fn swap_remove(&mut self, index: u32) -> Option<u32> {
        self.len -= 1;
        let (row, point) = self.get(self.len);
        self.set(index, row, point);
        self.set(self.len, NO_ROW, [0; 3]);
        self.groups.truncate((self.len as usize).div_ceil(WIDTH));
        (index < self.len).then_some(row)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = u32> {
        self.groups.iter().flat_map(|group| group.rows).take(self.len as usize)
    }

    /// How many members may be in `sphere`.
    #[inline]
    pub(crate) fn count(&self, sphere: Sphere) -> usize {
        // Baseline x86-64 has no instruction that counts bits.
        const ONES: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];
        self.groups.iter().map(|group| usize::from(ONES[group.inside(sphere) as usize % 16])).sum()
    }

    /// Appends the rows that may be in `sphere`.
    #[inline]
    pub(crate) fn collect(&self, sphere: Sphere, rows: &mut Vec<u32>) {
        let mut count = rows.len();
        rows.resize(count + self.groups.len() * WIDTH, 0);
        for group in &self.groups {
            // Whether a member is inside is unpredictable, so this does not branch on it.
            let inside = group.inside(sphere);
            for (at, row) in group.rows.into_iter().enumerate() {
                rows[count] = row;
                count += (inside >> at & 1) as usize;
            }
        }
        rows.truncate(count);
    }

    /// Visits each member that may be in `sphere`.
    #[inline]
    pub(super) fn visit_in(&self, sphere: Sphere, mut visit: impl FnMut(u32, Point)) {
        for group in &self.groups {
            let inside = group.inside(sphere);
            for at in (0..WIDTH).filter(|at| inside >> at & 1 == 1) {
                visit(group.rows[at], group.point(at));
            }
        }
    }
}
