//! Rosenbrock's valley, by L-BFGS and by Adam, with a progress callback.
//!
//! `cargo run --example rosenbrock`

use std::convert::Infallible;
use std::ops::ControlFlow;

use gp_optim::{Adam, Lbfgs, Minimiser, OptimError, Schedule, Update};

fn valley(x: &[f64], gradient: &mut [f64]) -> Result<f64, Infallible> {
    let across = x[1] - x[0] * x[0];
    let along = 1.0 - x[0];
    gradient.copy_from_slice(&[-400.0 * x[0] * across - 2.0 * along, 200.0 * across]);
    Ok(100.0 * across * across + along * along)
}

fn main() -> Result<(), OptimError<Infallible>> {
    let mut x = [-1.2, 1.0];
    let report = Lbfgs::default().minimise(&mut x, valley)?;
    println!("L-BFGS {} at {x:.4?}, after {} evaluations", report.stop, report.evaluations);

    let mut x = [-1.2, 1.0];
    let mut adam = Adam::new(Schedule::Cosine { start: 0.1, steps: 5000 }).steps(5000);
    let report = adam.minimise_with(&mut x, &mut valley, &mut |progress| {
        if progress.value < 1e-6 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    println!("Adam {} at {x:.4?}, after {} evaluations", report.stop, report.evaluations);
    Ok(())
}
