//! A kernel of your own, which every solver, sum and product accepts.
//!
//! `cargo run --example own_kernel`

use gp_kernels::faer::Mat;
use gp_kernels::serde::{Deserialize, Serialize};
use gp_kernels::{
    Custom, Kernel, KernelError, Pairwise, Param, Rbf, Slopes, Start, check_gradient, parameters,
};

/// k(a, b) = σ² / (1 + |a − b|² / ℓ²)
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(crate = "gp_kernels::serde")] // not needed if you depend on serde yourself
pub struct Cauchy {
    lengthscale: Param,
    variance: Param,
}
parameters!(Cauchy { lengthscale: Lengthscale, variance: Variance });

impl Pairwise for Cauchy {
    const NAME: &'static str = "cauchy";

    fn covariance(&self, a: &[f64], b: &[f64]) -> f64 {
        let squared: f64 = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
        self.variance.value() / (1.0 + squared / self.lengthscale.value().powi(2))
    }

    fn slopes(&self, a: &[f64], b: &[f64], slopes: Slopes<'_>) {
        let length = self.lengthscale.value();
        let variance = self.variance.value();
        let c = self.covariance(a, b) / variance;
        slopes.parameters.copy_from_slice(&[2.0 * variance * c * (1.0 - c) / length, c]);
        for k in 0..a.len() {
            slopes.b[k] = 2.0 * variance * c * c * (a[k] - b[k]) / (length * length);
            slopes.a[k] = -slopes.b[k];
        }
    }

    // Optional: start from the data, and stay within these limits.
    fn start(&mut self, data: Start<'_>) {
        let spread = data.spreads().into_iter().fold(1e-100, f64::hypot);
        self.lengthscale.suggest(spread, 1e-6 * spread, 1e6 * spread);
        self.variance.suggest(data.variance, 1e-6 * data.variance, 1e6 * data.variance);
    }
}

fn main() -> Result<(), KernelError> {
    let x = Mat::from_fn(12, 2, |i, j| ((i * (j + 2)) as f64).sin());
    let kernel = Custom(Cauchy::default()) * Rbf::ard().on([1]);
    check_gradient(&kernel, x.as_ref())?;
    println!("{kernel} has the right gradient; K[0, 1] = {:.4}", kernel.gram(x.as_ref())?[(0, 1)]);
    Ok(())
}
