//! A deep kernel on a feature map of your own: here, a learned warp of time.
//!
//! `cargo run --release --example own_feature_map`

use gp_models::FeatureMap;
use gp_models::faer::MatMut;
use gp_models::prelude::*;

/// g(x) = x + a·x² + b·x³
#[derive(Clone)]
struct Warp([f64; 2]);

impl FeatureMap for Warp {
    type Tape = (); // the pullback needs nothing from the forward pass

    fn shape(&self) -> (usize, usize) {
        (1, 1)
    }

    fn weights(&self) -> &[f64] {
        &self.0
    }

    fn weights_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }

    fn forward(&self, x: MatRef<'_, f64>, _: &mut (), mut features: MatMut<'_, f64>) {
        let [a, b] = self.0;
        for (i, &x) in x.col(0).iter().enumerate() {
            features[(i, 0)] = x + a * x * x + b * x * x * x;
        }
    }

    fn pullback(
        &self,
        x: MatRef<'_, f64>,
        _: &mut (),
        by_features: MatRef<'_, f64>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        let [a, b] = self.0;
        for (i, (&x, &by_feature)) in x.col(0).iter().zip(by_features.col(0).iter()).enumerate() {
            gradient[0] += by_feature * x * x;
            gradient[1] += by_feature * x * x * x;
            if let Some(inputs) = &mut inputs {
                inputs[(i, 0)] += by_feature * (1.0 + 2.0 * a * x + 3.0 * b * x * x);
            }
        }
    }
}

fn main() -> Result<(), GpError> {
    // A chirp: slow on the left and fast on the right, which no single lengthscale suits.
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let x: Vec<f64> = (0..150).map(|i| f64::from(i) / 150.0).collect();
    let y: Vec<f64> =
        x.iter().map(|x| (30.0 * x * x * x).sin() + rng.random_range(-0.1..0.1)).collect();

    let plain = Gp::new(Rbf::ard()).fit(&x, &y)?.report().log_marginal_likelihood;
    let warped = Gp::new(Deep::new(Warp([0.0; 2]), Rbf::ard()))
        .fit(&x, &y)?
        .report()
        .log_marginal_likelihood;
    println!("log marginal likelihood: {plain:.1} plain, {warped:.1} warped");
    assert!(warped > plain + 10.0);
    Ok(())
}
