//! The default priors, the average over parameters, and a mean that is uncertain.

use gp_models::faer::linalg::solvers::DenseSolveCore;
use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

fn averaged() -> Posterior<AnyKernel> {
    let (x, y) = regression(14, 2, 0);
    let y = Mat::from_fn(14, 2, |i, j| if j == 0 { y[i] } else { 50.0 - 7.0 * y[i] + x[(i, 1)] });
    let kernel = "matern52 + linear[1]".parse().unwrap();
    let fit = Gp::new(kernel).with_mean(Mean::linear()).fit(&x, &y).unwrap();
    assert!(fit.to_string().contains("average"));
    fit
}

#[test]
fn intervals_from_ten_rows_hold_about_95_percent() {
    let coverage = |training: fn() -> Training<'static>| {
        let one = |seed: u64| {
            let (x, y) = regression(10, 5, seed);
            let (new_x, new_y) = regression(200, 5, 100 + seed);
            let fit = Gp::default().fit_with(&x, &y, training()).unwrap();
            fit.predict(&new_x).unwrap().coverage(&new_y, 0.95).unwrap()
        };
        (0..30).map(one).sum::<f64>() / 30.0
    };
    let default = coverage(Training::default);
    assert!((0.9..0.99).contains(&default), "{default}");
    assert!(coverage(|| Training::default().with_maximum_likelihood()) < 0.8);
}

#[test]
fn a_wide_table_of_noise_is_not_taken_for_signal() {
    let fit = Gp::default().fit(normal(30, 120, 0), normal(30, 1, 1)).unwrap();
    let nlpd = fit.predict(normal(300, 120, 2)).unwrap().nlpd(normal(300, 1, 3)).unwrap();
    assert!(nlpd < 1.6, "{nlpd}");
}

#[test]
fn a_wide_table_is_fitted_whether_few_columns_matter_or_all() {
    let [x, queries] = [0, 1].map(|seed| normal(70, 40, seed));
    let few =
        |x: &Mat<f64>| x.row_iter().map(|row| row[7].sin() + 0.5 * row[21]).collect::<Vec<_>>();
    let all = |x: &Mat<f64>| x.row_iter().map(|row| row.sum() / 40f64.sqrt()).collect::<Vec<_>>();
    for (truth, most) in [(&few as &dyn Fn(&Mat<f64>) -> Vec<f64>, 0.15), (&all, 0.2)] {
        let y: Vec<f64> = truth(&x)
            .iter()
            .zip(normal(70, 1, 2).col_as_slice(0))
            .map(|(f, e)| f + 0.1 * e)
            .collect();
        let rmse = Gp::default()
            .fit(&x, y)
            .unwrap()
            .predict(&queries)
            .unwrap()
            .rmse(truth(&queries))
            .unwrap();
        assert!(rmse < most, "{rmse}");
    }
}

#[test]
fn a_plateau_of_tied_targets_leaves_room_for_doubt() {
    let x = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7];
    let fit = Gp::default().fit(x, [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]).unwrap();
    assert!(fit.predict([-0.3]).unwrap().std()[0] > 0.1);
}

#[test]
fn every_method_agrees_with_the_average() {
    let fit = averaged();
    let queries = 1.5 * normal(4, 2, 5);
    let prediction = fit.predict(&queries).unwrap();
    assert_close(&fit.predict_mean(&queries).unwrap(), &prediction.mean, 1e-10);
    let covariance = fit.covariance(&queries).unwrap();
    let diagonal: Vec<f64> = (0..4).map(|i| covariance[(i, i)]).collect();
    assert_close(&diagonal, &prediction.latent_variance[..4], 1e-9);

    let gradients = fit.input_gradients(&queries).unwrap();
    for k in 0..2 {
        let moved =
            |step: f64| Mat::from_fn(4, 2, |i, j| queries[(i, j)] + step * f64::from(j == k));
        let [up, down] = [1e-5, -1e-5].map(|step| fit.predict(moved(step)).unwrap());
        let slopes = |up: &[f64], down: &[f64]| {
            up.iter().zip(down).map(|(a, b)| (a - b) / 2e-5).collect::<Vec<_>>()
        };
        assert_close(gradients.mean.col_as_slice(k), &slopes(&up.mean, &down.mean), 1e-5);
        assert_close(
            gradients.variance.col_as_slice(k),
            &slopes(&up.variance, &down.variance),
            1e-5,
        );
    }

    let draws = fit.sample(&queries, 40_000, &mut rng(0)).unwrap();
    for (i, (low, high)) in prediction.latent_interval(0.9).unwrap().into_iter().enumerate() {
        let share = |side: &dyn Fn(f64) -> bool| {
            draws.row(i).iter().filter(|f| side(**f)).count() as f64 / 4e4
        };
        assert!(
            (share(&|f| f < low) - 0.05).abs() < 0.005
                && (share(&|f| f > high) - 0.05).abs() < 0.005
        );
    }
}

