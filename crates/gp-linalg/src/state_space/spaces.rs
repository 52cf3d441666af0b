//! The two kinds of [`Space`], and the choice among them and among instruction sets.

use std::ops::{Deref, DerefMut};

use pulp::Simd;

use super::algebra::Space;
use super::layout::{Layout, PADDING, Placed};

/// Calls `function(space, arguments…)` with the [`Space`] of a layout. The arguments' types may use `'a`.
macro_rules! in_space {
    ($layout:expr, $function:ident($($name:ident: $type:ty = $value:expr),*) -> $out:ty) => {{
        use super::spaces::{Blocked, Unrolled};
        struct Call<'a>(&'a super::Layout, ($($type,)*));
        impl pulp::WithSimd for Call<'_> {
            type Output = $out;
            #[inline(always)]
            fn with_simd<S: pulp::Simd>(self, simd: S) -> $out {
                const { assert!(super::layout::MOST_UNROLLED == 6) };
                let Self(layout, ($($name,)*)) = self;
                match layout.size() {
                    1 => $function(Unrolled::<S, 1>(simd), $($name),*),
                    2 => $function(Unrolled::<S, 2>(simd), $($name),*),
                    3 => $function(Unrolled::<S, 3>(simd), $($name),*),
                    4 => $function(Unrolled::<S, 4>(simd), $($name),*),
                    5 => $function(Unrolled::<S, 5>(simd), $($name),*),
                    6 => $function(Unrolled::<S, 6>(simd), $($name),*),
                    _ => $function(Blocked(simd, layout), $($name),*),
                }
            }
        }
        pulp::Arch::new().dispatch(Call($layout, ($($value,)*)))
    }};
}
pub(super) use in_space;

/// a b + c, fused wherever there are vectors, since that is then one instruction.
#[inline(always)]
fn mul_add<S: Simd>(a: f64, b: f64, c: f64) -> f64 {
    if S::F64_LANES > 1 { a.mul_add(b, c) } else { a * b + c }
}

/// One dense block of a constant size, so that the loops unroll and the matrices stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Unrolled<S, const SIZE: usize>(pub S);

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

impl<S: Simd, const SIZE: usize> Space for Unrolled<S, SIZE> {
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

    #[inline(always)]
    fn set_scaled(self, out: &mut [f64], factor: f64, x: &[f64]) {
        for (out, x) in out.iter_mut().zip(x) {
            *out = factor * x;
        }
    }

    #[inline(always)]
    fn add_scaled(self, out: &mut [f64], factor: f64, x: &[f64]) {
        for (out, x) in out.iter_mut().zip(x) {
            *out = mul_add::<S>(factor, *x, *out);
        }
    }

    /// Sums start from −0, which the compiler can drop, where it must keep an addition of +0.
    #[inline(always)]
    fn dot(self, a: &[f64], b: &[f64]) -> f64 {
        let mut sum = -0.0;
        for (a, b) in a.iter().zip(b) {
            sum = mul_add::<S>(*a, *b, sum);
        }
        sum
    }

    #[inline(always)]
    fn times(self, matrix: &[f64], x: &[f64], out: &mut [f64]) {
        for (out, row) in out.iter_mut().zip(matrix.as_chunks::<SIZE>().0) {
            *out = self.dot(row, x);
        }
    }

    #[inline(always)]
    fn add_outer(self, matrix: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
        for (row, a) in matrix.as_chunks_mut::<SIZE>().0.iter_mut().zip(a) {
            self.add_scaled(row, factor * a, b);
        }
    }

    #[inline(always)]
    fn transpose(self, matrix: &[f64], out: &mut [f64]) {
        for i in 0..SIZE {
            for j in 0..SIZE {
                out[i * SIZE + j] = matrix[j * SIZE + i];
            }
        }
    }

    /// It saves work, since the lower triangle is then never computed.
    #[inline(always)]
    fn mirrors_at(self, _: usize) -> bool {
        true
    }
}

/// A larger state, whose rows are worked on in vectors.
#[derive(Clone, Copy)]
pub(super) struct Blocked<'a, S>(pub S, pub &'a Layout);

/// Numbers that start at a cache line, so that no vector straddles two.
pub(super) struct Aligned(Vec<f64>, usize);

impl Aligned {
    fn zeros(len: usize) -> Self {
        let mut numbers = vec![0.0; len + PADDING];
        let start = numbers.as_ptr().align_offset(PADDING * size_of::<f64>()).min(PADDING);
        numbers.truncate(start + len);
        Self(numbers, start)
    }
}

impl Deref for Aligned {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.0[self.1..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.0[self.1..]
    }
}

