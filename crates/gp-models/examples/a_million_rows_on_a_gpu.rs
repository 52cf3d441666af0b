//! An exact GP on generated rows with eight columns:
//! `cargo run --release -p gp-models --features cuda --example a_million_rows_on_a_gpu [ROWS]`.

use std::ops::ControlFlow;
use std::time::Instant;

use gp_models::linalg::Probes;
use gp_models::prelude::*;

const COLUMNS: usize = 8;
const NOISE: f64 = 0.1;

/// This lets the preconditioner reach its full size, which saves most of the iterations on smooth data.
const BYTES_A_ROW: u64 = 40_000;

/// Every column matters, and each interacts with the next.
fn regression(rows: usize, seed: u64) -> (Mat<f64>, Vec<f64>) {
    let z = Probes::Normal.draw(rows, COLUMNS + 1, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
    let wave = |i: usize, j: usize| 0.5 * (z[(i, j)] + 0.5 * z[(i, (j + 1) % COLUMNS)]).sin();
    let target = |i| (0..COLUMNS).map(|j| wave(i, j)).sum::<f64>() + NOISE * z[(i, COLUMNS)];
    (z.subcols(0, COLUMNS).to_owned(), (0..rows).map(target).collect())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rows = std::env::args().nth(1).map_or(Ok(1_000_000), |rows| rows.parse())?;
    println!("{rows} rows on the {}", Device::Cuda.name().map_err(|error| error.to_string())?);
    let (x, y) = regression(rows, 0);
    let (x_test, y_test) = regression(10_000, 1);

    let started = Instant::now();
    let mut stage = "";
    let training = Training::default().on_progress(|progress| {
        if std::mem::replace(&mut stage, progress.stage) != progress.stage {
            println!("{:6.1} s  {stage}", started.elapsed().as_secs_f64());
        }
        ControlFlow::Continue(())
    });
    let model = Gp::default()
        .with_solver(Solver::iterative())
        .with_device(Device::Cuda)
        .with_memory_budget(BYTES_A_ROW * rows as u64);
    let fit = model.fit_with(&x, &y, training)?;
    println!("{fit}\n\n{:6.1} s  predicting 10,000 rows", started.elapsed().as_secs_f64());
    let scores = fit.predict(&x_test)?.scores(&y_test)?;
    println!("{:6.1} s  {scores:?}", started.elapsed().as_secs_f64());
    Ok(())
}
