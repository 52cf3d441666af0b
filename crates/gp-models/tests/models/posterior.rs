//! Each query of a posterior against another route to the same answer.

use gp_models::AsMatrix;
use gp_models::linalg::Cholesky;
use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

/// A model that uses most features at once: a composite kernel, a linear mean and two targets in
/// different units.
fn two_targets(rows: usize) -> (Posterior<AnyKernel>, Mat<f64>, Mat<f64>) {
    let (x, y) = regression(rows, 2, 0);
    let noise = normal(rows, 1, 7);
    let y = Mat::from_fn(rows, 2, |i, j| {
        if j == 0 { y[i] } else { 500.0 + 100.0 * (x[(i, 0)].cos() + 0.1 * noise[(i, 0)]) }
    });
    let kernel: AnyKernel = "matern52 + polynomial * rbf[1] + white".parse().unwrap();
    (Gp::new(kernel).with_mean(Mean::linear()).condition(&x, &y).unwrap(), x, y)
}

#[test]
fn targets_that_share_a_kernel_are_each_as_good_as_alone() {
    let (_, x, y) = two_targets(150);
    let queries = normal(50, 2, 3);
    let both = Gp::default().fit(&x, &y).unwrap().predict(&queries).unwrap();
    for (j, unit) in [1.0, 100.0].into_iter().enumerate() {
        let alone = Gp::default().fit(&x, y.col(j)).unwrap().predict(&queries).unwrap();
        assert!(both.target(j).unwrap().rmse(&alone.mean).unwrap() < 0.08 * unit);
        assert!((both.target(j).unwrap().std()[0] / alone.std()[0] - 1.0).abs() < 0.25);
    }
    assert_eq!(both.target(2), None);
}

#[test]
fn a_prediction_does_not_depend_on_its_companions() {
    let (x, y) = regression(70, 1, 0);
    let deep = Deep::new(
        Mlp::new(&[1, 8, 2], Activation::Gelu, &mut rng(0)).unwrap(),
        AnyKernel::from(Matern32::ard()),
    );
    for kernel in [AnyKernel::from(Matern12::ard()), deep.into()] {
        let posterior = Gp::new(kernel).condition(&x, &y).unwrap();
        let queries: Vec<f64> =
            [1e9].into_iter().chain((0..600).map(|i| 0.5 + f64::from(i) / 300.0)).collect();
        let together = posterior.predict(&queries).unwrap();
        assert_close(&posterior.predict_mean(&queries).unwrap(), &together.mean, 1e-12);
        for i in (1..601).step_by(6) {
            let alone = posterior.predict([queries[i]]).unwrap();
            assert_close(
                &[alone.mean[0], alone.variance[0]],
                &[together.mean[i], together.variance[i]],
                1e-12,
            );
        }
    }
}

#[test]
fn variances_are_never_negative_and_differ_by_the_noise() {
    let x: Vec<f64> = (0..100).map(|i| f64::from(i) * 1e-3).collect();
    let model =
        Gp::new(Rbf::ard().with_lengthscale(1.0).with_variance(1.0)).with_noise(Noise::fixed(1e-5));
    let prediction = model.condition(&x, &x).unwrap().predict(&x).unwrap();
    for (latent, noisy) in prediction.latent_variance.iter().zip(&prediction.variance) {
        assert!(*latent >= 0.0 && (noisy - latent - 1e-10).abs() < 1e-20);
    }
}

#[test]
fn noise_known_by_row_matches_a_hand_computed_posterior() {
    let model = Gp::new(Constant::new().with_variance(4.0))
        .with_mean(Mean::zero())
        .with_noise(Noise::per_row([1.0, 0.5]));
    let prediction = model.condition([0.0, 1.0], [1.0, 3.0]).unwrap().predict([9.0]).unwrap();
    let precision = 0.25 + 1.0 + 4.0;
    assert_close(
        &[prediction.mean[0], prediction.latent_variance[0]],
        &[13.0 / precision, 1.0 / precision],
        1e-14,
    );
    // The new point takes the noise of the nearer row.
    assert_close(&prediction.variance, &[1.0 / precision + 0.25], 1e-14);
    assert!(model.condition([0.0], [1.0]).is_err());
}

