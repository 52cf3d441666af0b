use gp_linalg::faer::{Mat, MatMut, MatRef};
use gp_linalg::{
    Cholesky, Differentiable, Lanczos, LanczosDensity, LinalgError, Operator, Probes, Quadrature,
    Steps,
};

use crate::dense::density_and_weights;
use crate::{assert_close, draw, geometric, inner, matern, normal, with_spectrum};

/// A matrix with its derivative by each parameter.
pub struct Family {
    pub matrix: Mat<f64>,
    pub derivatives: Vec<Mat<f64>>,
}

impl Operator for Family {
    fn size(&self) -> usize {
        self.matrix.nrows()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.matrix.apply(out, v);
    }
}

impl Differentiable for Family {
    fn pullback(&mut self, u: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Vec<f64> {
        let weights = u * v.transpose();
        self.derivatives.iter().map(|derivative| inner(derivative, &weights)).collect()
    }
}

fn along_a_random_direction(matrix: Mat<f64>) -> Family {
    let half = normal(matrix.nrows(), matrix.nrows(), 5);
    Family { matrix, derivatives: vec![&half + half.transpose()] }
}

#[test]
fn the_basis_stays_orthonormal_and_tridiagonalises() {
    let matrix = matern(150, 0.3, 1e-6);
    let mut lanczos = Lanczos::new(normal(150, 3, 0).as_ref()).unwrap();
    lanczos.advance(&matrix, 60).unwrap();
    for run in 0..3 {
        let q = lanczos.basis(run);
        let (diagonal, off_diagonal) = lanczos.tridiagonal(run);
        let t = Mat::from_fn(60, 60, |i, j| match i.abs_diff(j) {
            0 => diagonal[i],
            1 => off_diagonal[i.min(j)],
            _ => 0.0,
        });
        assert!((q.transpose() * q - Mat::<f64>::identity(60, 60)).norm_max() < 1e-13);
        assert!((q.transpose() * &matrix * q - t).norm_max() < 1e-12);
    }
}

#[test]
fn the_gradient_is_the_derivative_of_the_estimate() {
    let cases = [(1, 1), (5, 2), (9, 3), (30, 6), (67, 15), (130, 40)]
        .map(|(n, steps)| (with_spectrum(geometric(n, 300.0)), steps));
    for (matrix, steps) in
        cases.into_iter().chain([(matern(90, 0.2, 0.05), 8), (matern(90, 0.2, 0.05), 30)])
    {
        let y = normal(matrix.nrows(), 2, 1);
        let probes = normal(matrix.nrows(), 3, 2);
        let mut family = along_a_random_direction(matrix);
        let cg = gp_linalg::Cg { tolerance: 1e-12, ..Default::default() };
        let mut density = LanczosDensity::default().with_steps(Steps::Fixed(steps)).with_cg(cg);
        let (_, gradient) =
            density.with_gradient(&mut family, y.as_ref(), probes.as_ref()).unwrap();
        let [above, below] = [1e-7, -1e-7].map(|h| {
            density
                .evaluate(
                    &(&family.matrix + h * &family.derivatives[0]),
                    y.as_ref(),
                    probes.as_ref(),
                )
                .unwrap()
                .value
        });
        assert_close(gradient[0], (above - below) / 2e-7, 1e-5);
    }
}

#[test]
fn breakdown_gives_the_exact_value_and_gradient() {
    let spectra = [vec![2.0; 12], [1.0, 5.0, 40.0].repeat(9), geometric(7, 50.0).collect()];
    for spectrum in spectra {
        let n = spectrum.len();
        // Scaled unit vectors make the trace exact, which leaves only the quadrature to test.
        let y = normal(n, 1, 0);
        let probes = (n as f64).sqrt() * Mat::<f64>::identity(n, n);
        let mut family = along_a_random_direction(with_spectrum(spectrum));
        let (value, weights) = density_and_weights(&family.matrix, &y);
        let mut density = LanczosDensity::default().with_steps(Steps::Fixed(50));
        let (estimate, gradient) =
            density.with_gradient(&mut family, y.as_ref(), probes.as_ref()).unwrap();
        assert_close(estimate.value, value, 1e-10);
        assert_close(gradient[0], inner(&weights, &family.derivatives[0]), 1e-7);
        assert!(estimate.steps <= 7);
    }
}

#[test]
fn default_steps_are_right_where_six_are_far_off() {
    let matrix = matern(500, 0.1, 0.01);
    let probes = draw(Probes::Signs, 500, 64, 0);
    let exact = Cholesky::new(matrix.clone()).unwrap().log_determinant();
    let estimate = |steps| Quadrature::new(steps).trace(&matrix, f64::ln, probes.as_ref());
    let six = estimate(Steps::Fixed(6)).unwrap();
    let default = estimate(Steps::default()).unwrap();
    assert!((six.value - exact).abs() > 10.0 * six.standard_error);
    assert!((default.value - exact).abs() < 3.0 * default.standard_error);
    assert!(matches!(
        estimate(Steps::Adaptive { most: 8 }),
        Err(LinalgError::NotConverged { iterations: 8, .. })
    ));
}

#[test]
fn a_negative_eigenvalue_is_an_error() {
    let matrix = with_spectrum(geometric(79, 100.0).chain([-1.0]));
    let estimate =
        Quadrature::default().trace(&matrix, f64::ln, draw(Probes::Signs, 80, 16, 0).as_ref());
    assert!(matches!(estimate, Err(LinalgError::NotPositiveDefinite { .. })));
}

#[test]
fn probes_have_identity_covariance() {
    for probes in [Probes::Signs, Probes::Normal] {
        let z = draw(probes, 70, 20_000, 0);
        assert!((&z * z.transpose() / 20_000.0 - Mat::<f64>::identity(70, 70)).norm_max() < 0.04);
    }
}
