//! The Gaussian log-density and its gradient from products alone, on the problem of matfree's
//! tutorial: 30 points of [0, 1], K = exp(−r²/2ℓ²) + s·I, ln ℓ = 0 and ln s = −2.

use anyhow::Result;
use gp_models::Evidence;
use gp_models::linalg::Steps;
use gp_models::prelude::*;
use serde_json::json;

use super::Outcome;
use crate::plot::{BLACK, BLUE, Chart, grid};

/// The tutorial's observations, which JAX drew from a standard normal in single precision.
#[rustfmt::skip]
const Y: [f32; 30] = [
    -0.15443718, 0.084707275, -0.13598049, -0.15503626, 1.2666674, 0.14829758, 2.1415603,
    1.0026742, -0.29033586, 0.3583448, -0.70792735, -0.24555527, 0.8855825, 0.7861191, 0.88892716,
    0.54932535, 0.9658084, -1.797185, 0.86045414, -1.6176059, -0.059944894, -1.5054733,
    -1.0007281, 0.64356536, -1.6915705, 0.5178627, 0.7885133, -1.1122868, -0.40614718, -1.1358441,
];

pub fn run(seed: u64) -> Result<Outcome> {
    let x = grid(0.0, 1.0, 30);
    let y = Y.map(f64::from);
    let noise_std = (-1f64).exp();
    let kernel = Rbf::isotropic().with_lengthscale(1.0).with_variance(Param::fixed(1.0));
    let model = Gp::new(kernel).with_mean(Mean::zero()).with_noise(noise_std).with_seed(seed);

    // Only the solver differs. The matrix-free one takes as many Lanczos steps as it needs.
    let by = |solver: Solver| model.clone().with_solver(solver).log_marginal_likelihood(&x, y);
    let lanczos = |probes: usize| by(Solver::Lanczos { probes, steps: Steps::default() });
    let dense = by(Solver::Cholesky)?;
    let free = lanczos(500)?;

    // Gradients come by (ℓ, variance, noise std). The tutorial's are by ln ℓ and by ln s = 2 ln std.
    let by_logs =
        |evidence: &Evidence| [evidence.gradient[0], 0.5 * noise_std * evidence.gradient[2]];
    let gradient = by_logs(&free);
    let dense_gradient = by_logs(&dense);

    // The error bar shrinks with the square root of the number of probes.
    let counts: Vec<f64> = (1..=50).map(|k| f64::from(10 * k)).collect();
    let estimates =
        counts.iter().map(|&probes| lanczos(probes as usize)).collect::<Result<Vec<_>, _>>()?;
    let edge = |errors: f64| {
        estimates.iter().map(|e| e.value + errors * e.standard_error).collect::<Vec<_>>()
    };
    let chart = Chart::new(
        "The matrix-free log-density closes in on the dense one",
        "probes",
        "log-density",
    )
    .between("two standard errors", &counts, &edge(-2.0), &edge(2.0), BLUE)
    .line("matrix-free", &counts, &edge(0.0), BLUE)
    .dashed("dense", &[10.0, 500.0], &[dense.value; 2], BLACK);

    Ok(Outcome {
        text: format!(
            "             log-density          by ln ℓ    by ln s\n\
             matrix-free  {:8.4} ± {:.4} {:10.4} {:10.4}\n\
             dense        {:8.4}          {:10.4} {:10.4}",
            free.value,
            free.standard_error,
            gradient[0],
            gradient[1],
            dense.value,
            dense_gradient[0],
            dense_gradient[1],
        ),
        figures: json!({
            "value": free.value,
            "standard_error": free.standard_error,
            "gradient": gradient,
            "dense_value": dense.value,
            "dense_gradient": dense_gradient,
        }),
        charts: vec![("logpdf.png", chart)],
    })
}