#[test]
fn leave_one_out_matches_leaving_each_row_out() {
    let (posterior, x, y) = two_targets(300);
    let closed_form = posterior.leave_one_out().unwrap();
    for out in [0, 17, 299] {
        let without =
            |matrix: &Mat<f64>| Mat::from_fn(299, 2, |i, j| matrix[(i + usize::from(i >= out), j)]);
        let refit = posterior
            .model()
            .condition(without(&x), without(&y))
            .unwrap()
            .predict(x.subrows(out, 1))
            .unwrap();
        assert_close(&[closed_form.mean[out], closed_form.mean[300 + out]], &refit.mean, 1e-9);
        assert_close(
            &[closed_form.variance[out], closed_form.variance[300 + out]],
            &refit.variance,
            1e-9,
        );
    }
}

#[test]
fn input_gradients_match_finite_differences() {
    let (posterior, ..) = two_targets(70);
    let queries = normal(300, 2, 1);
    let gradients = posterior.input_gradients(&queries).unwrap();
    for k in 0..2 {
        let [above, below] = [1e-5, -1e-5].map(|h| {
            posterior
                .predict(Mat::from_fn(300, 2, |i, c| {
                    queries[(i, c)] + if c == k { h } else { 0.0 }
                }))
                .unwrap()
        });
        let slope = |above: &[f64], below: &[f64]| {
            above.iter().zip(below).map(|(a, b)| (a - b) / 2e-5).collect::<Vec<_>>()
        };
        assert_close(gradients.mean.col_as_slice(k), &slope(&above.mean, &below.mean), 1e-6);
        assert_close(
            gradients.variance.col_as_slice(k),
            &slope(&above.variance, &below.variance),
            1e-5,
        );
    }
}

#[test]
fn a_term_is_the_posterior_with_the_other_terms_as_noise() {
    let (x, y) = regression(40, 2, 0);
    let queries = normal(7, 2, 1);
    let smooth = Rbf::ard().with_lengthscale(1.0).with_variance(1.0);
    let rough = Matern12::ard().with_lengthscale(0.5).with_variance(0.2);
    let posterior = Gp::new(smooth.clone() + rough.clone())
        .with_mean(Mean::zero())
        .with_noise(0.1)
        .condition(&x, &y)
        .unwrap();
    let terms = posterior.predict_terms(&queries).unwrap();
    let sum: Vec<f64> = terms[0].mean.iter().zip(&terms[1].mean).map(|(a, b)| a + b).collect();
    assert_close(&sum, &posterior.predict_mean(&queries).unwrap(), 1e-12);

    let whole = Cholesky::new(
        (smooth + rough.clone()).gram(x.as_ref()).unwrap() + 0.01 * Mat::<f64>::identity(40, 40),
    )
    .unwrap();
    let cross = rough.cross_covariance(x.as_ref(), queries.as_ref()).unwrap();
    let explained = cross.transpose() * whole.solve(cross.as_ref()).unwrap();
    assert_close(
        &terms[1].mean,
        (cross.transpose() * whole.solve(y.as_matrix()).unwrap()).col_as_slice(0),
        1e-12,
    );
    assert_close(
        &terms[1].latent_variance,
        &(0..7).map(|i| 0.2 - explained[(i, i)]).collect::<Vec<_>>(),
        1e-12,
    );
}

/// Checks the mean and the covariance of draws, relative to the largest variance.
#[track_caller]
pub fn assert_moments(samples: MatRef<'_, f64>, mean: &[f64], covariance: &Mat<f64>) {
    let count = samples.ncols() as f64;
    let size = covariance.norm_max();
    let centred = Mat::from_fn(mean.len(), samples.ncols(), |i, s| samples[(i, s)] - mean[i]);
    assert!(centred.row_iter().all(|row| (row.sum() / count).abs() < 4.5 * (size / count).sqrt()));
    assert!(
        (&centred * centred.transpose() / count - covariance).norm_max()
            < 6.5 * size / count.sqrt()
    );
}

