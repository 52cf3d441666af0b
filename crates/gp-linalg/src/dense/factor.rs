//! The O(n³) steps.

use dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::linalg::{temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::{Accum, MatMut, MatRef, Par};

use crate::error::check_size;
use crate::{LinalgError, parallelism};

/// A factorisation's many barriers make threads pay later than they do for one product.
fn cubic_parallelism(n: usize) -> Par {
    parallelism(n * n * n / 25)
}

pub(super) fn factor_scratch(n: usize) -> StackReq {
    StackReq::new::<f64>(n).and(cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()))
}

/// Replaces the lower triangle by its Cholesky factor L.
///
/// A pivot no larger than its own rounding error fails too: what follows from it is noise, which
/// an optimiser would happily climb.
pub(super) fn factor(mut matrix: MatMut<'_, f64>, stack: &mut MemStack) -> Result<(), LinalgError> {
    let n = matrix.nrows();
    check_size("columns of the matrix", n, matrix.ncols())?;
    let (diagonal, stack) = stack.make_with(n, |i| matrix[(i, i)]);
    if !diagonal.iter().all(|entry| entry.is_finite()) {
        return Err(LinalgError::NotFinite { what: "the matrix" });
    }
    cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        cubic_parallelism(n),
        stack,
        Default::default(),
    )
    .map_err(|LltError::NonPositivePivot { index }| LinalgError::Pivot { row: index })?;
    (0..n)
        .find(|&i| !is_sound(matrix[(i, i)], diagonal[i], n))
        .map_or(Ok(()), |row| Err(LinalgError::Pivot { row }))
}

/// Whether a pivot stands clear of the rounding in the diagonal entry that it came from.
pub(super) fn is_sound(pivot: f64, diagonal: f64, n: usize) -> bool {
    pivot * pivot > 8.0 * f64::EPSILON * (n as f64).sqrt() * diagonal
}

pub(super) fn invert_scratch(n: usize) -> StackReq {
    temp_mat_scratch::<f64>(n, n)
}

/// Replaces the factor L by the lower triangle of `scale` · (L Lᵀ)⁻¹.
pub(super) fn invert(factor: MatMut<'_, f64>, scale: f64, stack: &mut MemStack) {
    use BlockStructure::{TriangularLower, TriangularUpper};
    let (n, par) = (factor.nrows(), cubic_parallelism(factor.nrows()));
    let (mut inverse, _) = temp_mat_zeroed::<f64, _, _>(n, n, stack);
    let mut inverse = inverse.as_mat_mut();
    invert_lower_triangular(inverse.as_mut(), factor.as_ref(), par);
    let inverse = inverse.as_ref();
    matmul(
        factor,
        TriangularLower,
        Accum::Replace,
        inverse.transpose(),
        TriangularUpper,
        inverse,
        TriangularLower,
        scale,
        par,
    );
}

pub(super) fn solve_parallelism((n, columns): (usize, usize)) -> Par {
    parallelism(if columns < 8 { 0 } else { n * n * columns / 2 })
}

/// v ← L⁻¹ v
pub(super) fn solve_lower(factor: MatRef<'_, f64>, v: MatMut<'_, f64>, par: Par) {
    solve_lower_triangular_in_place(factor, v, par);
}

/// v ← L⁻ᵀ v
pub(super) fn solve_upper(factor: MatRef<'_, f64>, v: MatMut<'_, f64>, par: Par) {
    solve_upper_triangular_in_place(factor.transpose(), v, par);
}

/// ln det (L Lᵀ)
pub(super) fn log_determinant(factor: MatRef<'_, f64>) -> f64 {
    2.0 * factor.diagonal().column_vector().iter().map(|pivot| pivot.ln()).sum::<f64>()
}
