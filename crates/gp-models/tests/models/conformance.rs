//! Every solver against Cholesky, on every method of a posterior. A new solver adds one case here.

use gp_models::SolverKind;
use gp_models::linalg::{Iterative, Neighbours, Steps};
use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

const ROWS: usize = 60;

struct Case {
    solver: Solver,
    kind: SolverKind,
    kernel: &'static str,
    /// How near its answers must come, relative to their size.
    tolerance: f64,
}

fn cases() -> [Case; 7] {
    let smooth = "matern52(lengthscale=1.3, variance=0.9) + linear(variance=0.2)";
    let flat = "linear(variance=0.7) + constant(variance=0.4)";
    let iterative = Solver::Iterative(Iterative { tolerance: 1e-9, ..Iterative::default() });
    let lanczos = Solver::Lanczos { probes: 64, steps: Steps::Fixed(ROWS) };
    let sparse = Solver::Sparse(Sparse { inducing: 2 * ROWS, learn: false });
    let neighbours = |rank: usize| Case {
        solver: Solver::Neighbours(Neighbours {
            rank: Some(rank),
            neighbours: Some(ROWS),
            ..Neighbours::default()
        }),
        kind: SolverKind::Neighbours,
        kernel: smooth,
        tolerance: 1e-9,
    };
    [
        neighbours(0),
        neighbours(20),
        Case {
            solver: Solver::StateSpace,
            kind: SolverKind::StateSpace,
            kernel: "matern52(lengthscale=1.3, variance=0.9)[0] + linear(variance=0.2)",
            tolerance: 1e-9,
        },
        Case {
            solver: Solver::FiniteRank,
            kind: SolverKind::FiniteRank,
            kernel: flat,
            tolerance: 1e-9,
        },
        Case { solver: iterative, kind: SolverKind::Iterative, kernel: smooth, tolerance: 1e-6 },
        Case { solver: lanczos, kind: SolverKind::Lanczos, kernel: smooth, tolerance: 1e-3 },
        Case { solver: sparse, kind: SolverKind::Sparse, kernel: smooth, tolerance: 1e-4 },
    ]
}

impl Case {
    /// The model under this solver, and under Cholesky.
    fn models(&self) -> [Gp<AnyKernel>; 2] {
        let model =
            Gp::new(self.kernel.parse().unwrap()).with_mean(Mean::linear_with(0.3, [0.1, -0.2]));
        [self.solver, Solver::Cholesky].map(|solver| model.clone().with_solver(solver))
    }

    fn posteriors(&self) -> [Posterior<AnyKernel>; 2] {
        let (x, y) = regression(ROWS, 2, 0);
        let noise =
            Noise::per_row((0..ROWS).map(|i| 0.2 + 0.1 * (i % 3) as f64).collect::<Vec<_>>());
        let posteriors =
            self.models().map(|model| model.with_noise(noise.clone()).condition(&x, &y).unwrap());
        assert_eq!(posteriors[0].report().solver, self.kind);
        posteriors
    }

    #[track_caller]
    fn check(&self, [ours, truth]: [Vec<f64>; 2]) {
        println!("{}", self.kind);
        assert_close(&ours, &truth, self.tolerance);
    }

    /// An estimated value is held to its own standard error.
    #[track_caller]
    fn check_value(&self, ours: &gp_models::Evidence, truth: f64) {
        let allowed = self.tolerance * truth.abs() + 4.0 * ours.standard_error;
        assert!(
            (ours.value - truth).abs() <= allowed,
            "{}: {} against {truth}",
            self.kind,
            ours.value
        );
    }
}

fn entries(matrix: &Mat<f64>) -> Vec<f64> {
    matrix.col_iter().flat_map(|column| column.iter().copied()).collect()
}

#[test]
fn predictions() {
    let x = normal(7, 2, 5);
    for case in cases() {
        let fits = case.posteriors();
        let fits = fits.each_ref();
        case.check(fits.map(|fit| fit.predict(&x).unwrap().mean));
        case.check(fits.map(|fit| fit.predict(&x).unwrap().latent_variance));
        case.check(fits.map(|fit| fit.predict_mean(&x).unwrap()));
        case.check(fits.map(|fit| entries(&fit.covariance(&x).unwrap())));
        case.check(fits.map(|fit| entries(&fit.input_gradients(&x).unwrap().mean)));
        case.check(fits.map(|fit| entries(&fit.input_gradients(&x).unwrap().variance)));
        for term in 0..2 {
            let terms = fits.map(|fit| fit.predict_terms(&x).unwrap().remove(term));
            case.check(terms.clone().map(|term| term.mean));
            case.check(terms.map(|term| term.latent_variance));
        }
    }
}

