use std::ops::ControlFlow;

use gp_linalg::faer::Mat;
use gp_linalg::{
    Cg, Cholesky, Iterative, LinalgError, Noisy, Operator, PivotedCholesky, Preconditioner,
};

use crate::dense::density_and_weights;
use crate::lanczos::Family;
use crate::{assert_close, inner, matern, normal, rng};

/// Matérn-3/2 on scattered points in four dimensions, where neither half of the preconditioner is
/// close to exact.
fn scattered(n: usize) -> Mat<f64> {
    let x = normal(n, 4, 0);
    Mat::from_fn(n, n, |i, j| (x.row(i) - x.row(j)).norm_l2()).map(|r| (1.0 + r) * (-r).exp())
}

fn plus_noise(matrix: &Mat<f64>, noise: &[f64]) -> Mat<f64> {
    Mat::from_fn(noise.len(), noise.len(), |i, j| {
        matrix[(i, j)] + if i == j { noise[i] } else { 0.0 }
    })
}

#[test]
fn pivoted_cholesky_is_exact_at_its_pivots_and_leaves_a_positive_remainder() {
    let matrix = scattered(200);
    let greedy = PivotedCholesky::greedy(&matrix, 90, 0.0).unwrap();
    for low_rank in [&greedy, &PivotedCholesky::random(&matrix, 90, 0.0, &mut rng(0)).unwrap()] {
        let remainder = &matrix - &low_rank.factor * low_rank.factor.transpose();
        assert!(
            low_rank.pivots.len() == 90
                && low_rank.pivots.iter().all(|&row| remainder.row(row).norm_max() < 1e-12)
        );
        assert!((0..200).all(|i| (remainder[(i, i)] - low_rank.remainder[i]).abs() < 1e-12));
        assert!(Cholesky::new(plus_noise(&remainder, &[1e-11; 200])).is_ok());
    }
    for (k, &pivot) in greedy.pivots.iter().enumerate() {
        let left = |row: usize| 1.0 - greedy.factor.row(row).subcols(0, k).squared_norm_l2();
        assert!((0..200).all(|row| left(row) <= left(pivot) + 1e-12));
    }
    assert_eq!(
        PivotedCholesky::random(&Mat::<f64>::ones(70, 70), 50, 0.0, &mut rng(0))
            .unwrap()
            .pivots
            .len(),
        1
    );
}

#[test]
fn the_preconditioner_has_the_determinant_and_the_samples_of_the_matrix_that_it_inverts() {
    let matrix = scattered(60);
    let noise = [0.01; 60];
    for (rank, neighbours) in [(0, 0), (10, 0), (0, 5), (10, 5), (0, 60)] {
        let preconditioner = Preconditioner::new(
            Noisy { matrix: &matrix, noise: &noise },
            rank,
            neighbours,
            &mut rng(0),
        )
        .unwrap();
        let mut inverse = Mat::zeros(60, 60);
        preconditioner.apply(inverse.as_mut(), Mat::identity(60, 60).as_ref());
        let root = Cholesky::new(inverse.clone()).unwrap();
        assert_close(preconditioner.log_determinant(), -root.log_determinant(), 1e-10);
        let whitened = root.factor().transpose() * preconditioner.sample(10_000, &mut rng(1));
        assert!(
            (&whitened * whitened.transpose() / 1e4 - Mat::<f64>::identity(60, 60)).norm_max()
                < 0.06
        );
        if neighbours == 60 {
            assert!(
                (inverse * plus_noise(&matrix, &noise) - Mat::<f64>::identity(60, 60)).norm_max()
                    < 1e-10
            );
        }
    }
}

#[test]
fn preconditioning_reaches_the_same_solution_in_far_fewer_iterations() {
    let matrix = scattered(400);
    let b = normal(400, 3, 1);
    let covariance = Noisy { matrix: &matrix, noise: &[1e-4; 400] };
    let preconditioner = Iterative::default().preconditioner(covariance, &mut rng(0)).unwrap();
    let plain = Cg::default().solve(&covariance, b.as_ref()).unwrap();
    let fast =
        Cg::default().solve_preconditioned(&covariance, &preconditioner, b.as_ref()).unwrap();
    assert!(
        (&plain.x - &fast.x).norm_l2() < 1e-6 * plain.x.norm_l2()
            && 10 * fast.iterations < plain.iterations
    );
}

