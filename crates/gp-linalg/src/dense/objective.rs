use dyn_stack::{MemStack, StackReq};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, MatRef, Par};

use super::factor::{
    factor, factor_scratch, invert, invert_scratch, log_determinant, solve_lower,
    solve_parallelism, solve_upper,
};
use crate::LinalgError;
use crate::density::gaussian;
use crate::error::check_vectors;

/// The scratch space that this module's functions need for a matrix of size `n`.
pub fn scratch(n: usize) -> StackReq {
    factor_scratch(n).or(invert_scratch(n))
}

/// The log-density Σ ln N(yₖ; 0, K) over the t columns of `y`, with its derivatives.
///
/// `y` becomes α = K⁻¹y, which is minus the derivative by y. The lower triangle of `matrix`
/// becomes that of the derivative by K, W = ½(ααᵀ − t K⁻¹).
///
/// ```
/// use gp_linalg::dyn_stack::{MemBuffer, MemStack};
/// use gp_linalg::{dense, faer::mat};
///
/// let (mut matrix, mut y) = (mat![[4.0]], mat![[2.0]]);
/// let mut buffer = MemBuffer::new(dense::scratch(1));
/// let value = dense::log_density_in_place(matrix.as_mut(), y.as_mut(), MemStack::new(&mut buffer))?;
/// assert!((value + 2.112_085_713_764_618).abs() < 1e-12);
/// assert_eq!((y[(0, 0)], matrix[(0, 0)]), (0.5, 0.0));
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
pub fn log_density_in_place(
    mut matrix: MatMut<'_, f64>,
    mut y: MatMut<'_, f64>,
    stack: &mut MemStack,
) -> Result<f64, LinalgError> {
    use BlockStructure::{Rectangular, TriangularLower};
    check_vectors("y", matrix.nrows(), y.as_ref())?;
    factor(matrix.as_mut(), stack)?;
    let value = whiten_and_score(matrix.as_ref(), y.as_mut())?;
    let par = solve_parallelism(y.shape());
    solve_upper(matrix.as_ref(), y.as_mut(), par);
    invert(matrix.as_mut(), -0.5 * y.ncols() as f64, stack);
    let alpha = y.as_ref();
    matmul(
        matrix,
        TriangularLower,
        Accum::Add,
        alpha,
        Rectangular,
        alpha.transpose(),
        Rectangular,
        0.5,
        Par::Seq,
    );
    Ok(value)
}

/// Replaces `y` by L⁻¹y, and returns its log-density.
pub(super) fn whiten_and_score(
    factor: MatRef<'_, f64>,
    mut y: MatMut<'_, f64>,
) -> Result<f64, LinalgError> {
    let par = solve_parallelism(y.shape());
    solve_lower(factor, y.as_mut(), par);
    gaussian(y.shape(), y.squared_norm_l2(), log_determinant(factor))
}
