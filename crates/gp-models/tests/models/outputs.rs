//! Correlated outputs, against a dense covariance that is built by hand.

use gp_models::linalg::{Cholesky, Iterative, Neighbours};
use gp_models::prelude::*;
use gp_models::{AsMatrix, SolverKind};

use crate::gradients::assert_gradient;
use crate::{assert_close, normal, rng};

const OUTPUTS: usize = 3;
const NOISE: [f64; OUTPUTS] = [0.2, 30.0, 0.001];

/// Three outputs in different units. With `gaps`, each lacks its own rows.
fn table(rows: usize, gaps: bool) -> (Vec<f64>, Mat<f64>) {
    let x: Vec<f64> = normal(rows, 1, 0).col(0).iter().map(|x| 2.0 * x).collect();
    let noise = normal(rows, OUTPUTS, 1);
    let value = |i: usize, j: usize| {
        let signal = [x[i].sin(), 500.0 - 80.0 * x[i].sin(), 0.01 * (x[i].cos() + 0.3 * x[i])];
        if gaps && (i + j).is_multiple_of(3 + j) {
            f64::NAN
        } else {
            signal[j] + NOISE[j] * noise[(i, j)]
        }
    };
    let y = Mat::from_fn(rows, OUTPUTS, value);
    (x, y)
}

/// A model whose parameters are all away from their starts.
fn model(kernel: &str, x: &[f64], y: &Mat<f64>) -> Gp<Correlated<AnyKernel>> {
    let model = Gp::new(kernel.parse::<AnyKernel>().unwrap()).with_mean(Mean::linear());
    let mut model = model.with_correlated_outputs().condition(x, y).unwrap().model().clone();
    let mut nudges = rng(5);
    let free: Vec<f64> =
        model.free_values().iter().map(|own| own + nudges.random_range(-0.7..0.7)).collect();
    model.set_free_values(&free);
    model
}

/// The log-density, and then the means and the covariance at every output of `queries`, for a sum of Matérn-1/2 terms.
fn by_hand(
    fit: &Posterior<Correlated<AnyKernel>>,
    x: &[f64],
    y: &Mat<f64>,
    queries: &[f64],
) -> (f64, Vec<f64>, Mat<f64>) {
    let value = |name: String| fit.model().parameter(&name).unwrap().value();
    let scale = |o: usize| if o == 0 { 1.0 } else { value(format!("scale[{}]", o - 1)) };
    let row = |suffix: &str, o: usize| {
        let loading =
            |k: usize| value(format!("outputs{suffix}.loading[{}]", o * (o - 1) / 2 + k)).sinh();
        let row =
            faer::Row::from_fn(OUTPUTS, |k| if k < o { loading(k) } else { f64::from(k == o) });
        scale(o) * value(format!("outputs{suffix}.variance[{o}]")).sqrt() / row.norm_l2() * &row
    };
    let terms = &["", "_2"][..fit.output_covariances().unwrap().len()];
    let kernel = |(a, o): (f64, usize), (b, p): (f64, usize)| {
        let term = |suffix: &&str| {
            let decay = (-(a - b).abs() / value(format!("matern12{suffix}.lengthscale"))).exp();
            value(format!("matern12{suffix}.variance"))
                * decay
                * (row(suffix, o) * row(suffix, p).transpose())
        };
        terms.iter().map(term).sum::<f64>()
    };
    let every = |points: usize| (0..OUTPUTS).flat_map(move |o| (0..points).map(move |i| (i, o)));
    let cells: Vec<(usize, usize)> = every(x.len()).filter(|&cell| !y[cell].is_nan()).collect();
    let seen: Vec<(f64, usize)> = cells.iter().map(|&(i, o)| (x[i], o)).collect();
    let new: Vec<(f64, usize)> = every(queries.len()).map(|(i, o)| (queries[i], o)).collect();
    let centre = seen.iter().map(|cell| cell.0).sum::<f64>() / seen.len() as f64;
    let mean = |(x, o): (f64, usize)| {
        value(format!("mean.level[{o}]")) + value(format!("mean.slope[{o}]")) * (x - centre)
    };
    let between = |a: &[(f64, usize)], b: &[(f64, usize)]| {
        Mat::from_fn(a.len(), b.len(), |i, j| kernel(a[i], b[j]))
    };

    let mut gram = between(&seen, &seen);
    (0..seen.len())
        .for_each(|i| gram[(i, i)] += value(format!("noise.std[{}]", seen[i].1)).powi(2));
    let factor = Cholesky::new(gram).unwrap();
    let residuals = Mat::from_fn(seen.len(), 1, |i, _| y[cells[i]] - mean(seen[i]));
    let cross = between(&seen, &new);
    let solved = factor.solve(cross.as_ref()).unwrap();
    let shifts = solved.transpose() * &residuals;
    (
        factor.log_density(residuals.as_ref()).unwrap(),
        (0..new.len()).map(|i| mean(new[i]) + shifts[(i, 0)]).collect(),
        between(&new, &new) - solved.transpose() * cross,
    )
}

