//! One pass of a variational GP over two million rows.
//!
//! `cargo run --release --example two_million_rows`

use std::time::Instant;

use gp_models::prelude::*;

const ROWS: usize = 2_000_000;

fn main() -> Result<(), GpError> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut row = |_| {
        let x: [f64; 8] = std::array::from_fn(|_| rng.random_range(-2.0..2.0));
        (x, (x[0] * x[1]).sin() + x[2] + rng.random_range(-0.2..0.2))
    };
    let (x, y): (Vec<_>, Vec<_>) = (0..ROWS).map(&mut row).unzip();
    let (x_test, y_test): (Vec<_>, Vec<_>) = (0..10_000).map(row).unzip();

    let started = Instant::now();
    let one_pass = BatchTraining { steps: Some(ROWS / 1024), ..BatchTraining::default() };
    let fit = Gp::default()
        .with_solver(Solver::Sparse(Sparse { inducing: 512, learn: false }))
        .on_batches()
        .with_training(one_pass)
        .fit(&x, &y)?;
    println!("{fit}\n\ntrained in {:.0?}", started.elapsed());
    println!(
        "RMSE {:.4}, of which the noise is {:.4}",
        fit.predict(&x_test)?.rmse(&y_test)?,
        0.2 / 3f64.sqrt()
    );
    Ok(())
}
