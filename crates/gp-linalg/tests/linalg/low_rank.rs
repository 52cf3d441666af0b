use gp_linalg::faer::linalg::solvers::DenseSolveCore;
use gp_linalg::faer::{Mat, MatMut, MatRef};
use gp_linalg::{
    Cholesky, Entries, LinalgError, LowRank, Noisy, Operator, PivotedCholesky, VarianceBound,
};

use crate::{assert_close, matern, normal, rng};

#[test]
fn the_low_rank_density_and_its_derivatives_match_a_dense_solve() {
    let factor = normal(30, 4, 1);
    let y = normal(30, 2, 2);
    let noise: Vec<f64> = (0..30).map(|i| 0.01 + 0.1 * f64::from(i)).collect();
    let mut matrix = &factor * factor.transpose();
    (0..30).for_each(|i| matrix[(i, i)] += noise[i]);
    let inverse = matrix.partial_piv_lu().inverse();
    let alpha = &inverse * &y;
    let by_matrix = 0.5 * (&alpha * alpha.transpose()) - inverse;

    let fit = LowRank::new(factor.as_ref(), &noise, y.as_ref()).unwrap();
    let (by_factor, by_noise) = fit.derivatives(factor.as_ref(), &noise).unwrap();
    assert_close(fit.value, Cholesky::new(matrix).unwrap().log_density(y.as_ref()).unwrap(), 1e-12);
    assert!((&fit.solution - alpha).norm_max() < 1e-9);
    assert!((by_factor - 2.0 * &by_matrix * &factor).norm_max() < 1e-8);
    (0..30).for_each(|i| assert_close(by_noise[i], by_matrix[(i, i)], 1e-8));
}

#[test]
fn a_variance_bound_is_above_the_exact_variance_and_near_it() {
    let noise = [0.01; 400];
    let whole = matern(800, 0.05, 0.0);
    let matrix = Mat::from_fn(400, 400, |i, j| whole[(2 * i, 2 * j)]);
    let cross = Mat::from_fn(400, 20, |i, j| whole[(2 * i, 40 * j + 1)]);
    let covariance = Noisy { matrix: &matrix, noise: &noise };
    let bound = VarianceBound::new(covariance, 0.01, &mut rng(0)).unwrap();
    let explained = bound.explained(covariance, &cross, &[1.0; 20]).unwrap();

    let inverse = (&matrix + 0.01 * Mat::<f64>::identity(400, 400)).partial_piv_lu().inverse();
    let exact = cross.transpose() * inverse * &cross;
    for (j, explained) in explained.into_iter().enumerate() {
        let excess = exact[(j, j)] - explained;
        assert!((-1e-10..0.05 * noise[0]).contains(&excess), "{excess}");
    }
}

#[test]
fn a_large_linear_term_hardly_loosens_a_variance_bound() {
    const ROWS: usize = 2400;
    let covariates = normal(ROWS + 10, 4, 0);
    let time = |i: usize| if i < ROWS { i as f64 } else { 200.0 * (i - ROWS) as f64 + 100.5 };
    let whole = Mat::from_fn(ROWS + 10, ROWS + 10, |i, j| {
        let r = (time(i) - time(j)).abs() / 3.0;
        (1.0 + r) * (-r).exp() + 30.0 * (covariates.row(i) * covariates.row(j).transpose())
    });
    let matrix = whole.get(..ROWS, ..ROWS).to_owned();
    let cross = whole.get(..ROWS, ROWS..).to_owned();
    let priors: Vec<f64> = (ROWS..ROWS + 10).map(|i| whole[(i, i)]).collect();
    let covariance = Noisy { matrix: &matrix, noise: &[0.01; ROWS] };
    let bound = VarianceBound::new(covariance, 0.01, &mut rng(0)).unwrap();
    let explained = bound.explained(covariance, &cross, &priors).unwrap();

    let cholesky = Cholesky::new(&matrix + 0.01 * Mat::<f64>::identity(ROWS, ROWS)).unwrap();
    let exact = cross.transpose() * cholesky.solve(cross.as_ref()).unwrap();
    for (j, explained) in explained.into_iter().enumerate() {
        let excess = (exact[(j, j)] - explained) / (priors[j] - exact[(j, j)] + 0.01);
        assert!((-1e-6..0.2).contains(&excess), "{excess}");
    }
}

/// The identity, at a size whose square no machine can hold.
struct Vast;

impl Operator for Vast {
    fn size(&self) -> usize {
        1 << 23
    }

    fn apply(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        out.copy_from(v);
    }
}

impl Entries for Vast {
    fn diagonal(&self) -> Vec<f64> {
        vec![1.0; self.size()]
    }

    fn block(&self, rows: &[usize], columns: &[usize], mut out: MatMut<'_, f64>) {
        out.copy_from(Mat::from_fn(rows.len(), columns.len(), |i, j| {
            f64::from(rows[i] == columns[j])
        }));
    }
}

#[test]
fn a_factor_that_the_system_refuses_is_an_error() {
    let outcome = PivotedCholesky::greedy(&Vast, usize::MAX, 0.0);
    assert!(matches!(outcome, Err(LinalgError::OutOfMemory { .. })));
}