/// Each entry over the size that its output has.
#[track_caller]
fn assert_ratios(ours: &[f64], truth: &[f64], tolerance: f64) {
    let ratios: Vec<f64> = ours.iter().zip(truth).map(|(ours, truth)| ours / truth).collect();
    assert_close(&ratios, &vec![1.0; truth.len()], tolerance);
}

#[test]
fn every_solver_agrees_with_a_covariance_built_by_hand() {
    let queries = [-1.3, 0.4, 7.0];
    let all = Neighbours { rank: Some(5), neighbours: Some(100), ..Neighbours::default() };
    let tight = Iterative { tolerance: 1e-9, ..Iterative::default() };
    for (solver, kernel, gaps, tolerance) in [
        (Solver::Cholesky, "matern12 + matern12", true, 1e-9),
        (Solver::StateSpace, "matern12 + matern12", true, 1e-8),
        (Solver::Kronecker, "matern12", false, 1e-8),
        (Solver::Neighbours(all), "matern12 + matern12", true, 1e-8),
        (Solver::Iterative(tight), "matern12 + matern12", true, 1e-4),
        (Solver::sparse(), "matern12 + matern12", true, 1e-4),
    ] {
        println!("{solver:?}");
        let (x, y) = table(30, gaps);
        let fit = model(kernel, &x, &y).with_solver(solver).condition(&x, &y).unwrap();
        let (density, means, covariance) = by_hand(&fit, &x, &y, &queries);
        let report = fit.report();
        assert!(
            (report.log_marginal_likelihood - density).abs()
                <= 1e2 * tolerance + 4.0 * report.standard_error
        );
        let prediction = fit.predict(queries).unwrap();
        assert_ratios(&prediction.mean, &means, tolerance);
        assert_ratios(&fit.predict_mean(queries).unwrap(), &means, tolerance);
        let variances: Vec<f64> = covariance.diagonal().column_vector().iter().copied().collect();
        assert_ratios(&prediction.latent_variance, &variances, 10.0 * tolerance);
        let joint = fit.covariance(queries).unwrap();
        for (i, j) in [(0, 3), (1, 7), (5, 8)] {
            let size = (variances[i] * variances[j]).sqrt();
            assert!((joint[(i, j)] - covariance[(i, j)]).abs() < 10.0 * tolerance * size);
        }
        let noise = |entry: usize| {
            fit.model().parameter(&format!("noise.std[{}]", entry / 3)).unwrap().value()
        };
        assert_ratios(
            &fit.noise_stds(queries).unwrap(),
            &(0..9).map(noise).collect::<Vec<_>>(),
            1e-12,
        );
        let noisy: Vec<f64> = (0..9).map(|entry| variances[entry] + noise(entry).powi(2)).collect();
        assert_ratios(&prediction.variance, &noisy, 10.0 * tolerance);
    }
}

#[test]
fn gradients_agree_with_finite_differences() {
    for (solver, kernel, gaps) in [
        (Solver::Cholesky, "matern32 + periodic * rbf", true),
        (Solver::StateSpace, "matern32 + linear + random_walk", true),
        (Solver::Kronecker, "matern52 * linear", false),
    ] {
        let (x, y) = table(20, gaps);
        let kernel: AnyKernel = kernel.parse().unwrap();
        for correlated in [Correlated::new(kernel.clone()), Correlated::new(kernel).with_rank(1)] {
            let model = Gp::new(correlated).with_mean(Mean::linear()).with_solver(solver);
            assert_gradient(&model, &x, &y);
            assert_gradient(&model.with_transform(TargetTransform::power()), &x, &y);
        }
    }
}