#[test]
fn the_density_of_an_average_integrates_to_its_intervals_and_moments() {
    let (x, y) = regression(8, 1, 0);
    let prediction = Gp::default().fit(&x, &y).unwrap().predict([0.3]).unwrap();
    let integral = |low: f64, high: f64, of: &dyn Fn(f64) -> f64| {
        let step = (high - low) / 20_000.0;
        let points = (0..20_000).map(|k| low + step * (f64::from(k) + 0.5));
        points.map(|y| step * of(y) * (-prediction.nlpd([y]).unwrap()).exp()).sum::<f64>()
    };
    let (low, high) = prediction.interval(0.95).unwrap()[0];
    assert_close(&[integral(low, high, &|_| 1.0)], &[0.95], 1e-6);
    let mean = prediction.mean[0];
    assert_close(&[integral(-30.0, 30.0, &|y| (y - mean).powi(2))], &prediction.variance, 1e-5);
    let inside = [high - 1e-6, high + 1e-6].map(|y| prediction.coverage([y], 0.95).unwrap());
    assert_eq!(inside, [1.0, 0.0]);
}

#[test]
fn the_terms_of_an_average_add_up() {
    let (x, y) = regression(15, 2, 0);
    let fit = Gp::new(Matern52::ard() + Linear::ard()).fit(&x, &y).unwrap();
    let level = fit.model().parameter("mean.level").unwrap().value();
    let terms = fit.predict_terms(&x).unwrap();
    let sums: Vec<f64> = (0..15).map(|i| level + terms[0].mean[i] + terms[1].mean[i]).collect();
    assert_close(&sums, &fit.predict_mean(&x).unwrap(), 1e-10);
}

#[test]
fn an_average_saves_whole_and_takes_rows_in_any_grouping() {
    let mut fit = averaged();
    let queries = normal(4, 2, 5);
    let text = serde_json::to_string(&fit).unwrap();
    let mut loaded: Posterior<AnyKernel> = serde_json::from_str(&text).unwrap();
    let packed: Posterior<AnyKernel> =
        postcard::from_bytes(&postcard::to_vec(&fit).unwrap()).unwrap();
    for other in [&loaded, &packed] {
        assert_eq!(other.predict(&queries).unwrap(), fit.predict(&queries).unwrap());
        assert_eq!(other.to_string(), fit.to_string());
    }
    let altered = text.replacen("\"weight\":0.0", "\"weight\":0.1", 1);
    assert!(serde_json::from_str::<Posterior<AnyKernel>>(&altered).is_err());

    let x = normal(3, 2, 8);
    let y = MatRef::from_column_major_slice(&fit.predict_mean(&x).unwrap(), 3, 2).to_owned();
    fit.append(&x, &y).unwrap();
    (0..3).for_each(|i| loaded.append(x.subrows(i, 1), y.subrows(i, 1)).unwrap());
    assert_close(
        &loaded.predict(&queries).unwrap().variance,
        &fit.predict(&queries).unwrap().variance,
        1e-7,
    );
}