#[test]
fn samples() {
    let x = normal(3, 2, 5);
    let count = 2000;
    for case in cases() {
        let [ours, truth] = case.posteriors();
        let mean = truth.predict_mean(&x).unwrap();
        let covariance = truth.covariance(&x).unwrap();
        let draws = ours.sample(&x, count, &mut rng(1)).unwrap();
        let deviations = Mat::from_fn(3, count, |i, s| draws[(i, s)] - mean[i]);
        for (i, j) in [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2)] {
            let moment = (0..count).map(|s| deviations[(i, s)] * deviations[(j, s)]).sum::<f64>()
                / count as f64;
            let error = (2.0 * covariance[(i, i)] * covariance[(j, j)] / count as f64).sqrt();
            assert!((moment - covariance[(i, j)]).abs() < 4.0 * error, "{}", case.kind);
        }
    }
}

#[test]
fn leaving_one_out_agrees_or_is_refused() {
    for case in cases() {
        let [ours, truth] = case.posteriors().map(|fit| fit.leave_one_out());
        assert_eq!(
            ours.is_ok(),
            matches!(
                case.kind,
                SolverKind::FiniteRank | SolverKind::Neighbours | SolverKind::StateSpace
            )
        );
        if let Ok(ours) = ours {
            let both = [ours, truth.unwrap()];
            case.check(both.clone().map(|each| each.mean));
            case.check(both.map(|each| each.variance));
        }
    }
}

#[test]
fn appending_and_saving() {
    let (x, y) = regression(ROWS - 5, 2, 0);
    let (more_x, more_y) = regression(5, 2, 9);
    let queries = normal(7, 2, 5);
    for case in cases() {
        let predictions = case.models().map(|model| {
            let mut fit = model.with_noise(0.3).condition(&x, &y).unwrap();
            fit.append(&more_x, &more_y).unwrap();
            let text = serde_json::to_string(&fit).unwrap();
            serde_json::from_str::<Posterior<AnyKernel>>(&text).unwrap().predict(&queries).unwrap()
        });
        case.check(predictions.clone().map(|each| each.mean));
        case.check(predictions.map(|each| each.variance));
    }
}

#[test]
fn the_objective_and_its_gradient() {
    let (x, y) = regression(ROWS, 2, 0);
    for mut case in cases() {
        // No number of probes would meet the tolerance that its solves are held to.
        if let Solver::Iterative(settings) = &mut case.solver {
            settings.tolerance = 1e-3;
            case.tolerance = 1e-3;
        }
        let [ours, truth] = case.models().map(|model| model.with_noise(0.3));
        let truth = truth.log_marginal_likelihood(&x, &y).unwrap();
        let estimates: Vec<_> = (0..16)
            .map(|seed| ours.clone().with_seed(seed).log_marginal_likelihood(&x, &y).unwrap())
            .collect();
        case.check_value(&estimates[0], truth.value);
        // Inducing points have entries of their own, just before the mean's three.
        let extra = estimates[0].gradient.len() - truth.gradient.len();
        for (k, slope) in truth.gradient.iter().enumerate() {
            let k = if k + 3 < truth.gradient.len() { k } else { k + extra };
            let slopes = Mat::from_fn(16, 1, |seed, _| estimates[seed].gradient[k]);
            let mean = slopes.sum() / 16.0;
            let standard_error = slopes.map(|slope| slope - mean).norm_l2() / 15.0;
            let allowed = 10.0 * case.tolerance * slope.abs() + 4.0 * standard_error;
            assert!((mean - slope).abs() <= allowed, "{}: {mean} against {slope}", case.kind);
        }
    }
}

#[test]
fn under_a_likelihood() {
    let (x, y) = regression(ROWS, 2, 0);
    let counts: Vec<f64> = y.iter().map(|y| (2.0 * y.exp()).round()).collect();
    let queries = normal(7, 2, 5);
    for case in cases() {
        let models = case.models().map(|model| model.with_likelihood(Poisson));
        let [ours, truth] = models.each_ref().map(|model| {
            let text = serde_json::to_string(&model.condition(&x, &counts).unwrap()).unwrap();
            serde_json::from_str::<Posterior<AnyKernel, Poisson>>(&text).unwrap()
        });
        assert_eq!(ours.report().solver, case.kind);
        let [ours, truth] = [&ours, &truth].map(|fit| fit.predict(&queries).unwrap());
        // Sites stop within about a thousandth of a standard deviation.
        assert_close(&ours.mean().unwrap(), &truth.mean().unwrap(), 3e-3);
        assert_close(&ours.variance().unwrap(), &truth.variance().unwrap(), 3e-3);
        let [ours, truth] = models.map(|model| model.elbo(&x, &counts).unwrap());
        case.check_value(&ours, truth.value);
    }
}
