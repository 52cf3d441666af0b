//! Fits a sine by gradient descent with momentum, on the squared error.
//!
//! `cargo run --release --example fit_a_curve`

use gp_nn::faer::Mat;
use gp_nn::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use gp_nn::{Activation, Init, Mlp, NnError, Tape};

fn main() -> Result<(), NnError> {
    let x = Mat::from_fn(100, 1, |i, _| i as f64 / 25.0 - 2.0);
    let y = x.map(|x| (2.0 * x).sin());
    let mut mlp = Mlp::with_init(
        &[1, 16, 16, 1],
        Activation::Tanh,
        Init::He,
        &mut Xoshiro256PlusPlus::seed_from_u64(0),
    )?;

    let mut tape = Tape::default();
    let mut velocity = vec![0.0; mlp.parameters().len()];
    for _ in 0..1000 {
        let errors = mlp.forward(x.as_ref(), &mut tape)? - &y;
        // `backward` adds its gradient to what is there, which is all that momentum needs.
        velocity.iter_mut().for_each(|velocity| *velocity *= 0.9);
        mlp.backward(x.as_ref(), &mut tape, errors.as_ref(), &mut velocity, None)?;
        mlp.parameters_mut()
            .iter_mut()
            .zip(&velocity)
            .for_each(|(value, velocity)| *value -= 5e-4 * velocity);
    }
    println!("the largest error is {:.4}", (mlp.predict(x.as_ref())? - &y).norm_max());
    Ok(())
}
