use std::cell::Cell;

use bytemuck::{Pod, Zeroable};
use faer::{MatMut, MatRef};

use crate::simd::{Pack, Real, vectorised};

/// Points are handled in blocks of this many, so that a tile of pairs stays in the L1 cache.
pub(crate) const TILE: usize = 64;

/// One number for each point of a block.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Lane(pub [f64; TILE]);

impl Lane {
    pub const ZERO: Self = Self([0.0; TILE]);
}

/// One number for each pair of points from two blocks, column by column.
///
/// Only the columns in use are defined. In those, rows past the end of a block hold finite
/// padding, and zero where the tile holds weights.
pub(crate) type Tile = [Lane; TILE];

/// The leading part of some lanes, as a matrix with a column for each.
pub(crate) fn view(lanes: &[Lane], rows: usize, columns: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(bytemuck::cast_slice(&lanes[..columns]), TILE, columns)
        .subrows(0, rows)
}

pub(crate) fn view_mut(lanes: &mut [Lane], rows: usize, columns: usize) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(
        bytemuck::cast_slice_mut(&mut lanes[..columns]),
        TILE,
        columns,
    )
    .subrows_mut(0, rows)
}

/// Lends `count` tiles of this thread's scratch space, with stale contents.
pub(super) fn with_scratch<T>(count: usize, work: impl FnOnce(&mut [Tile]) -> T) -> T {
    thread_local! {
        static SCRATCH: Cell<Vec<Tile>> = const { Cell::new(Vec::new()) };
    }
    let mut tiles = SCRATCH.take();
    if tiles.len() < count {
        tiles.resize_with(count, Zeroable::zeroed);
    }
    let result = work(&mut tiles[..count]);
    SCRATCH.set(tiles);
    result
}

vectorised! {
    /// Returns Σ a ∘ b over the given columns, and writes a ∘ b to `out` if there is one.
    pub(crate) fn multiply_and_sum<'a, S>(simd, a: &'a [Lane], b: &'a [Lane], out: Option<&'a mut Tile>) -> f64 {
        let mut out = out;
        let mut total = Pack::<S, 4>::splat(simd, 0.0);
        for (j, (a, b)) in a.iter().zip(b).enumerate() {
            for at in (0..TILE).step_by(Pack::<S, 4>::LEN) {
                let a = Pack::load(simd, &a.0, at);
                let b = Pack::load(simd, &b.0, at);
                total = a.mul_add(b, total);
                if let Some(out) = &mut out {
                    (a * b).store(&mut out[j].0, at);
                }
            }
        }
        total.sum()
    }
}