#[test]
fn samples_have_the_stated_mean_and_covariance() {
    let (posterior, ..) = two_targets(30);
    let queries = [[0.0, 0.0], [0.0, 0.0], [0.3, 0.1], [3.0, 3.0]];
    let mean = posterior.predict_mean(queries).unwrap();
    let covariance = posterior.covariance(queries).unwrap();
    let samples = posterior.sample(queries, 20_000, &mut rng(0)).unwrap();
    assert_moments(samples.subrows(0, 4), &mean[..4], &covariance);
    assert_moments(
        samples.subrows(4, 4),
        &mean[4..],
        &(posterior.model().parameter("scale").unwrap().value().powi(2) * &covariance),
    );

    let kernel = Rbf::ard().with_lengthscale(1.0).with_variance(2.0);
    let prior = Gp::new(kernel.clone())
        .with_mean(Mean::constant_at(-3.0))
        .sample(queries, 20_000, &mut rng(1))
        .unwrap();
    assert_moments(prior.as_ref(), &[-3.0; 4], &kernel.gram(queries.as_matrix()).unwrap());
}

#[test]
fn rows_appended_one_by_one_equal_one_batch() {
    let (batch, x, y) = two_targets(210);
    let queries = normal(9, 2, 1);
    let mut grown = batch.model().condition(x.subrows(0, 5), y.subrows(0, 5)).unwrap();
    grown.append(x.subrows(5, 5), y.subrows(5, 5)).unwrap();
    (10..210).for_each(|i| grown.append(x.subrows(i, 1), y.subrows(i, 1)).unwrap());
    assert!(
        grown.append([[0.0, f64::NAN]], [[0.0, 0.0]]).is_err()
            && grown.append([0.0], [[0.0, 0.0]]).is_err()
    );
    let [grown, batch] = [grown, batch].map(|posterior| {
        (posterior.predict(&queries).unwrap(), posterior.report().log_marginal_likelihood)
    });
    assert_close(&grown.0.mean, &batch.0.mean, 1e-10);
    assert_close(&grown.0.variance, &batch.0.variance, 1e-10);
    assert_close(&[grown.1], &[batch.1], 1e-10);
}

#[test]
fn appending_a_duplicate_without_noise_takes_jitter() {
    let mut posterior = Gp::default()
        .with_noise(Noise::per_row([0.0; 2]))
        .condition([0.0, 1.0], [0.0, 1.0])
        .unwrap();
    assert!(posterior.append([1.0], [1.0]).is_err());
    posterior.append_with_noise([1.0], [1.0], &[0.0]).unwrap();
    assert!(posterior.report().jitter > 0.0);
    assert_close(&posterior.predict_mean([1.0]).unwrap(), &[1.0], 1e-8);
}

#[test]
fn intervals_and_scores_match_the_normal_distribution() {
    let model =
        Gp::new(White::new().with_variance(3.0)).with_mean(Mean::constant_at(1.0)).with_noise(1.0);
    let prediction = model.condition([0.0], [0.0]).unwrap().predict([0.0, 5.0]).unwrap();
    for (level, z) in [
        (0.0, 0.0),
        (0.5, 0.674_489_750_196_081_7),
        (0.95, 1.959_963_984_540_054),
        (1.0 - 1e-9, 6.109_410_2),
    ] {
        assert_close(&[prediction.interval(level).unwrap()[0].1], &[1.0 + 2.0 * z], 1e-8);
        assert_close(
            &[prediction.latent_interval(level).unwrap()[1].0],
            &[1.0 - 3f64.sqrt() * z],
            1e-8,
        );
    }
    let y = [1.0, 5.0];
    let scores =
        [prediction.rmse(y), prediction.nlpd(y), prediction.coverage(y, 0.95)].map(Result::unwrap);
    assert_close(
        &scores,
        &[8f64.sqrt(), 0.5 * (8.0 * std::f64::consts::PI).ln() + 1.0, 0.5],
        1e-14,
    );
    assert!(prediction.interval(95.0).is_err() && prediction.rmse([1.0]).is_err());
}
