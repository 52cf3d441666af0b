use gp_linalg::faer::{Mat, MatRef};
use gp_linalg::{Cholesky, Limits, Neighbours, Noisy, Vecchia, VecchiaDensity};

use crate::{assert_close, inner, normal, rng};

/// An exponential kernel on a plane.
fn exponential(x: &Mat<f64>, lengthscale: f64) -> Mat<f64> {
    Mat::from_fn(x.nrows(), x.nrows(), |i, j| {
        (-(x.row(i) - x.row(j)).norm_l2() / lengthscale).exp()
    })
}

fn with_noise(matrix: &Mat<f64>, noise: &[f64]) -> Mat<f64> {
    Mat::from_fn(noise.len(), noise.len(), |i, j| {
        matrix[(i, j)] + if i == j { noise[i] } else { 0.0 }
    })
}

fn plan(covariance: Noisy<'_>, x: &Mat<f64>, rank: usize, neighbours: usize) -> Vecchia {
    let settings =
        Neighbours { rank: Some(rank), neighbours: Some(neighbours), ..Neighbours::default() };
    settings.plan(covariance, x.as_ref(), Limits::NONE, &mut rng(0)).unwrap()
}

#[test]
fn derivatives_are_those_of_the_approximate_value() {
    let n = 150;
    let (x, y) = (normal(n, 2, 0), normal(n, 2, 1));
    let matrix = exponential(&x, 1.5);
    let noise: Vec<f64> = (0..n).map(|i| 0.05 + 0.1 * (i % 3) as f64).collect();
    let covariance = Noisy { matrix: &matrix, noise: &noise };
    let [along_matrix, along_noise, along_y] =
        [exponential(&x, 0.4), normal(n, 1, 2), normal(n, 2, 3)];
    for rank in [0, 12] {
        let vecchia = plan(covariance, &x, rank, 3);
        let of_block = |rows: &[usize], u: MatRef<'_, f64>, v: MatRef<'_, f64>| {
            let block =
                Mat::from_fn(rows.len(), rows.len(), |i, j| along_matrix[(rows[i], rows[j])]);
            inner(&(u * v.transpose()), &block)
        };
        let mut slope = 0.0;
        let density = VecchiaDensity::new(&vecchia, covariance, y.as_ref()).unwrap();
        let found = density.derivatives(covariance, of_block, |_, part| slope += part).unwrap();
        let columns = Mat::from_fn(n, rank, |i, k| along_matrix[(i, vecchia.pivots()[k])]);
        slope += inner(&found.by_pivots, &columns);
        let by_noise = (0..n).map(|i| found.by_noise[i] * along_noise[(i, 0)]).sum();

        for (moved, slope) in
            [slope, by_noise, -inner(&found.solution, &along_y)].into_iter().enumerate()
        {
            let value = |step: f64| {
                let step = |part: usize| if part == moved { step } else { 0.0 };
                let matrix = &matrix + step(0) * &along_matrix;
                let noise: Vec<f64> =
                    (0..n).map(|i| noise[i] + step(1) * along_noise[(i, 0)]).collect();
                let y = &y + step(2) * &along_y;
                let covariance = Noisy { matrix: &matrix, noise: &noise };
                VecchiaDensity::new(&vecchia, covariance, y.as_ref()).unwrap().value()
            };
            assert_close(slope, (value(1e-6) - value(-1e-6)) / 2e-6, 1e-6);
        }
    }
}

#[test]
fn the_reported_error_is_about_the_true_divergence() {
    let n = 1200;
    let x = normal(n, 2, 0);
    let y = Mat::zeros(n, 1);
    for (lengthscale, variance) in [(0.5, 0.1), (5.0, 1.0)] {
        let matrix = exponential(&x, lengthscale);
        let noise = vec![variance; n];
        let covariance = Noisy { matrix: &matrix, noise: &noise };
        let vecchia = plan(covariance, &x, 0, 5);
        // At y = 0 the densities differ by half the log-determinants' difference, which is the divergence.
        let exact =
            Cholesky::new(with_noise(&matrix, &noise)).unwrap().log_density(y.as_ref()).unwrap();
        let value = VecchiaDensity::new(&vecchia, covariance, y.as_ref()).unwrap().value();
        let ratio = vecchia.approximation().error / ((exact - value) / n as f64);
        assert!((0.7..3.0).contains(&ratio), "{ratio}");
    }
}

#[test]
fn sizes_follow_the_tolerance_and_keep_to_the_limits() {
    let x = normal(1000, 2, 0);
    let matrix = exponential(&x, 2.0);
    let covariance = Noisy { matrix: &matrix, noise: &[0.3; 1000] };
    let plan = |tolerance: f64, limits: Limits| {
        Neighbours { tolerance, ..Neighbours::default() }.plan(
            covariance,
            x.as_ref(),
            limits,
            &mut rng(0),
        )
    };
    let [loose, tight] = [0.1, 1e-4].map(|tolerance| plan(tolerance, Limits::NONE).unwrap());
    assert!(tight.approximation().error <= 1e-4 && tight.work() > 4.0 * loose.work());
    let limited = plan(1e-4, Limits { work: 0.0, bytes: 0.0, ..Limits::NONE }).unwrap();
    assert_eq!(limited.approximation(), loose.approximation());
    assert!(plan(0.0, Limits::NONE).is_err() && plan(f64::NAN, Limits::NONE).is_err());
}
