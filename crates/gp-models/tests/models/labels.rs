//! Inputs that are labels, and inputs that are uncertain.

use gp_models::kernels::check_gradient;
use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

const KERNEL: &str =
    "matern52[0] * (constant(variance=fixed(1)) + categorical[1]) + categorical[1]";

/// A sine, with an offset of standard deviation 1 for each label.
fn with_offsets(rows: usize, labels: usize) -> (Mat<f64>, Vec<f64>, Mat<f64>) {
    let (x, y) = regression(rows, 1, 0);
    let offsets = normal(labels, 1, 7);
    let inputs = Mat::from_fn(rows, 2, |i, k| [x[(i, 0)], (i % labels) as f64][k]);
    (inputs, (0..rows).map(|i| y[i] + offsets[(i % labels, 0)]).collect(), offsets)
}

#[test]
fn the_categorical_kernel_follows_its_formula_and_takes_only_whole_numbers() {
    let x = Mat::from_fn(150, 2, |i, k| [i % 7, i % 4][k] as f64 - 2.0);
    let kernel = Categorical::new().with_variance(1.5);
    let truth = Mat::from_fn(150, 150, |i, j| 1.5 * f64::from(x.row(i) == x.row(j)));
    assert_eq!(kernel.gram(x.as_ref()).unwrap(), truth);
    check_gradient(&(kernel.on([1]) * Rbf::ard()), x.subrows(0, 70)).unwrap();
    let error = Gp::new(Categorical::new()).fit([0.0, 0.5], [1.0, 2.0]).unwrap_err();
    assert!(error.to_string().contains("whole number"), "{error}");
}

#[test]
fn every_solver_finds_the_offsets_and_doubts_a_new_label() {
    let (x, y, offsets) = with_offsets(400, 40);
    let model = Gp::new(KERNEL.parse::<AnyKernel>().unwrap()).fit(&x, &y).unwrap().model().clone();
    for solver in [Solver::Cholesky, Solver::iterative(), Solver::sparse()] {
        let fit = model.clone().with_solver(solver).condition(&x, &y).unwrap();
        let prediction = fit.predict([[0.0, 3.0], [0.0, 40.0]]).unwrap();
        let std = prediction.std();
        assert!((prediction.mean[0] - offsets[(3, 0)]).abs() < 0.1, "{solver:?}");
        assert!(std[0] < 0.15 && (0.7..1.4).contains(&std[1]), "{solver:?}: {std:?}");
    }
}

#[test]
fn drawn_functions_give_new_labels_independent_offsets() {
    let kernel = Categorical::new().with_variance(Param::fixed(4.0));
    let model = Gp::new(kernel).with_mean(Mean::zero()).with_noise(Noise::fixed(0.1));
    let functions =
        model.condition([0.0], [1.0]).unwrap().sample_functions(1000, &mut rng(0)).unwrap();
    let values: Vec<Vec<f64>> = functions.iter().map(|f| f.values([1.0, 2.0]).unwrap()).collect();
    let moment = |i: usize, j: usize| values.iter().map(|f| f[i] * f[j]).sum::<f64>() / 1000.0;
    assert!((moment(0, 0) - 4.0).abs() < 0.6 && moment(0, 1).abs() < 0.5);
}

/// The mean and the variance of an even mixture.
fn pooled(means: [f64; 2], variances: [f64; 2]) -> [f64; 2] {
    [
        (means[0] + means[1]) / 2.0,
        (variances[0] + variances[1]) / 2.0 + (means[0] - means[1]).powi(2) / 4.0,
    ]
}

#[test]
fn merged_points_have_the_moments_of_their_versions() {
    let (x, y) = regression(15, 1, 0);
    let queries = [0.1, -1.0, 1.0];
    let both = Mat::from_fn(15, 2, |i, j| y[i] + j as f64 * x[(i, 0)]);
    let each = Gp::default().fit(&x, &both).unwrap().predict(queries).unwrap();
    let merged = each.merged(&[1, 2]).unwrap();
    let expected = pooled([each.mean[4], each.mean[5]], [each.variance[4], each.variance[5]]);
    assert_close(&[merged.mean[3], merged.variance[3]], &expected, 1e-12);
    assert_eq!(each.merged(&[1; 3]).unwrap(), each);
    assert!(each.merged(&[1, 1]).is_err() && each.merged(&[3, 0]).is_err());

    let classes: Vec<f64> = (0..15).map(|i| f64::from(i % 3)).collect();
    let fit = Gp::default().with_likelihood(Softmax::new(3)).fit(&x, &classes).unwrap();
    let each = fit.predict(queries).unwrap();
    let merged = each.merged(&[1, 2]).unwrap();
    let expected =
        pooled([4, 7].map(|at| each.latent_mean[at]), [4, 7].map(|at| each.latent_variance[at]));
    assert_close(&[merged.latent_mean[4], merged.latent_variance[4]], &expected, 1e-12);
    assert_eq!(merged.probabilities().unwrap().row(0), each.probabilities().unwrap().row(0));
}
