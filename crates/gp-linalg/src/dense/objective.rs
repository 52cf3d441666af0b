use dyn_stack::{MemStack, StackReq};
use faer::linalg::{temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::{Mat, MatMut, MatRef};

use super::factor::{factor, factor_scratch, invert};
use super::solve::Panels;
use crate::density::gaussian;
use crate::error::{check_vectors, finite};
use crate::{LinalgError, Operator, Threads, inner};

/// The scratch space that [`log_density_in_place`] needs for a matrix of size `n`.
pub fn log_density_scratch(n: usize) -> StackReq {
    factor_scratch(n)
}

/// The log-density Σ ln N(yₖ; 0, K) over the t columns of `y`, with its derivatives.
///
/// `y` becomes α = K⁻¹y, which is minus the derivative by y. The lower triangle of `matrix`
/// becomes that of the derivative by K, W = ½(ααᵀ − t K⁻¹). The upper triangle is overwritten.
///
/// ```
/// use gp_linalg::dyn_stack::{MemBuffer, MemStack};
/// use gp_linalg::{dense, faer::mat};
///
/// let (mut matrix, mut y) = (mat![[4.0]], mat![[2.0]]);
/// let mut buffer = MemBuffer::new(dense::log_density_scratch(1));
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
    let value = factor_and_solve(matrix.as_mut(), y.as_mut(), stack)?;
    invert(matrix.as_mut(), -0.5 * y.ncols() as f64, Some(y.as_ref()));
    check_derivative(matrix.as_ref()).map(|()| value)
}

/// Replaces `matrix` by its factor and `y` by K⁻¹y, and returns the log-density.
pub(super) fn factor_and_solve(
    mut matrix: MatMut<'_, f64>,
    mut y: MatMut<'_, f64>,
    stack: &mut MemStack,
) -> Result<f64, LinalgError> {
    check_vectors("y", matrix.nrows(), y.as_ref())?;
    factor(matrix.as_mut(), stack)?;
    let root = Panels::of(matrix.as_ref());
    let value = whiten_and_score(&root, y.as_mut())?;
    root.solve_transposed(y, Threads::all());
    Ok(value)
}

/// The scratch space that [`leave_one_out_in_place`] needs for a matrix of size `n`.
pub fn leave_one_out_scratch(n: usize) -> StackReq {
    log_density_scratch(n).or(temp_mat_scratch::<f64>(n, n))
}

/// The leave-one-out log-density Σᵢ ln p(yᵢ | the other rows), summed over the columns of `y`.
///
/// As in [`log_density_in_place`], `y` becomes minus the derivative by y, and the lower triangle
/// of `matrix` the derivative by K. With κ = K⁻¹ and α = κ y, row i has the residual αᵢ / κᵢᵢ and
/// the variance 1 / κᵢᵢ (Rasmussen and Williams, 2006, section 5.4.2).
pub fn leave_one_out_in_place(
    mut matrix: MatMut<'_, f64>,
    mut y: MatMut<'_, f64>,
    stack: &mut MemStack,
) -> Result<f64, LinalgError> {
    let (n, t) = y.shape();
    check_vectors("y", matrix.nrows(), y.as_ref())?;
    factor(matrix.as_mut(), stack)?;
    let root = Panels::of(matrix.as_ref());
    let mut alpha = y.to_owned();
    root.solve(alpha.as_mut(), Threads::all());
    root.solve_transposed(alpha.as_mut(), Threads::all());
    invert(matrix.as_mut(), 1.0, None);

    let (mut inverse, _) = temp_mat_zeroed::<f64, _, _>(n, n, stack);
    let mut inverse = inverse.as_mat_mut();
    inverse.copy_from_triangular_lower(matrix.as_ref());
    inverse.as_mut().transpose_mut().copy_from_strict_triangular_lower(matrix.as_ref());
    let residuals = Mat::from_fn(n, t, |i, j| alpha[(i, j)] / matrix[(i, i)]);
    inverse.as_ref().apply(y.as_mut(), residuals.as_ref());
    let quadratic = inner(alpha.as_ref(), residuals.as_ref());
    let value = gaussian((n, t), quadratic, -(0..n).map(|i| matrix[(i, i)].ln()).sum::<f64>())?;

    // W = sym((κ r) αᵀ) − κ D κ, where r holds the residuals and Dᵢ = (t / κᵢᵢ + |rᵢ|²) / 2.
    for (i, column) in inverse.as_mut().col_iter_mut().enumerate() {
        let root = (0.5 * (t as f64 / matrix[(i, i)] + residuals.row(i).squared_norm_l2())).sqrt();
        column.iter_mut().for_each(|entry| *entry *= root);
    }
    matrix.fill(0.0);
    for (left, right, factor) in [
        (inverse.as_ref(), inverse.as_ref(), -1.0),
        (y.as_ref(), alpha.as_ref(), 0.5),
        (alpha.as_ref(), y.as_ref(), 0.5),
    ] {
        Threads::all().add_lower(matrix.as_mut(), left, right, factor);
    }
    check_derivative(matrix.as_ref()).map(|()| value)
}

/// An overflow anywhere in the derivative reaches its diagonal.
pub(super) fn check_derivative(derivative: MatRef<'_, f64>) -> Result<(), LinalgError> {
    finite("the derivative", derivative.diagonal().column_vector().sum()).map(drop)
}

/// Replaces `y` by L⁻¹y, and returns its log-density.
pub(super) fn whiten_and_score(
    factor: &Panels<'_>,
    mut y: MatMut<'_, f64>,
) -> Result<f64, LinalgError> {
    factor.solve(y.as_mut(), Threads::all());
    gaussian(y.shape(), y.squared_norm_l2(), factor.log_determinant())
}
