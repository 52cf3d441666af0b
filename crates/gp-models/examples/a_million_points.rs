//! The default fit on a rough, noisy map: `cargo run --release --example a_million_points [ROWS]`.

use std::time::Instant;

use gp_models::prelude::*;

const NOISE: f64 = 0.3;

/// Waves in all directions, each half as long as the last and not much lower, as in a landscape.
fn height([east, north]: [f64; 2]) -> f64 {
    let wave = |k: i32| {
        let octave = f64::from(k) / 4.0;
        let (sin, cos) = (2.4 * f64::from(k)).sin_cos();
        let phase = 6.0 * octave.exp2() * (cos * east + sin * north) + f64::from(k * k);
        0.5 * (-0.5 * octave).exp2() * phase.sin()
    };
    (0..40).map(wave).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rows = std::env::args().nth(1).map_or(Ok(1_000_000), |rows| rows.parse())?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut draw = |rows: usize| -> (Vec<[f64; 2]>, Vec<f64>) {
        let row = |_| {
            let place = [rng.random(), rng.random()];
            (place, height(place) + NOISE * rng.sample::<f64, _>(rand_distr::StandardNormal))
        };
        (0..rows).map(row).unzip()
    };
    let (x, y) = draw(rows);
    let (x_test, y_test) = draw(10_000);

    let started = Instant::now();
    let fit = Gp::default().fit(&x, &y)?;
    println!("{fit}\n\nfitted in {:.1?}", started.elapsed());
    let started = Instant::now();
    let scores = fit.predict(&x_test)?.scores(&y_test)?;
    println!("10,000 predictions in {:.2?}: {scores:?}", started.elapsed());
    Ok(())
}
