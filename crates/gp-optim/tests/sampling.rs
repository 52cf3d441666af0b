//! The sampler and the bounded minimiser, against closed forms.

use std::convert::Infallible;

use gp_optim::{Hamiltonian, Lbfgs, Minimiser};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

/// The logarithm of a Gamma(3) variable, whose exponential has the mean 3, beside a half-normal, whose
/// mean is √(2/π).
#[test]
fn draws_have_the_moments_of_a_skewed_and_of_a_walled_density() {
    let objective = |x: &[f64], gradient: &mut [f64]| {
        gradient.copy_from_slice(&[x[0].exp() - 3.0, x[1]]);
        if x[1] < 0.0 { Err(()) } else { Ok(x[0].exp() - 3.0 * x[0] + 0.5 * x[1] * x[1]) }
    };
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let draws = Hamiltonian::new(30, 40_000).sample(&[0.0, 1.0], objective, &mut rng).unwrap();
    let mean = |of: fn(&Vec<f64>) -> f64| draws.iter().map(of).sum::<f64>() / 4e4;
    assert!((mean(|x| x[0].exp()) - 3.0).abs() < 0.1);
    assert!((mean(|x| x[1]) - 0.797_885).abs() < 0.03);
}

/// With x at most 0.5, Rosenbrock's valley ends at (0.5, 0.25).
#[test]
fn a_bounded_minimum_is_found_from_a_corner_without_leaving_the_box() {
    let objective = |point: &[f64], gradient: &mut [f64]| {
        let &[x, y, held] = point else { unreachable!() };
        assert!((-2.0..=0.5).contains(&x) && (-1.0..=3.0).contains(&y) && held == 7.0);
        gradient.copy_from_slice(&[
            2.0 * (x - 1.0) - 400.0 * x * (y - x * x),
            200.0 * (y - x * x),
            1.0,
        ]);
        Ok::<_, Infallible>((1.0 - x).powi(2) + 100.0 * (y - x * x).powi(2) + held)
    };
    let mut point = [-2.0, 9.0, 0.0];
    let mut bounded = Lbfgs::default().within([(-2.0, 0.5), (-1.0, 3.0), (7.0, 7.0)]);
    bounded.minimise(&mut point, objective).unwrap();
    assert!((point[0] - 0.5).abs() < 1e-9 && (point[1] - 0.25).abs() < 1e-6, "{point:?}");
    assert!(bounded.minimise(&mut [0.0], objective).is_err());
}