#[test]
fn a_classifier_on_few_rows_is_averaged_and_saves() {
    let (x, y) = regression(16, 2, 0);
    let labels: Vec<f64> = y.iter().map(|y| f64::from(*y > 0.0)).collect();
    let fit = Gp::default().with_likelihood(Bernoulli).fit(&x, &labels).unwrap();
    let loaded: Posterior<Matern52, Bernoulli> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    let prediction = loaded.predict([[0.4, 0.1]]).unwrap();
    assert!(loaded.to_string().contains("average"));
    assert_eq!(prediction.mean, fit.predict([[0.4, 0.1]]).unwrap().mean);
    assert_close(&[prediction.probabilities().unwrap()[(0, 1)]], &prediction.mean, 1e-12);
    assert_close(&[(-prediction.nlpd([1.0]).unwrap()).exp()], &prediction.mean, 1e-12);
}

/// Five parameters are averaged wholly up to 75 rows, and not at all from 200.
#[test]
fn the_average_fades_out_with_no_jump() {
    let (x, y) = regression(200, 2, 0);
    let queries = 2.0 * normal(30, 2, 1);
    let gap = |rows: usize| {
        let x = x.subrows(0, rows);
        let fit = Gp::default().fit(x, &y[..rows]).unwrap();
        let alone = fit.model().condition(x, &y[..rows]).unwrap();
        let [averaged, alone] = [fit, alone].map(|fit| fit.predict(&queries).unwrap().std());
        averaged.iter().zip(alone).map(|(a, b)| (a / b).ln().abs()).fold(0.0, f64::max)
    };
    assert!(gap(20) > 0.1 && gap(199) < 0.01 && gap(200) < 1e-9);
}

#[test]
fn the_noise_is_inside_its_interval_at_every_size() {
    for rows in [30, 500, 1200] {
        let (x, y) = regression(rows, 1, 1);
        let fit = Gp::default().fit(&x, &y).unwrap();
        let (low, high) = fit.parameter_interval("noise.std").unwrap().unwrap();
        // The logarithm of a standard deviation has the standard error 1 / √(2n).
        let width = (high / low).ln() / (2.0 * 1.96) * (2.0 * rows as f64).sqrt();
        assert!(low < 0.1 && 0.1 < high && (0.8..1.6).contains(&width), "{fit}");
        assert_eq!(fit.to_string().matches("95%").count(), 4, "{fit}");
    }
}

#[test]
fn given_values_are_fitted_by_maximum_likelihood() {
    let (x, y) = regression(20, 1, 0);
    let kernel = Matern52::ard().with_lengthscale(1.0).with_variance(1.0);
    let model = Gp::new(kernel).with_noise(0.2).with_mean(Mean::constant_at(0.0));
    let plain = model.fit_with(&x, &y, Training::default().with_maximum_likelihood()).unwrap();
    assert_eq!(model.fit(&x, &y).unwrap().predict([0.5]).unwrap(), plain.predict([0.5]).unwrap());
}

