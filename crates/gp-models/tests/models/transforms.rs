//! Transformed targets, against a plain model of targets that were transformed by hand.

use gp_models::prelude::*;

use crate::gradients::assert_gradient;
use crate::{assert_close, normal, regression, rng};

#[test]
fn the_logarithm_gives_the_log_normal_distribution() {
    let (x, z) = regression(40, 2, 0);
    let y: Vec<f64> = z.iter().map(|z| z.exp()).collect();
    let plain = Gp::default().condition(&x, &z).unwrap();
    let fit = Gp::default().with_transform(TargetTransform::log()).condition(&x, &y).unwrap();
    let density = plain.report().log_marginal_likelihood - z.iter().sum::<f64>();
    assert_close(&[fit.report().log_marginal_likelihood], &[density], 1e-10);

    let queries = normal(5, 2, 1);
    let (ours, truth) = (fit.predict(&queries).unwrap(), plain.predict(&queries).unwrap());
    for i in 0..5 {
        let (mean, variance) = (truth.mean[i], truth.variance[i]);
        let (low, high) = truth.interval(0.9).unwrap()[i];
        let ends = ours.interval(0.9).unwrap()[i];
        assert_close(
            &[ours.mean[i], ours.variance[i], ours.median().unwrap()[i], ends.0, ends.1],
            &[
                (mean + variance / 2.0).exp(),
                variance.exp_m1() * (2.0 * mean + variance).exp(),
                mean.exp(),
                low.exp(),
                high.exp(),
            ],
            1e-9,
        );
    }
    let nlpd = truth.nlpd(&z[..5]).unwrap() + z[..5].iter().sum::<f64>() / 5.0;
    assert_close(&[ours.nlpd(&y[..5]).unwrap()], &[nlpd], 1e-9);
    let draws = plain.sample(&queries, 1, &mut rng(0)).unwrap().map(|z| z.exp());
    assert_close(
        fit.sample(&queries, 1, &mut rng(0)).unwrap().col_as_slice(0),
        draws.col_as_slice(0),
        1e-7,
    );
    assert!(matches!(
        ours.nlpd([1.0, 1.0, 0.0, 1.0, 1.0]),
        Err(GpError::InvalidTarget { row: 2, .. })
    ));
    assert!(matches!(fit.model().fit(&x, &z), Err(GpError::InvalidTarget { .. })));
}

#[test]
fn a_power_gives_the_likelihood_of_box_and_cox() {
    let (x, z) = regression(40, 2, 0);
    let y: Vec<f64> = z.iter().map(|z| (z + 4.0).powi(3)).collect();
    let unit = (y.iter().map(|y| y.ln()).sum::<f64>() / 40.0).exp();
    let by_hand: Vec<f64> =
        y.iter().map(|y| unit + unit * ((y / unit).powf(0.3) - 1.0) / 0.3).collect();
    let transform = TargetTransform::power_at(Param::fixed(0.3));
    let fit = Gp::default().with_transform(transform).condition(&x, &y).unwrap();
    let plain = Gp::default().condition(&x, &by_hand).unwrap();
    assert_close(
        &[fit.report().log_marginal_likelihood],
        &[plain.report().log_marginal_likelihood],
        1e-9,
    );
}

#[test]
fn gradients_agree_with_finite_differences() {
    let (x, y) = regression(30, 2, 0);
    let two = Mat::from_fn(30, 2, |i, j| (y[i] * (1 + j) as f64).exp());
    for transform in [TargetTransform::log(), TargetTransform::power()] {
        assert_gradient(
            &Gp::default().with_mean(Mean::linear()).with_transform(transform),
            &x,
            &two,
        );
    }
    assert_gradient(&Gp::default().with_transform(TargetTransform::power()), &x, &y);
}

/// On few rows it is a mixture, whose density must still agree with its moments and its quantiles.
#[test]
fn a_learned_power_predicts_one_distribution() {
    let (x, z) = regression(50, 1, 2);
    let y: Vec<f64> = z.iter().map(|z| (z + 3.0).powi(4) - 20.0).collect();
    let fit = Gp::default().with_transform(TargetTransform::power()).fit(&x, &y).unwrap();
    let fit: Posterior<Matern52> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    let prediction = fit.predict([0.3]).unwrap();
    let step = prediction.std()[0] / 100.0;
    let grid = (-800..1200).map(|k| prediction.mean[0] + step * f64::from(k));
    let masses: Vec<(f64, f64)> =
        grid.map(|y| (y, step * (-prediction.nlpd([y]).unwrap()).exp())).collect();
    let expect = |f: &dyn Fn(f64) -> f64| masses.iter().map(|&(y, mass)| mass * f(y)).sum::<f64>();
    let mean = expect(&|y| y);
    assert_close(
        &[mean, expect(&|y| (y - mean).powi(2))],
        &[prediction.mean[0], prediction.variance[0]],
        1e-3,
    );
    let (low, high) = prediction.interval(0.8).unwrap()[0];
    let below =
        [low, prediction.median().unwrap()[0], high].map(|end| expect(&|y| f64::from(y < end)));
    assert_close(&below, &[0.1, 0.5, 0.9], 5e-3);

    let function = fit.sample_functions(1, &mut rng(0)).unwrap().remove(0);
    let values = function.values([0.3 - 1e-6, 0.3 + 1e-6]).unwrap();
    assert!((values[0] - mean).abs() < 3.0 * prediction.std()[0]);
    assert_close(
        &[function.gradients([0.3]).unwrap()[(0, 0)]],
        &[(values[1] - values[0]) / 2e-6],
        1e-4,
    );
}

#[test]
fn the_power_that_made_the_data_is_found() {
    let (x, z) = regression(400, 1, 0);
    for power in [0.25, 1.0, 2.0] {
        let y: Vec<f64> = z.iter().map(|z| 1e3 * (z + 3.0).powf(1.0 / power)).collect();
        let fit = Gp::default().with_transform(TargetTransform::power()).fit(&x, &y).unwrap();
        let found = fit.model().parameter("transform.power").unwrap().value();
        assert!((found - power).abs() < 0.05 + 0.2 * power, "{found} for {power}");
    }
}

#[test]
fn a_wide_draw_does_not_swamp_the_mean_in_a_gap() {
    let (x, z) = regression(40, 1, 3);
    let y: Vec<f64> = z.iter().map(|z| z.max(0.0)).collect();
    let fit = Gp::default().with_transform(TargetTransform::power()).fit(&x, &y).unwrap();
    let prediction = fit.predict([6.0]).unwrap();
    assert!(
        prediction.mean[0] < 10.0 * prediction.interval(0.95).unwrap()[0].1,
        "{:?}",
        prediction.mean
    );
}
