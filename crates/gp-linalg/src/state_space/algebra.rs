//! Small vectors and matrices as slices, row after row.
//!
//! Each recursion is written once, for any [`Space`]. For a small state the sizes are constants, so that
//! the loops unroll and the matrices stay in registers.

use std::ops::{Deref, DerefMut};

use super::layout::{Layout, Placed};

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

    /// Writes M x for a symmetric M.
    #[inline(always)]
    fn times(self, matrix: &[f64], x: &[f64], out: &mut [f64]) {
        out.fill(-0.0);
        for (j, x) in x.iter().enumerate() {
            add_scaled(out, *x, nth(matrix, self.size(), j));
        }
    }

    #[inline(always)]
    fn transpose(self, matrix: &[f64], out: &mut [f64]) {
        let size = self.size();
        for (i, row) in out.chunks_exact_mut(size).enumerate() {
            for (entry, other) in row.iter_mut().zip(matrix.chunks_exact(size)) {
                *entry = other[i];
            }
        }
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

    /// Adds `factor` · a bᵀ to a matrix.
    #[inline(always)]
    fn add_outer(self, matrix: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
        for (row, a) in matrix.chunks_exact_mut(self.size()).zip(a) {
            add_scaled(row, factor * a, b);
        }
    }

    /// Adds `factor` · L Rᵀ to the blocks' `entries`, summed over each block's copies. That is how a
    /// derivative by a whole A becomes one by its entries. L and R have `width` columns.
    #[inline(always)]
    fn add_to_entries(
        self,
        entries: &mut [f64],
        factor: f64,
        [left, right]: [&[f64]; 2],
        width: usize,
    ) {
        for block in self.blocks() {
            for a in 0..block.order {
                for b in 0..block.order {
                    let sum = dot(band(left, block, a, width), band(right, block, b, width));
                    entries[block.entry + a * block.order + b] += factor * sum;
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

/// One dense block of `SIZE` coordinates.
#[derive(Clone, Copy)]
pub(super) struct Unrolled<const SIZE: usize>;

pub(super) struct OnStack<const ROWS: usize, const COLUMNS: usize>([[f64; COLUMNS]; ROWS]);

impl<const ROWS: usize, const COLUMNS: usize> Deref for OnStack<ROWS, COLUMNS> {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        self.0.as_flattened()
    }
}

impl<const ROWS: usize, const COLUMNS: usize> DerefMut for OnStack<ROWS, COLUMNS> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        self.0.as_flattened_mut()
    }
}

impl<const SIZE: usize> Space for Unrolled<SIZE> {
    type Vector = OnStack<1, SIZE>;
    type Matrix = OnStack<SIZE, SIZE>;

    #[inline(always)]
    fn size(self) -> usize {
        SIZE
    }

    #[inline(always)]
    fn entries(self) -> usize {
        SIZE * SIZE
    }

    #[inline(always)]
    fn blocks(self) -> impl Iterator<Item = Placed> {
        std::iter::once(Placed::dense(SIZE))
    }

    #[inline(always)]
    fn vector(self) -> Self::Vector {
        OnStack([[0.0; SIZE]])
    }

    #[inline(always)]
    fn matrix(self) -> Self::Matrix {
        OnStack([[0.0; SIZE]; SIZE])
    }
}

impl Space for &Layout {
    type Vector = Vec<f64>;
    type Matrix = Vec<f64>;

    #[inline(always)]
    fn size(self) -> usize {
        self.size
    }

    #[inline(always)]
    fn entries(self) -> usize {
        self.entries
    }

    #[inline(always)]
    fn blocks(self) -> impl Iterator<Item = Placed> {
        self.blocks.iter().copied()
    }

    fn vector(self) -> Vec<f64> {
        vec![0.0; self.size]
    }

    fn matrix(self) -> Vec<f64> {
        vec![0.0; self.size * self.size]
    }
}

/// Evaluates `body` with `space` bound to the [`Space`] of a layout. Everything that it calls must be
/// `#[inline(always)]`. Only a large state gets the machine's widest vectors. In a small one, shuffling their
/// lanes would lengthen the chain of operations that each row waits for.
macro_rules! in_space {
    ($layout:expr, |$space:ident| $body:expr) => {
        in_space!(@ $layout, $space, $body, 1 2 3 4 5 6)
    };
    (@ $layout:expr, $space:ident, $body:expr, $($size:literal)*) => {{
        const { assert!([$($size),*].len() == super::layout::MOST_UNROLLED) };
        let layout: &super::Layout = $layout;
        match layout.size() {
            $($size => {
                let $space = super::algebra::Unrolled::<$size>;
                $body })*
            _ => {
                let $space = layout;
                super::algebra::vectorised(#[inline(always)] || $body)
            }
        }
    }};
}
pub(super) use in_space;

/// Runs `work` with the machine's instruction set. Only a closure that is taken as `FnOnce` is inlined whole.
#[inline(always)]
pub(super) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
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
                    0 => set_scaled(out, factor, band(x, block, b, width)),
                    _ => add_scaled(out, factor, band(x, block, b, width)),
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

#[inline(always)]
pub(super) fn set_scaled(out: &mut [f64], factor: f64, x: &[f64]) {
    for (out, x) in out.iter_mut().zip(x) {
        *out = factor * x;
    }
}

#[inline(always)]
pub(super) fn add_scaled(out: &mut [f64], factor: f64, x: &[f64]) {
    for (out, x) in out.iter_mut().zip(x) {
        *out += factor * x;
    }
}

/// Sums start from −0, which the compiler can drop, where it must keep an addition of +0.
#[inline(always)]
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_runs, a_tail) = a.as_chunks::<8>();
    let (b_runs, b_tail) = b.as_chunks::<8>();
    let mut sums = [-0.0; 8];
    for (a, b) in a_runs.iter().zip(b_runs) {
        for k in 0..8 {
            sums[k] += a[k] * b[k];
        }
    }
    let mut total = if a_runs.is_empty() { -0.0 } else { sums.iter().sum() };
    for (a, b) in a_tail.iter().zip(b_tail) {
        total += a * b;
    }
    total
}