#[test]
fn every_rank_agrees_with_cholesky_within_its_error() {
    let noise = [0.01; 500];
    for matrix in [matern(500, 0.1, 0.0), scattered(500)] {
        let whole = plus_noise(&matrix, &noise);
        let y = Cholesky::new(whole.clone()).unwrap().factor() * normal(500, 2, 1);
        let (value, weights) = density_and_weights(&whole, &y);
        let mut family =
            Family { matrix: whole, derivatives: vec![matrix.clone(), Mat::identity(500, 500)] };
        for (rank, neighbours, tolerance) in [
            (None, None, 2e-3),
            (Some(0), None, 2e-3),
            (Some(15), None, 2e-3),
            (Some(500), None, 2e-3),
            (Some(0), Some(0), 0.05),
        ] {
            let settings = Iterative { rank, neighbours, tolerance, ..Iterative::default() };
            let (density, estimated) = settings
                .log_density(Noisy { matrix: &matrix, noise: &noise }, y.as_ref(), &mut rng(2))
                .unwrap();
            assert!(
                (density.value - value).abs() < 4.0 * density.standard_error,
                "{settings:?}: {density:?} against {value}"
            );
            assert!(
                4.0 * density.standard_error < 1.1 * tolerance * 1000.0 && density.residual < 0.1
            );
            let fused = estimated.gradient(&mut family);
            for (k, slope) in estimated.gradient_with_errors(&mut family).into_iter().enumerate() {
                assert!(
                    (slope.value - inner(&weights, &family.derivatives[k])).abs()
                        < 4.0 * slope.standard_error,
                    "{settings:?}"
                );
                assert_close(fused[k], slope.value, 1e-8);
            }
        }
    }
}

#[test]
fn two_standard_errors_cover_the_truth_nine_times_in_ten() {
    let matrix = scattered(200);
    let noise = [0.05; 200];
    let y = normal(200, 1, 1);
    let exact =
        Cholesky::new(plus_noise(&matrix, &noise)).unwrap().log_density(y.as_ref()).unwrap();
    let weak =
        Iterative { rank: Some(10), neighbours: Some(1), tolerance: 0.02, ..Iterative::default() };
    for settings in [Iterative::default(), weak] {
        let covers = |&seed: &u64| {
            let (density, _) = settings
                .log_density(Noisy { matrix: &matrix, noise: &noise }, y.as_ref(), &mut rng(seed))
                .unwrap();
            (density.value - exact).abs() < 2.0 * density.standard_error
        };
        let covered = (0..200).filter(covers).count();
        assert!(covered >= 180, "{covered} of 200");
    }
}

#[test]
fn samples_are_white_under_the_true_covariance() {
    let matrix = scattered(80);
    let noise = [1e-3; 80];
    let weak = Iterative { rank: Some(3), neighbours: Some(1), ..Iterative::default() };
    let mut samples =
        weak.sample(Noisy { matrix: &matrix, noise: &noise }, 4000, &mut rng(0)).unwrap();
    Cholesky::new(plus_noise(&matrix, &noise))
        .unwrap()
        .whiten(samples.as_mut(), gp_linalg::Threads::ONE);
    assert!(
        (&samples * samples.transpose() / 4000.0 - Mat::<f64>::identity(80, 80)).norm_max() < 0.09
    );
}

#[test]
fn failure_is_an_error() {
    let matrix = scattered(300);
    let y = normal(300, 1, 1);
    let covariance = Noisy { matrix: &matrix, noise: &[1e-3; 300] };
    let capped =
        Iterative { rank: Some(0), neighbours: Some(0), max_iterations: 3, ..Iterative::default() };
    assert!(
        matches!(capped.log_density(covariance, y.as_ref(), &mut rng(0)), Err(LinalgError::NotConverged { iterations: 3, reached, .. }) if reached > 0.03)
    );
    let stopped =
        Iterative::default().log_density_with(covariance, y.as_ref(), &mut rng(0), &mut |_, _| {
            ControlFlow::Break(())
        });
    assert!(matches!(stopped, Err(LinalgError::Interrupted)));

    let indefinite = crate::with_spectrum(crate::geometric(299, 100.0).chain([-1.0]));
    assert!(
        Iterative::default()
            .log_density(Noisy { matrix: &indefinite, ..covariance }, y.as_ref(), &mut rng(0))
            .is_err()
    );
    assert!(
        Iterative::default()
            .log_density(Noisy { noise: &[1.0], ..covariance }, y.as_ref(), &mut rng(0))
            .is_err()
    );
}
