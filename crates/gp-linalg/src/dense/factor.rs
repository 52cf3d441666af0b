//! The O(n³) steps, in place: each halves its matrix down to blocks that faer handles.

use dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::triangular::matmul;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, MatMut, MatRef, Par};

use super::solve::Panels;
use crate::error::check_size;
use crate::threads::{middle, work};
use crate::vector::{columns, entries_of};
use crate::{LinalgError, Threads};

/// The largest block that is not halved.
const BLOCK: usize = 64;

pub(super) fn factor_scratch(n: usize) -> StackReq {
    StackReq::new::<f64>(n).and(cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()))
}

/// Replaces the lower triangle by its Cholesky factor L.
///
/// A pivot no larger than its own rounding error fails too: what follows from it is noise, which
/// an optimiser would happily climb.
pub(super) fn factor(matrix: MatMut<'_, f64>, stack: &mut MemStack) -> Result<(), LinalgError> {
    extend(matrix, 0, Threads::all(), stack)
}

/// [`factor`], where the first `done` rows already hold theirs.
fn extend(
    mut matrix: MatMut<'_, f64>,
    done: usize,
    threads: Threads,
    stack: &mut MemStack,
) -> Result<(), LinalgError> {
    let n = matrix.nrows();
    check_size("columns of the matrix", n, matrix.ncols())?;
    let (diagonal, stack) = stack.make_with(n, |i| matrix[(i, i)]);
    if !diagonal.iter().all(|entry| entry.is_finite()) {
        return Err(LinalgError::NotFinite { what: "the matrix" });
    }
    threads
        .enter(work([n; 3]) / 6.0, || eliminate_and_factor(matrix.as_mut(), done, threads, stack))
        .map_err(|row| LinalgError::Pivot { row })?;
    (done..n)
        .find(|&i| !is_sound(matrix[(i, i)], diagonal[i], n))
        .map_or(Ok(()), |row| Err(LinalgError::Pivot { row }))
}

/// [`factor`], with scratch space of its own.
pub(crate) fn factor_in_place(matrix: MatMut<'_, f64>) -> Result<(), LinalgError> {
    let mut scratch = MemBuffer::new(factor_scratch(matrix.nrows()));
    factor(matrix, MemStack::new(&mut scratch))
}

/// Grows the factor in the first `done` rows to all of them, on this thread.
pub(crate) fn extend_in_place(matrix: MatMut<'_, f64>, done: usize) -> Result<(), LinalgError> {
    let mut scratch = MemBuffer::new(factor_scratch(matrix.nrows()));
    extend(matrix, done, Threads::ONE, MemStack::new(&mut scratch))
}

/// The error is the row of the pivot that failed.
fn factor_halves(
    mut matrix: MatMut<'_, f64>,
    threads: Threads,
    stack: &mut MemStack,
) -> Result<(), usize> {
    let n = matrix.nrows();
    let half = middle(matrix.nrows());
    if n <= 2 * BLOCK {
        let outcome =
            cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default());
        return outcome.map(drop).map_err(|LltError::NonPositivePivot { index }| index);
    }
    factor_halves(matrix.as_mut().get_mut(..half, ..half), threads, stack)?;
    eliminate_and_factor(matrix, half, threads, stack)
}

/// Finishes a factor whose first `done` rows are there.
fn eliminate_and_factor(
    matrix: MatMut<'_, f64>,
    done: usize,
    threads: Threads,
    stack: &mut MemStack,
) -> Result<(), usize> {
    let (top, _, mut corner, mut bottom) = matrix.split_at_mut(done, done);
    if done > 0 {
        Panels::of(top.as_ref()).solve(corner.as_mut().transpose_mut(), threads);
        threads.add_lower(bottom.as_mut(), corner.as_ref(), corner.as_ref(), -1.0);
    }
    factor_halves(bottom, threads, stack).map_err(|row| done + row)
}

/// Whether a pivot stands clear of the rounding in the diagonal entry that it came from.
pub(super) fn is_sound(pivot: f64, diagonal: f64, n: usize) -> bool {
    pivot * pivot > 8.0 * f64::EPSILON * (n as f64).sqrt() * diagonal
}

/// Replaces the factor L by the lower triangle of `scale` · (L Lᵀ)⁻¹ + ½ v vᵀ. The upper triangle is
/// its only scratch space, and is left undefined.
pub(super) fn invert(mut factor: MatMut<'_, f64>, scale: f64, v: Option<MatRef<'_, f64>>) {
    Threads::all().enter(work([factor.nrows(); 3]) / 3.0, || {
        invert_factor(factor.as_mut());
        square_inverse(factor, scale, v);
    });
}

/// The first half of [`invert`]: L ← L⁻¹.
pub(super) fn invert_factor(factor: MatMut<'_, f64>) {
    let threads = Threads::all();
    threads.enter(work([factor.nrows(); 3]) / 6.0, || invert_triangle(factor, threads));
}

/// The second half of [`invert`], which starts from L⁻¹.
pub(super) fn square_inverse(inverse: MatMut<'_, f64>, scale: f64, v: Option<MatRef<'_, f64>>) {
    let n = inverse.nrows();
    let threads = Threads::all();
    let v = v.unwrap_or(MatRef::from_column_major_slice(&[], n, 0));
    threads.enter(work([n; 3]) / 6.0, || square_triangle(inverse, scale, v, threads));
}

/// The squared length of each column of a lower triangle. For L⁻¹, that is the diagonal of K⁻¹.
pub(super) fn squared_lengths(triangle: MatRef<'_, f64>) -> Vec<f64> {
    (0..triangle.ncols()).map(|j| triangle.col(j).get(j..).squared_norm_l2()).collect()
}

