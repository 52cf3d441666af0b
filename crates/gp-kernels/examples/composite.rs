//! Builds a kernel from parts, and takes a product and a gradient without storing its matrix.
//!
//! `cargo run --release --example composite`

use gp_kernels::faer::Mat;
use gp_kernels::{Kernel, KernelError, Linear, Matern52, Parameters, Periodic, Weights};

fn main() -> Result<(), KernelError> {
    // Each row is a day and a temperature.
    let x = Mat::from_fn(2000, 2, |i, k| {
        if k == 0 { i as f64 } else { 15.0 + 10.0 * (i as f64 / 58.0).sin() }
    });
    let weekly = Periodic::new().with_period(7.0) * Matern52::isotropic().with_lengthscale(100.0);
    let kernel = weekly.on([0]) + Linear::isotropic().with_variance(0.01).on([1]);

    let v = Mat::from_fn(2000, 1, |i, _| (i as f64).cos());
    let product = kernel.gram_product(x.as_ref(), v.as_ref())?;
    println!("{kernel}\nvᵀK v = {:.3}, and its gradient is", v.col(0).transpose() * product.col(0));

    let gradient = kernel.pullback(x.as_ref(), Weights::LowRank(v.as_ref(), v.as_ref()))?;
    for ((name, _), slope) in kernel.parameters().into_iter().zip(gradient.parameters) {
        println!("{slope:12.3} by {name}");
    }
    Ok(())
}