#[test]
fn a_default_fit_answers_alike_by_each_method_and_after_saving() {
    let (x, y) = table(150, true);
    let queries = [-1.3, 0.4];
    let model = Gp::default().with_mean(Mean::linear()).with_correlated_outputs();
    let fit = model.fit(&x, &y).unwrap();
    let prediction = fit.predict(queries).unwrap();
    let [above, below] = [1e-5, -1e-5].map(|h| fit.predict(queries.map(|x| x + h)).unwrap());
    let slopes = |above: &[f64], below: &[f64]| {
        above.iter().zip(below).map(|(a, b)| (a - b) / 2e-5).collect::<Vec<_>>()
    };
    let gradients = fit.input_gradients(queries).unwrap();
    assert_ratios(gradients.mean.col_as_slice(0), &slopes(&above.mean, &below.mean), 1e-4);
    assert_ratios(
        gradients.variance.col_as_slice(0),
        &slopes(&above.variance, &below.variance),
        1e-2,
    );

    let draws = fit.sample(queries, 2000, &mut rng(0)).unwrap();
    let functions = fit.sample_functions(200, &mut rng(1)).unwrap();
    let values: Vec<Vec<f64>> = functions.iter().map(|own| own.values(queries).unwrap()).collect();
    for (entry, (mean, variance)) in
        prediction.mean.iter().zip(&prediction.latent_variance).enumerate()
    {
        let square = |value: f64| (value - mean).powi(2) / variance;
        assert!(
            (draws.row(entry).iter().map(|&own| square(own)).sum::<f64>() / 2000.0 - 1.0).abs()
                < 0.15
        );
        assert!(
            (values.iter().map(|own| square(own[entry])).sum::<f64>() / 200.0 - 1.0).abs() < 0.45
        );
    }
    let [above, below] =
        [1e-6, -1e-6].map(|h| functions[0].values(queries.map(|x| x + h)).unwrap());
    let numeric: Vec<f64> = slopes(&above, &below).iter().map(|slope| 10.0 * slope).collect();
    assert_ratios(functions[0].gradients(queries).unwrap().col_as_slice(0), &numeric, 1e-3);

    let loaded: Posterior<Correlated<Matern52>> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    assert_ratios(&loaded.predict(queries).unwrap().variance, &prediction.variance, 1e-9);
    assert_eq!(loaded.to_string(), fit.to_string());
    assert!(fit.to_string().contains("output[2]"));
    let left_out = fit.leave_one_out().unwrap().coverage(fit.data().1, 0.95).unwrap();
    assert!((0.9..0.99).contains(&left_out), "{left_out}");
    let scores = fit.predict(&x).unwrap().scores(&y).unwrap();
    assert_eq!(scores.rows, fit.data().1.nrows());

    let sparse = model.with_solver(Solver::sparse()).fit(&x, &y).unwrap();
    let small = postcard::to_vec(&sparse.without_rows().unwrap()).unwrap();
    let small: Posterior<Correlated<Matern52>> = postcard::from_bytes(&small).unwrap();
    assert_ratios(
        &small.predict(queries).unwrap().variance,
        &sparse.predict(queries).unwrap().variance,
        1e-6,
    );
}

#[test]
fn appended_rows_may_leave_a_full_table() {
    let (x, y) = table(30, false);
    let model = model("rbf", &x, &y);
    let mut fit = model.condition(&x[..28], y.subrows(0, 28)).unwrap();
    let model = fit.model().clone();
    fit.append(&x[28..29], y.subrows(28, 1)).unwrap();
    assert_eq!(fit.report().solver, SolverKind::Kronecker);
    let mut y = y;
    y[(29, 1)] = f64::NAN;
    fit.append(&x[29..], y.subrows(29, 1)).unwrap();
    let whole = model.condition(&x, &y).unwrap();
    assert_eq!(fit.report().solver, SolverKind::Cholesky);
    assert_close(
        &[fit.report().log_marginal_likelihood],
        &[whole.report().log_marginal_likelihood],
        1e-9,
    );
    assert_ratios(&fit.predict([0.3]).unwrap().mean, &whole.predict([0.3]).unwrap().mean, 1e-8);
}

