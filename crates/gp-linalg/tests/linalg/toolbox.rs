use gp_linalg::faer::Mat;
use gp_linalg::{Extreme, LinalgError, MatrixFunction, Probes, TraceEstimator};

use crate::{assert_close, draw, geometric, normal, rng, with_spectrum};

#[test]
fn functions_of_a_matrix_match_the_same_functions_of_its_spectrum() {
    let spectrum = || geometric(150, 400.0).map(|value| value / 50.0);
    let matrix = with_spectrum(spectrum());
    let mut v = normal(150, 3, 0);
    let f = MatrixFunction::default();
    v.col_mut(1).fill(0.0);
    let check = |product: Result<Mat<f64>, LinalgError>, function: fn(f64) -> f64| {
        let truth = with_spectrum(spectrum().map(function)) * &v;
        assert!((product.unwrap() - &truth).norm_l2() < 1e-8 * truth.norm_l2());
    };
    check(f.sqrt(&matrix, v.as_ref()), f64::sqrt);
    check(f.inverse_sqrt(&matrix, v.as_ref()), |value| value.powf(-0.5));
    check(f.ln(&matrix, v.as_ref()), f64::ln);
    check(f.exp(&matrix, v.as_ref()), f64::exp);
    check(f.apply(&matrix, f64::cos, v.as_ref()), f64::cos);
    assert!(matches!(f.sqrt(&-&matrix, v.as_ref()), Err(LinalgError::NotPositiveDefinite { .. })));
    assert!(matches!(
        MatrixFunction { max_steps: 5, ..f }.ln(&matrix, v.as_ref()),
        Err(LinalgError::NotConverged { .. })
    ));

    let small = with_spectrum([0.2, 0.5, 1.0]);
    let samples = f.sample(&small, 20_000, &mut rng(0)).unwrap();
    assert!((&samples * samples.transpose() / 2e4 - small).norm_max() < 0.03);
}

#[test]
fn traces_and_diagonals_lie_within_their_errors_and_xtrace_gains_on_a_decaying_spectrum() {
    let matrix = with_spectrum((0..200).map(|i| 0.8f64.powi(i)));
    let probes = draw(Probes::Signs, 200, 40, 0);
    let errors = [TraceEstimator::Hutchinson, TraceEstimator::XTrace].map(|estimator| {
        let trace = estimator.trace(&matrix, probes.as_ref()).unwrap();
        assert!((trace.value - 5.0).abs() < 4.0 * trace.standard_error);
        let diagonal = estimator.diagonal(&matrix, probes.as_ref()).unwrap();
        assert!(
            (0..200)
                .filter(|&i| (diagonal[i].value - matrix[(i, i)]).abs()
                    < 3.0 * diagonal[i].standard_error)
                .count()
                >= 190
        );
        [trace.standard_error, diagonal[0].standard_error]
    });
    assert!((0..2).all(|k| errors[1][k] < 0.02 * errors[0][k]));
    for exact in [Mat::zeros(200, 200), Mat::ones(200, 200)] {
        assert_close(
            TraceEstimator::XTrace.trace(&exact, probes.as_ref()).unwrap().value,
            200.0 * exact[(0, 0)],
            1e-10,
        );
    }
}

#[test]
fn extreme_eigenpairs_include_repeats_and_negative_ones() {
    let bulk = (0..120).map(|i| f64::from(i) / 60.0 - 1.0);
    let cases = [
        bulk.chain([3.0, 3.0, 3.0, 2.0, -5.0, -5.0]).collect(),
        vec![-2.0; 6],
        vec![0.0; 5],
        vec![1.0, 2.0],
    ];
    for mut spectrum in cases {
        let matrix = with_spectrum(spectrum.clone());
        spectrum.sort_by(f64::total_cmp);
        let smallest = Extreme::default().smallest(&matrix, 4, &mut rng(0)).unwrap();
        let largest = Extreme::default().largest(&matrix, 4, &mut rng(0)).unwrap();
        for (found, truth) in
            [(smallest, spectrum.clone()), (largest, spectrum.iter().rev().copied().collect())]
        {
            let count = truth.len().min(4);
            assert!(
                (found.vectors.transpose() * &found.vectors - Mat::<f64>::identity(count, count))
                    .norm_max()
                    < 1e-8
            );
            for (k, vector) in found.vectors.col_iter().enumerate() {
                assert!((found.values[k] - truth[k]).abs() <= 1e-9);
                assert!((&matrix * vector - found.values[k] * vector).norm_l2() < 1e-8);
            }
        }
    }
}
