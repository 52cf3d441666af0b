//! Finds a minimum of Branin's function in 30 evaluations, by Thompson sampling.
//!
//! `cargo run --release --example bayesian_optimisation`

use std::f64::consts::PI;

use gp_models::prelude::*;

/// Stands in for a costly experiment. Its least value is 0.398.
fn branin([a, b]: [f64; 2]) -> f64 {
    (b - 5.1 * a * a / (4.0 * PI * PI) + 5.0 * a / PI - 6.0).powi(2)
        + 10.0 * (1.0 - 0.125 / PI) * a.cos()
        + 10.0
}

fn scatter(count: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<[f64; 2]> {
    (0..count).map(|_| [rng.random_range(-5.0..10.0), rng.random_range(0.0..15.0)]).collect()
}

fn least(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, i| if values[i] < values[best] { i } else { best })
}

fn main() -> Result<(), GpError> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut x = scatter(6, &mut rng);
    let mut y: Vec<f64> = x.iter().copied().map(branin).collect();

    while y.len() < 30 {
        // Draw one function that the data allows, and try the place where it is least.
        let posterior = Gp::default().fit(&x, &y)?;
        let candidates = scatter(1000, &mut rng);
        let next = candidates[least(posterior.sample(&candidates, 1, &mut rng)?.col_as_slice(0))];
        x.push(next);
        y.push(branin(next));
    }
    println!("the best of {} evaluations is {:.3}, at {:.2?}", y.len(), y[least(&y)], x[least(&y)]);
    Ok(())
}