#[test]
fn a_smooth_output_beside_a_rough_one_is_no_worse_than_alone() {
    let truth = |x: f64| [(0.5 * x).sin(), (9.0 * x).sin() * (2.3 * x).cos()];
    let x: Vec<f64> = (0..300).map(|i| f64::from(i) / 30.0).collect();
    let noise = normal(300, 2, 7);
    let y = Mat::from_fn(300, 2, |i, j| truth(x[i])[j] + 0.1 * noise[(i, j)]);
    let together =
        Gp::default().with_correlated_outputs().fit(&x, &y).unwrap().predict(&x).unwrap();
    for j in 0..2 {
        let exact: Vec<f64> = x.iter().map(|&x| truth(x)[j]).collect();
        let alone =
            Gp::default().fit(&x, y.col(j)).unwrap().predict(&x).unwrap().rmse(&exact).unwrap();
        // Each of the two correlations is one more number to learn, which costs about σ² / n.
        let error = together.target(j).unwrap().rmse(&exact).unwrap();
        assert!(error.powi(2) < alone.powi(2) + 4.0 * 0.01 / 300.0, "{error} against {alone}");
    }
}

#[test]
fn many_outputs_fill_each_others_gaps() {
    let x: Vec<f64> = (0..40).map(|i| f64::from(i) / 4.0).collect();
    let mixing = normal(10, 2, 0);
    let truth = Mat::from_fn(40, 10, |i, j| {
        mixing[(j, 0)] * (2.0 * x[i]).sin() + mixing[(j, 1)] * (1.3 * x[i]).cos()
    });
    let mut y = &truth + 0.05 * normal(40, 10, 1);
    (0..10).for_each(|j| (0..12).for_each(|i| y[((4 * j + i) % 40, j)] = f64::NAN));
    let fit = Gp::default().with_correlated_outputs().fit(&x, &y).unwrap();
    assert!(fit.predict(&x).unwrap().rmse(&truth).unwrap() < 0.06);
}

#[test]
fn what_cannot_be_correlated_is_refused() {
    let (x, mut y) = table(20, true);
    let model = Gp::default().with_correlated_outputs();
    assert!(matches!(model.clone().with_likelihood(Poisson).fit(&x, &y), Err(GpError::Setting(_))));
    assert!(matches!(
        model.clone().with_solver(Solver::Kronecker).fit(&x, &y),
        Err(GpError::Setting(_))
    ));
    assert!(model.condition(&x, &y).unwrap().predict([[1.0, 0.0]]).is_err());
    assert!(model.fit(&x, normal(20, 300, 0)).is_err());
    y.col_mut(2).fill(f64::NAN);
    assert_eq!(model.fit(&x, &y).unwrap_err(), GpError::MissingTarget { column: 2 });
    y[(3, 0)] = f64::INFINITY;
    assert!(model.fit(x.as_matrix(), &y).unwrap_err().to_string().contains("row 3"));
}

#[test]
fn a_fit_takes_the_solver_that_it_is_given() {
    let (x, y) = table(25, false);
    for (solver, kind) in
        [(Solver::StateSpace, SolverKind::StateSpace), (Solver::Kronecker, SolverKind::Kronecker)]
    {
        let fit = Gp::default().with_solver(solver).with_correlated_outputs().fit(&x, &y).unwrap();
        assert_eq!(fit.report().solver, kind);
    }
}

#[test]
fn outputs_whose_ranges_only_touch_stay_honest() {
    let x: Vec<f64> = (0..160).map(|i| f64::from(i) / 8.0).collect();
    let coverage = |seed: u64| {
        let kernel = Matern52::ard().with_lengthscale(2.0).with_variance(1.0);
        let truth = Gp::new(kernel).sample(&x, 2, &mut rng(seed)).unwrap()
            + 0.1 * normal(160, 2, seed + 10);
        let part =
            |is_seen: bool| {
                Mat::from_fn(160, 2, |i, j| {
                    if (i / 80 == j) == is_seen { truth[(i, j)] } else { f64::NAN }
                })
            };
        let fit = Gp::default().with_correlated_outputs().fit(&x, part(true)).unwrap();
        fit.predict(&x).unwrap().coverage(part(false), 0.95).unwrap()
    };
    let coverage = (0..4).map(coverage).sum::<f64>() / 4.0;
    assert!(coverage > 0.85, "{coverage}");
}
