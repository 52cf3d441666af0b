//! Small vectors and matrices as slices, row after row.
//!
//! Each recursion is written once, for any [`Space`]. Everything that it calls must be `#[inline(always)]`,
//! or it loses its instruction set.

use std::ops::DerefMut;

use super::layout::Placed;

/// What the recursions know of a state's shape.
pub(super) trait Space: Copy {
    type Vector: DerefMut<Target = [f64]>;
    type Matrix: DerefMut<Target = [f64]>;

    fn size(self) -> usize;
    fn entries(self) -> usize;
    fn blocks(self) -> impl Iterator<Item = Placed>;

    /// Zeros, for each coordinate and for each pair of them.
    fn vector(self) -> Self::Vector;
    fn matrix(self) -> Self::Matrix;

    /// out = factor · x, out += factor · x, and a · b.
    fn set_scaled(self, out: &mut [f64], factor: f64, x: &[f64]);
    fn add_scaled(self, out: &mut [f64], factor: f64, x: &[f64]);
    fn dot(self, a: &[f64], b: &[f64]) -> f64;

    /// Writes M x for a symmetric M.
    fn times(self, matrix: &[f64], x: &[f64], out: &mut [f64]);

    /// Adds `factor` · a bᵀ to a matrix.
    fn add_outer(self, matrix: &mut [f64], factor: f64, a: &[f64], b: &[f64]);

    fn transpose(self, matrix: &[f64], out: &mut [f64]);

    /// Whether a covariance is [mirrored](Self::mirror) at this row.
    fn mirrors_at(self, row: usize) -> bool;

    /// Step number `row` of some that were packed.
    #[inline(always)]
    fn step(self, packed: &[f64], row: usize) -> Step<'_> {
        let numbers = nth(packed, 2 * self.entries() + self.size(), row);
        let (transition, rest) = numbers.split_at(self.entries());
        let (disturbance, loading) = rest.split_at(self.entries());
        Step { transition, disturbance, loading }
    }

    /// Writes A X, where X has `width` columns and A is given by its blocks' `entries`.
    #[inline(always)]
    fn apply(self, entries: &[f64], x: &[f64], width: usize, out: &mut [f64]) {
        mix::<false>(self, entries, x, width, out);
    }

    /// The same for Aᵀ X.
    #[inline(always)]
    fn apply_transposed(self, entries: &[f64], x: &[f64], width: usize, out: &mut [f64]) {
        mix::<true>(self, entries, x, width, out);
    }

    /// Copies the upper triangle to the lower. No observation would damp an error in symmetry.
    #[inline(always)]
    fn mirror(self, matrix: &mut [f64]) {
        let size = self.size();
        for i in 1..size {
            let (above, rest) = matrix.split_at_mut(i * size);
            for (entry, other) in rest.iter_mut().zip(above.chunks_exact(size)) {
                *entry = other[i];
            }
        }
    }

    /// Adds c a aᵀ − a bᵀ − b aᵀ to a matrix, and overwrites b.
    #[inline(always)]
    fn add_symmetric(self, matrix: &mut [f64], c: f64, a: &[f64], b: &mut [f64]) {
        self.add_scaled(b, -0.5 * c, a);
        self.add_outer(matrix, -1.0, a, b);
        self.add_outer(matrix, -1.0, b, a);
    }

    /// Takes rounding error out of a symmetric M, for which M t is known to be `product`. The error is
    /// multiplied by I − a tᵀ on both sides, where aᵀt is all but 1.
    #[inline(always)]
    fn refine(self, matrix: &mut [f64], [a, t]: [&[f64]; 2], product: &[f64], scratch: &mut [f64]) {
        self.mirror(matrix);
        self.times(matrix, t, scratch);
        self.add_scaled(scratch, -1.0, product);
        self.add_symmetric(matrix, self.dot(t, scratch), a, scratch);
    }

    /// Adds L Rᵀ to the blocks' `entries`, summed over each block's copies. That is how a
    /// derivative by a whole A becomes one by its entries. L and R have `width` columns.
    #[inline(always)]
    fn add_to_entries(self, entries: &mut [f64], [left, right]: [&[f64]; 2], width: usize) {
        for block in self.blocks() {
            for a in 0..block.order {
                for b in 0..block.order {
                    let sum = self.dot(band(left, block, a, width), band(right, block, b, width));
                    entries[block.entry + a * block.order + b] += sum;
                }
            }
        }
    }
}

/// A, Q and h.
pub(super) struct Step<'a> {
    pub transition: &'a [f64],
    pub disturbance: &'a [f64],
    pub loading: &'a [f64],
}

#[inline(always)]
fn mix<const TRANSPOSED: bool>(
    space: impl Space,
    entries: &[f64],
    x: &[f64],
    width: usize,
    out: &mut [f64],
) {
    for block in space.blocks() {
        for a in 0..block.order {
            let out = &mut out[block.coordinate(a, 0) * width..][..block.copies * width];
            for b in 0..block.order {
                let entry = if TRANSPOSED { b * block.order + a } else { a * block.order + b };
                let factor = entries[block.entry + entry];
                match b {
                    0 => space.set_scaled(out, factor, band(x, block, b, width)),
                    _ => space.add_scaled(out, factor, band(x, block, b, width)),
                }
            }
        }
    }
}

/// The rows of a matrix for coordinate `a` of all a block's copies, which lie together.
#[inline(always)]
fn band(matrix: &[f64], block: Placed, a: usize, width: usize) -> &[f64] {
    &matrix[block.coordinate(a, 0) * width..][..block.copies * width]
}

/// Run number `index` of `len` numbers.
#[inline(always)]
pub(super) fn nth(numbers: &[f64], len: usize, index: usize) -> &[f64] {
    &numbers[index * len..][..len]
}

#[inline(always)]
pub(super) fn nth_mut(numbers: &mut [f64], len: usize, index: usize) -> &mut [f64] {
    &mut numbers[index * len..][..len]
}
