use gp_linalg::dyn_stack::{MemBuffer, MemStack};
use gp_linalg::faer::{Mat, mat};
use gp_linalg::{Cholesky, LinalgError, dense};
use rayon::prelude::*;

use crate::{assert_close, geometric, inner, normal, with_spectrum};

/// The log-density, and its derivative by the matrix in full.
pub fn density_and_weights(matrix: &Mat<f64>, y: &Mat<f64>) -> (f64, Mat<f64>) {
    let mut lower = matrix.clone();
    let n = matrix.nrows();
    let mut buffer = MemBuffer::new(dense::log_density_scratch(n));
    let value =
        dense::log_density_in_place(lower.as_mut(), y.clone().as_mut(), MemStack::new(&mut buffer))
            .unwrap();
    (value, Mat::from_fn(n, n, |i, j| lower[(i.max(j), i.min(j))]))
}

#[test]
fn a_workspace_ignores_what_its_storage_held() {
    let matrix = with_spectrum(geometric(250, 100.0));
    let mut y = normal(250, 1, 0);
    let (value, weights) = density_and_weights(&matrix, &y);
    let mut workspace = dense::Workspace::default();
    workspace.matrix(260).fill(f64::NAN);
    workspace.matrix(250).copy_from_triangular_lower(&matrix);
    assert_close(workspace.log_density(y.as_mut()).unwrap(), value, 1e-12);
    let derivative = workspace.derivative(y.as_ref()).unwrap();
    assert!(
        (0..250).all(|j| (derivative.col(j).get(j..) - weights.col(j).get(j..)).norm_l2() < 1e-10)
    );
}

#[test]
fn factor_solve_and_weights_hold_at_ragged_sizes() {
    // Side by side in an odd-sized pool, as a user's own parallel loop would call them.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    let sizes = [1, 2, 7, 63, 65, 128, 129, 130, 333, 701];
    pool.install(|| sizes.into_par_iter().for_each(check_at_size));
}

fn check_at_size(n: usize) {
    let matrix = with_spectrum(geometric(n, 100.0));
    let y = normal(n, 1 + n % 3, 1);
    let cholesky = Cholesky::new(matrix.clone()).unwrap();
    assert_close(cholesky.log_determinant(), geometric(n, 100.0).map(f64::ln).sum(), 1e-11);
    assert!((cholesky.factor() * cholesky.factor().transpose() - &matrix).norm_max() < 1e-11);
    assert!((&matrix * cholesky.solve(y.as_ref()).unwrap() - &y).norm_max() < 1e-11);

    let (value, weights) = density_and_weights(&matrix, &y);
    let direction = normal(n, n, 2) + normal(n, n, 2).transpose();
    let at =
        |h: f64| Cholesky::new(&matrix + h * &direction).unwrap().log_density(y.as_ref()).unwrap();
    assert_close(value, at(0.0), 1e-13);
    assert_close(inner(&weights, &direction), (at(1e-5) - at(-1e-5)) / 2e-5, 1e-6);
}

#[test]
fn a_factor_grows_and_shrinks_across_its_panels() {
    let matrix = with_spectrum(geometric(400, 100.0));
    let mut grown = Cholesky::default();
    let mut check = |size: usize| {
        grown.truncate(size);
        grown.extend(matrix.get(..size, grown.size()..size)).unwrap();
        let whole = Cholesky::new(matrix.get(..size, ..size).to_owned()).unwrap();
        assert!((grown.factor() - whole.factor()).norm_max() < 1e-12, "at {size}");
    };
    [1, 95, 96, 97, 98, 350, 192, 191, 193, 0, 400].into_iter().for_each(&mut check);
}

#[test]
fn one_vector_is_solved_to_the_same_bits_on_any_number_of_threads() {
    let matrix = Mat::from_fn(2011, 2011, |i, j| 1.0 / (1.0 + i.abs_diff(j) as f64));
    let cholesky = Cholesky::new(matrix.clone()).unwrap();
    let y = normal(2011, 1, 0);
    let solved = cholesky.solve(y.as_ref()).unwrap();
    assert!((&matrix * &solved - &y).norm_max() < 1e-11);
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let same = |_| cholesky.solve(y.as_ref()).unwrap() == solved;
        assert!(pool.install(|| (0..6).into_par_iter().all(same)));
    }
}

#[test]
fn a_derivative_that_overflows_is_an_error() {
    let mut matrix = mat![[1e-200]];
    let mut y = mat![[1.0]];
    let mut buffer = MemBuffer::new(dense::log_density_scratch(1));
    let result =
        dense::log_density_in_place(matrix.as_mut(), y.as_mut(), MemStack::new(&mut buffer));
    assert!(matches!(result, Err(LinalgError::NotFinite { .. })));
}

#[test]
fn unusable_matrices_are_errors() {
    assert_eq!(
        Cholesky::new(mat![[1.0, 2.0], [2.0, 1.0]]).unwrap_err(),
        LinalgError::Pivot { row: 1 }
    );
    assert_eq!(
        Cholesky::new(mat![[1.0, 1.0], [1.0, 1.0 + 4e-16]]).unwrap_err(),
        LinalgError::Pivot { row: 1 }
    );
    assert!(Cholesky::new(mat![[1.0, 0.0], [f64::NAN, 1.0]]).is_err());
    assert!(matches!(Cholesky::new(Mat::zeros(2, 3)), Err(LinalgError::Shape { .. })));
}
