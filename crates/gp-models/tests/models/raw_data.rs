//! Data as it comes: odd units, degenerate columns, duplicates and no noise.

use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

fn steps(count: u32, step: f64) -> Vec<f64> {
    (0..count).map(|i| f64::from(i) * step).collect()
}

#[test]
fn time_stamps_fit_as_small_numbers_do() {
    let y: Vec<f64> = (0..=100)
        .map(|i| (f64::from(i) / 3.0).sin() + 0.1 * normal(101, 1, 0)[(i as usize, 0)])
        .collect();
    for kernel in ["matern52", "periodic + linear"] {
        let [small, stamps] = [0.0, 1.7e9].map(|start| {
            let x: Vec<f64> = steps(101, 1.0).iter().map(|i| start + i).collect();
            Gp::new(kernel.parse::<AnyKernel>().unwrap())
                .fit(x, &y)
                .unwrap()
                .predict([start + 10.5, start + 103.0])
                .unwrap()
        });
        assert_close(&stamps.mean, &small.mean, 1e-6);
        assert_close(&stamps.variance, &small.variance, 1e-6);
    }
}

#[test]
fn other_units_give_the_same_predictions_in_those_units() {
    let (x, y) = regression(80, 3, 0);
    let queries = normal(9, 3, 1);
    let convert = |x: &Mat<f64>| {
        Mat::from_fn(x.nrows(), 3, |i, k| [1e-9, 3e7, 1.0][k] * x[(i, k)] + [0.0, -5e8, 1e4][k])
    };
    let plain = Gp::default().fit(&x, &y).unwrap().predict(&queries).unwrap();
    for (scale, shift) in [(1e-12, 0.0), (1e6, 7e9)] {
        let y: Vec<f64> = y.iter().map(|y| scale * y + shift).collect();
        let other = Gp::default().fit(convert(&x), y).unwrap().predict(convert(&queries)).unwrap();
        assert_close(
            &other.mean.iter().map(|mean| (mean - shift) / scale).collect::<Vec<_>>(),
            &plain.mean,
            1e-5,
        );
        assert_close(
            &other.std().iter().map(|std| std / scale).collect::<Vec<_>>(),
            &plain.std(),
            1e-5,
        );
    }
}

#[test]
fn a_constant_target_is_predicted_as_that_constant_with_doubt_away_from_the_rows() {
    let x = normal(20, 2, 0);
    for level in [0.0, -3e8f64] {
        let fit = Gp::default().fit(&x, [level; 20]).unwrap();
        let prediction = fit.predict([[x[(0, 0)], x[(0, 1)]], [50.0, 0.0]]).unwrap();
        assert_close(&prediction.mean, &[level; 2], 1e-9);
        let size = level.abs().max(1.0);
        assert!(prediction.std()[0] < 1e-3 * size && prediction.std()[1] > 0.1 * size);
    }
}

#[test]
fn a_constant_column_changes_nothing_and_can_matter_in_a_later_fit() {
    let (x, y) = regression(60, 2, 0);
    let padded = |x: MatRef<'_, f64>, value: f64| {
        Mat::from_fn(x.nrows(), 2, |i, k| if k == 0 { x[(i, 0)] } else { value })
    };
    let with = Gp::default().fit(padded(x.as_ref(), 7.0), &y).unwrap();
    let without = Gp::default().fit(x.col(0), &y).unwrap();
    let queries = normal(5, 1, 1);
    assert_close(
        &with.predict_mean(padded(queries.as_ref(), 9.0)).unwrap(),
        &without.predict_mean(&queries).unwrap(),
        1e-2,
    );
    assert!(with.model().fit(&x, &y).unwrap().model().noise().std() < 0.15);
}

#[test]
fn one_row_and_more_columns_than_rows_stay_unsure_away_from_the_data() {
    let one = Gp::default().fit([2.0], [5.0]).unwrap().predict([2.0, 1e3]).unwrap();
    assert!(one.mean == [5.0; 2] && one.variance[1] > 2.0 * one.variance[0]);
    let (x, y) = regression(5, 30, 0);
    let wide = Gp::default().fit(&x, &y).unwrap().predict(1e3 * normal(4, 30, 1)).unwrap();
    assert!(
        wide.mean.iter().all(|mean| mean.abs() < 10.0) && wide.std().iter().all(|std| *std > 0.1)
    );
}

#[test]
fn duplicate_rows_without_noise_report_their_jitter() {
    let x = [0.0, 1.0, 1.0, 2.0, 3.0];
    let y = [0.0, 0.8, 0.8, 0.9, 0.1];
    let fit = Gp::default().with_noise(Noise::fixed(0.0)).fit(x, y).unwrap();
    assert!(fit.report().jitter > 0.0 && fit.to_string().contains("jitter"));
    assert_close(&fit.predict_mean(x).unwrap(), &y, 1e-5);
}