impl<S: Simd> Blocked<'_, S> {
    /// For what is left over after whole vectors.
    #[inline(always)]
    fn scalar(self) -> Unrolled<S, 1> {
        Unrolled(self.0)
    }
}

impl<S: Simd> Space for Blocked<'_, S> {
    type Vector = Vec<f64>;
    type Matrix = Aligned;

    #[inline(always)]
    fn size(self) -> usize {
        // This tells the compiler that rows have nothing left over.
        self.1.size / PADDING * PADDING
    }

    #[inline(always)]
    fn entries(self) -> usize {
        self.1.entries
    }

    #[inline(always)]
    fn blocks(self) -> impl Iterator<Item = Placed> {
        self.1.blocks.iter().copied()
    }

    #[inline(always)]
    fn vector(self) -> Vec<f64> {
        vec![0.0; self.size()]
    }

    #[inline(always)]
    fn matrix(self) -> Aligned {
        Aligned::zeros(self.size() * self.size())
    }

    #[inline(always)]
    fn set_scaled(self, out: &mut [f64], factor: f64, x: &[f64]) {
        let (x, x_rest) = S::as_simd_f64s(&x[..out.len()]);
        let (out, out_rest) = S::as_mut_simd_f64s(out);
        for (out, x) in out.iter_mut().zip(x) {
            *out = self.0.mul_f64s(self.0.splat_f64s(factor), *x);
        }
        self.scalar().set_scaled(out_rest, factor, x_rest);
    }

    #[inline(always)]
    fn add_scaled(self, out: &mut [f64], factor: f64, x: &[f64]) {
        let (x, x_rest) = S::as_simd_f64s(&x[..out.len()]);
        let (out, out_rest) = S::as_mut_simd_f64s(out);
        for (out, x) in out.iter_mut().zip(x) {
            *out = self.0.mul_add_e_f64s(self.0.splat_f64s(factor), *x, *out);
        }
        self.scalar().add_scaled(out_rest, factor, x_rest);
    }

    #[inline(always)]
    fn dot(self, a: &[f64], b: &[f64]) -> f64 {
        let (b, b_rest) = S::as_simd_f64s(&b[..a.len()]);
        let (a, a_rest) = S::as_simd_f64s(a);
        let mut sums = self.0.splat_f64s(0.0);
        for (a, b) in a.iter().zip(b) {
            sums = self.0.mul_add_e_f64s(*a, *b, sums);
        }
        self.0.reduce_sum_f64s(sums) + self.scalar().dot(a_rest, b_rest)
    }

    /// Like [`Self::add_outer`], it runs down the rows with one vector held in a register.
    #[inline(always)]
    fn times(self, matrix: &[f64], x: &[f64], out: &mut [f64]) {
        let simd = self.0;
        let (matrix, _) = S::as_simd_f64s(matrix);
        let (out, _) = S::as_mut_simd_f64s(out);
        let across = out.len();
        for (j, out) in out.iter_mut().enumerate() {
            let mut sums = [simd.splat_f64s(0.0); 4];
            for (rows, x) in matrix.chunks_exact(4 * across).zip(x.as_chunks::<4>().0) {
                for k in 0..4 {
                    sums[k] =
                        simd.mul_add_e_f64s(simd.splat_f64s(x[k]), rows[k * across + j], sums[k]);
                }
            }
            *out = simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
        }
    }

    #[inline(always)]
    fn add_outer(self, matrix: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
        let simd = self.0;
        let (matrix, _) = S::as_mut_simd_f64s(matrix);
        let (b, _) = S::as_simd_f64s(b);
        for (j, own) in b.iter().enumerate() {
            let own = simd.mul_f64s(simd.splat_f64s(factor), *own);
            for (row, a) in matrix.chunks_exact_mut(b.len()).zip(a) {
                row[j] = simd.mul_add_e_f64s(simd.splat_f64s(*a), own, row[j]);
            }
        }
    }

    #[inline(always)]
    fn transpose(self, matrix: &[f64], out: &mut [f64]) {
        const TILE: usize = 4;
        let across = self.size() / TILE;
        let (matrix, _) = matrix.as_chunks::<TILE>();
        let (out, _) = out.as_chunks_mut::<TILE>();
        for i in 0..across {
            for j in 0..across {
                let row = |k: usize| matrix[(TILE * j + k) * across + i];
                let [a, b, c, d] = [row(0), row(1), row(2), row(3)];
                for k in 0..TILE {
                    out[(TILE * i + k) * across + j] = [a[k], b[k], c[k], d[k]];
                }
            }
        }
    }

    /// It costs as much as the rest of a row, and rounding takes many rows to matter.
    #[inline(always)]
    fn mirrors_at(self, row: usize) -> bool {
        row.is_multiple_of(16)
    }
}