/// Which matrix of a product is taken to be its lower triangle.
#[derive(Clone, Copy, PartialEq)]
enum Lower {
    Out,
    Left,
    Right,
}

/// out ← scale · left · right, on this thread.
fn product(
    out: MatMut<'_, f64>,
    left: MatRef<'_, f64>,
    right: MatRef<'_, f64>,
    lower: Lower,
    scale: f64,
) {
    let [of_out, of_left, of_right] = [Lower::Out, Lower::Left, Lower::Right]
        .map(|part| if part == lower { TriangularLower } else { Rectangular });
    matmul(out, of_out, Accum::Replace, left, of_left, right, of_right, scale, Par::Seq);
}

/// Runs `work` on a copy of a small block's lower triangle, with zeros above it.
fn with_copy(mut block: MatMut<'_, f64>, work: impl FnOnce(MatMut<'_, f64>, MatRef<'_, f64>)) {
    let n = block.nrows();
    let mut copy = entries_of(block.as_ref());
    (1..n).for_each(|j| copy[j * n..][..j].fill(0.0));
    work(block.as_mut(), columns(&copy, n));
}

/// L ← L⁻¹
fn invert_triangle(triangle: MatMut<'_, f64>, threads: Threads) {
    let n = triangle.nrows();
    let half = middle(triangle.nrows());
    if n <= BLOCK {
        return with_copy(triangle, |out, copy| invert_lower_triangular(out, copy, Par::Seq));
    }
    let (mut top, _, mut corner, mut bottom) = triangle.split_at_mut(half, half);
    threads.join(
        work([n; 3]) / 24.0,
        |half| invert_triangle(top.as_mut(), half),
        |half| invert_triangle(bottom.as_mut(), half),
    );
    // The corner C becomes −B⁻¹ C T⁻¹.
    let top = top.as_ref();
    let bottom = bottom.as_ref();
    let each = work([n, n]) / 8.0;
    threads.over_columns(corner.as_mut().transpose_mut(), each, &|_, rows| {
        multiply_in_place(rows.transpose_mut(), top, Lower::Right, 1.0)
    });
    threads.over_columns(corner, each, &|_, columns| {
        multiply_in_place(columns, bottom, Lower::Left, -1.0)
    });
}

/// v ← scale · L v if the triangle is on the left `side`, and otherwise v ← scale · v L.
fn multiply_in_place(v: MatMut<'_, f64>, triangle: MatRef<'_, f64>, side: Lower, scale: f64) {
    let on_left = side == Lower::Left;
    if triangle.nrows() <= 4 * BLOCK {
        let old = entries_of(v.as_ref());
        let old = MatRef::from_column_major_slice(&old, v.nrows(), v.ncols());
        let (left, right) = if on_left { (triangle, old) } else { (old, triangle) };
        return product(v, left, right, side, scale);
    }
    let half = middle(triangle.nrows());
    let (top, _, corner, bottom) = triangle.split_at(half, half);
    // One half of v depends on both halves, so it goes first.
    let (mut dependent, own_block, other, other_block) = if on_left {
        let (above, below) = v.split_at_row_mut(half);
        (below, bottom, above, top)
    } else {
        let (left, right) = v.split_at_col_mut(half);
        (left, top, right, bottom)
    };
    multiply_in_place(dependent.as_mut(), own_block, side, scale);
    let (left, right) = if on_left { (corner, other.as_ref()) } else { (other.as_ref(), corner) };
    Threads::ONE.multiply(dependent, Accum::Add, left, right, scale);
    multiply_in_place(other, other_block, side, scale);
}

/// L ← the lower triangle of scale · LᵀL + ½ v vᵀ. Each block gets its share of v while in cache.
fn square_triangle(triangle: MatMut<'_, f64>, scale: f64, v: MatRef<'_, f64>, threads: Threads) {
    let n = triangle.nrows();
    let half = middle(triangle.nrows());
    if n <= BLOCK {
        return with_copy(triangle, |mut out, copy| {
            product(out.as_mut(), copy.transpose(), copy, Lower::Out, scale);
            Threads::ONE.multiply(out, Accum::Add, v, v.transpose(), 0.5);
        });
    }
    let (v_top, v_bottom) = v.split_at_row(half);
    let (mut top, mut spare, corner, bottom) = triangle.split_at_mut(half, half);
    // The new corner waits in the spare block, transposed. The two block rows then need nothing of
    // each other, and are equal work.
    let old = corner.as_ref().transpose();
    let first_row = |threads: Threads| {
        square_triangle(top.as_mut(), scale, v_top, threads);
        threads.add_lower(top, old, old, scale);
    };
    let second_row = |threads: Threads| {
        threads.over_columns(spare.as_mut().transpose_mut(), work([n, n]) / 8.0, &|first, out| {
            let [old, v_top] = [old, v_top].map(|rows| rows.subrows(first, out.ncols()));
            let mut out = out.transpose_mut();
            product(out.as_mut(), old, bottom.as_ref(), Lower::Right, scale);
            Threads::ONE.multiply(out, Accum::Add, v_top, v_bottom.transpose(), 0.5);
        });
        square_triangle(bottom, scale, v_bottom, threads);
    };
    threads.join(work([n; 3]) / 6.0, first_row, second_row);
    let new = spare.as_ref().transpose();
    threads.over_columns(corner, work([16, half]), &|first, mut out| {
        // In bands, so that the transposed reads stay in cache.
        for row in (0..out.nrows()).step_by(BLOCK) {
            let rows = BLOCK.min(out.nrows() - row);
            let columns = out.ncols();
            out.as_mut().subrows_mut(row, rows).copy_from(new.submatrix(row, first, rows, columns));
        }
    });
}
