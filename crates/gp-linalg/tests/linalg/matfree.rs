//! matfree's log-density tutorial, against the numbers that matfree and JAX computed.

use gp_linalg::faer::{Mat, MatRef};
use gp_linalg::{LanczosDensity, Steps};
use serde::Deserialize;

use crate::dense::density_and_weights;
use crate::inner;
use crate::lanczos::Family;

#[derive(Deserialize)]
struct Reference {
    x: Vec<f64>,
    y: Vec<f64>,
    dense_value: f64,
    dense_gradient: [f64; 2],
    probes: Vec<Vec<f64>>,
    logdet_per_probe: Vec<f64>,
    logdet_gradient_per_probe: Vec<[f64; 2]>,
}

/// The covariance at ln ℓ = 0 and ln s = −2, with its derivatives by those two.
fn problem() -> (Reference, Family) {
    let reference: Reference =
        serde_json::from_str(include_str!("data/gaussian_logpdf.json")).unwrap();
    let of_distance = |f: fn(f64) -> f64| {
        Mat::from_fn(30, 30, |i, j| f((reference.x[i] - reference.x[j]).powi(2)))
    };
    let noise = (-2f64).exp() * Mat::<f64>::identity(30, 30);
    let matrix = of_distance(|s| (-0.5 * s).exp()) + &noise;
    let derivatives = vec![of_distance(|s| s * (-0.5 * s).exp()), noise];
    (reference, Family { matrix, derivatives })
}

#[test]
fn the_dense_value_and_gradient_match() {
    let (reference, family) = problem();
    let (value, weights) = density_and_weights(
        &family.matrix,
        &MatRef::from_column_major_slice(&reference.y, 30, 1).to_owned(),
    );
    assert!((value - reference.dense_value).abs() < 1e-9);
    for (derivative, truth) in family.derivatives.iter().zip(reference.dense_gradient) {
        assert!((inner(derivative, &weights) - truth).abs() < 1e-9);
    }
}

#[test]
fn each_probe_and_its_gradient_match() {
    let (reference, mut family) = problem();
    let mut density = LanczosDensity::default().with_steps(Steps::Fixed(6));
    for (p, probe) in reference.probes.iter().enumerate() {
        // With y = 0 and one probe twice, the density is a constant less half that probe's estimate.
        let y = Mat::zeros(30, 1);
        let probes = Mat::from_fn(30, 2, |i, _| probe[i]);
        let (_, gradient) =
            density.with_gradient(&mut family, y.as_ref(), probes.as_ref()).unwrap();
        assert!((density.quadrature().samples()[0] - reference.logdet_per_probe[p]).abs() < 1e-8);
        for (ours, truth) in gradient.into_iter().zip(reference.logdet_gradient_per_probe[p]) {
            assert!((-2.0 * ours - truth).abs() <= 1e-6);
        }
    }
}
