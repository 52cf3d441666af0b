//! The default fit to a long generated series, which the automatic choice solves by the Kalman filter:
//! `cargo run --release -p gp-models --example a_long_series [ROWS]`.

use std::ops::ControlFlow;
use std::time::Instant;

use gp_models::linalg::Probes;
use gp_models::prelude::*;

const NOISE: f64 = 0.1;

/// Two waves at unsorted times, which are one apart on average if there are `span` of them.
fn series(rows: usize, span: f64, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let times: Vec<f64> = (0..rows).map(|_| rng.random_range(0.0..span)).collect();
    let noise = Probes::Normal.draw(rows, 1, &mut rng);
    let target =
        |i: usize| (times[i] / 40.0).sin() + (times[i] / 170.0).cos() + NOISE * noise[(i, 0)];
    let targets = (0..rows).map(target).collect();
    (times, targets)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rows = std::env::args().nth(1).map_or(Ok(10_000_000), |rows| rows.parse())?;
    let (x, y) = series(rows, rows as f64, 0);
    let (x_test, y_test) = series(100_000, rows as f64, 1);

    let started = Instant::now();
    let mut stage = "";
    let training = Training::default().on_progress(|progress| {
        if std::mem::replace(&mut stage, progress.stage) != progress.stage {
            println!("{:7.3} s  {stage}", started.elapsed().as_secs_f64());
        }
        ControlFlow::Continue(())
    });
    let fit = Gp::default().fit_with(&x, &y, training)?;
    println!("{fit}\n\n{:7.3} s  predicting 100,000 rows", started.elapsed().as_secs_f64());
    let scores = fit.predict(&x_test)?.scores(&y_test)?;
    println!("{:7.3} s  {scores:?}", started.elapsed().as_secs_f64());
    Ok(())
}