/// A mean with a normal prior is a linear and a constant term of the kernel.
#[test]
fn an_uncertain_mean_matches_a_dense_solve_on_every_solver() {
    let n = 40;
    let x =
        Mat::from_fn(n + 2, 1, |i, _| if i < n { i as f64 } else { 30.0 * (i - n) as f64 + 20.5 });
    let y: Vec<f64> = (0..n).map(|i| 5.0 + 0.5 * i as f64 + normal(n, 1, 0)[(i, 0)]).collect();
    let (rows, queries) = x.split_at_row(n);
    let (level, unit) =
        gp_models::kernels::mean_and_spread(gp_models::faer::ColRef::from_slice(&y));
    let (centre, std) = gp_models::kernels::mean_and_spread(rows.col(0));
    let of_mean = |i: usize, j: usize| {
        unit * unit * (9.0 + 4.0 * (x[(i, 0)] - centre) * (x[(j, 0)] - centre) / (std * std))
    };
    let smooth = "matern52(lengthscale=fixed(6), variance=fixed(2))";
    for (text, solver, tolerance) in [
        (smooth, Solver::Cholesky, 1e-8),
        (smooth, Solver::sparse(), 1e-4),
        (smooth, Solver::iterative(), 1e-2),
        (smooth, Solver::lanczos(), 1e-2),
        ("linear(variance=fixed(0.1))", Solver::FiniteRank, 1e-8),
    ] {
        let kernel: AnyKernel = text.parse().unwrap();
        let prior = kernel.gram(x.as_ref()).unwrap() + Mat::from_fn(n + 2, n + 2, of_mean);
        let inverse = (prior.get(..n, ..n) + Mat::<f64>::identity(n, n)).partial_piv_lu().inverse();
        let alpha = &inverse * Mat::from_fn(n, 1, |i, _| y[i] - level);
        let cross = prior.get(n.., ..n);
        let covariance = prior.get(n.., n..) - cross * &inverse * cross.transpose();

        let model = Gp::new(kernel).with_mean(Mean::linear()).with_noise(Noise::fixed(1.0));
        let fit = model.with_solver(solver).fit(rows, &y).unwrap();
        let prediction = fit.predict(queries).unwrap();
        assert_close(
            &prediction.mean,
            (cross * &alpha).map(|f| f + level).col_as_slice(0),
            tolerance,
        );
        assert_close(
            &prediction.latent_variance,
            &[covariance[(0, 0)], covariance[(1, 1)]],
            tolerance,
        );
        assert_close(
            fit.covariance(queries).unwrap().col_as_slice(1),
            covariance.col_as_slice(1),
            tolerance,
        );
        let plain = fit
            .model()
            .clone()
            .with_solver(Solver::Cholesky)
            .log_marginal_likelihood(rows, &y)
            .unwrap();
        let slack = 1e-3 + 4.0 * fit.report().standard_error;
        assert!((fit.report().log_marginal_likelihood - plain.value).abs() < slack, "{fit}");
        if let Ok(left_out) = fit.leave_one_out() {
            let means: Vec<f64> = (0..n).map(|i| y[i] - alpha[(i, 0)] / inverse[(i, i)]).collect();
            let variances: Vec<f64> = (0..n).map(|i| inverse[(i, i)].recip()).collect();
            assert_close(&left_out.mean, &means, tolerance);
            assert_close(&left_out.variance, &variances, tolerance);
        }
    }
}

#[test]
fn a_line_is_unsure_of_its_slope_under_a_likelihood_and_on_batches() {
    let x: Vec<f64> = (0..300).map(|i| f64::from(i) / 30.0).collect();
    let y: Vec<f64> =
        x.iter().zip(normal(300, 1, 0).col_as_slice(0)).map(|(x, e)| 2.0 * x + e).collect();
    let kernel: AnyKernel = "rbf(lengthscale=fixed(1), variance=fixed(0.1))".parse().unwrap();
    let model = Gp::new(kernel).with_mean(Mean::linear());
    let exact = model.fit(&x, &y).unwrap().predict([100.0]).unwrap().latent_variance;
    let by_sites = model.clone().with_likelihood(gp_models::likelihood::Gaussian::default());
    for model in [by_sites, model.on_batches()] {
        assert_close(
            &model.fit(&x, &y).unwrap().predict([100.0]).unwrap().latent_variance,
            &exact,
            0.2,
        );
    }
    assert!(exact[0] > 10.0);
}

#[test]
fn a_forecast_from_a_few_counts_stays_near_them() {
    let model = Gp::default().with_likelihood(Poisson);
    for counts in [[0.0, 1.0, 3.0, 0.0, 0.0], [1.0, 0.0, 2.0, 1.0, 1.0], [3.0, 2.0, 7.0, 1.0, 9.0]]
    {
        let rate =
            model.fit([0.0, 1.0, 2.0, 3.0, 4.0], counts).unwrap().predict_mean([9.0]).unwrap()[0];
        assert!(rate < counts.iter().sum(), "{rate}");
    }
}

#[test]
fn a_refit_keeps_to_maximum_likelihood_and_forgets_an_old_level() {
    let (x, y) = regression(8, 1, 0);
    let plain =
        Gp::default().fit_with(&x, &y, Training::default().with_maximum_likelihood()).unwrap();
    assert!(!plain.refit(&x, &y).unwrap().to_string().contains("average"));
    let raised: Vec<f64> = y.iter().map(|y| y + 1e3).collect();
    let model = Gp::default().fit(&x, &y).unwrap().model().clone();
    let [low, high] =
        [&y, &raised].map(|y| model.condition(&x, y).unwrap().predict([50.0]).unwrap().mean[0]);
    assert_close(&[high - low], &[1e3], 1e-9);
}