#[test]
fn noiseless_data_ends_well() {
    let line = steps(50, 0.02);
    let crowding: Vec<f64> =
        steps(8, 0.125).into_iter().chain((1..40).map(|k| 0.3 + 0.5f64.powi(k))).collect();
    let wave: Vec<f64> = crowding.iter().map(|x| (3.0 * x).sin()).collect();
    for noise in [Noise::learned(), Noise::fixed(0.0)] {
        for kernel in [AnyKernel::from(Rbf::ard()), Matern52::ard().into()] {
            let model = Gp::new(kernel).with_noise(noise.clone());
            assert_close(
                &model.fit(&line, &line).unwrap().predict_mean([0.51]).unwrap(),
                &[0.51],
                1e-4,
            );
            assert_close(
                &model.fit(&crowding, &wave).unwrap().predict_mean([0.45]).unwrap(),
                &[1.35f64.sin()],
                1e-3,
            );
        }
    }
}

#[test]
fn an_offset_under_a_zero_mean_is_not_blamed_on_noise() {
    let (x, y) = regression(100, 1, 0);
    let y: Vec<f64> = y.iter().map(|y| y + 1e5).collect();
    let fit =
        Gp::new(Constant::new() + Matern52::ard()).with_mean(Mean::zero()).fit(&x, y).unwrap();
    assert!((0.07..0.14).contains(&fit.model().noise().std()), "{fit}");
}

#[test]
fn fine_detail_is_found_although_a_sample_cannot_resolve_it() {
    let x = steps(900, 1.0);
    let noise = normal(900, 1, 0);
    let y: Vec<f64> = (0..900)
        .map(|i| (0.9 * x[i] + 2.0 * (x[i] / 40.0).sin()).sin() + 0.1 * noise[(i, 0)])
        .collect();
    assert!(Gp::default().fit(x, y).unwrap().model().noise().std() < 0.2);
}

#[test]
fn periods_and_spectra_start_from_the_data() {
    let mut rng = rng(0);
    let x: Vec<f64> = (0..200).map(|_| rng.random_range(0.0..3000.0)).collect();
    let signal = |x: f64| 0.002 * x + (x / 21.0).sin() + 0.7 * (2.0 * x / 21.0).cos();
    let y: Vec<f64> = x.iter().map(|&x| signal(x) + rng.random_range(-0.1..0.1)).collect();
    let ahead: Vec<f64> = steps(20, 10.0).iter().map(|step| 3050.0 + step).collect();
    let truth: Vec<f64> = ahead.iter().map(|&x| signal(x)).collect();

    let periodic = Gp::new(Linear::ard() + Periodic::new()).fit(&x, &y).unwrap();
    assert_close(
        &[periodic.model().parameter("periodic.period").unwrap().value()],
        &[21.0 * std::f64::consts::TAU],
        1e-3,
    );
    assert!(periodic.predict(&ahead).unwrap().rmse(&truth).unwrap() < 0.05);
    assert!(
        Gp::new(SpectralMixture::new(3))
            .fit(&x, &y)
            .unwrap()
            .predict(&ahead)
            .unwrap()
            .rmse(&truth)
            .unwrap()
            < 0.1
    );
}

#[test]
fn given_values_bounds_and_priors_are_kept_to() {
    let (x, y) = regression(60, 1, 0);
    let lengthscale = |param: Param| {
        let adamw = Adam::new(0.05).with_weight_decay(0.1).steps(100);
        let model = Gp::new(Matern52::ard().with_lengthscale(param));
        [model.fit(&x, &y), model.fit_with(&x, &y, adamw)]
            .map(|fit| fit.unwrap().model().parameter("matern52.lengthscale").unwrap().value())
    };
    assert_eq!(lengthscale(Param::fixed(0.37)), [0.37; 2]);
    assert!(
        lengthscale(Param::automatic().bounded(0.01, 0.1))
            .iter()
            .all(|value| (0.05..=0.1).contains(value))
    );
    assert_close(
        &lengthscale(Param::automatic().with_prior(Prior::LogNormal { median: 0.3, sigma: 0.01 })),
        &[0.3; 2],
        0.04,
    );
}

#[test]
fn weight_decay_does_not_drag_the_mean_toward_zero() {
    let (x, y) = regression(40, 1, 0);
    let y: Vec<f64> = y.iter().map(|y| y + 1e6).collect();
    let fit =
        Gp::default().fit_with(&x, y, Adam::new(0.01).with_weight_decay(1e-2).steps(50)).unwrap();
    assert!((fit.model().parameter("mean.level").unwrap().value() - 1e6).abs() < 2.0);
}

#[test]
fn a_given_slope_is_measured_from_the_origin() {
    let x = [100.0, 101.0, 102.0, 103.0];
    let y = x.map(|x| 5.0 + 2.0 * x);
    let mean = Mean::linear_with(Param::automatic(), [Param::fixed(2.0)]);
    let fit = Gp::default().with_mean(mean).condition(x, y).unwrap();
    assert_close(&[fit.model().parameter("mean.level").unwrap().value()], &[5.0], 1e-9);
}
