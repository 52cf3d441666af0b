use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::minimiser::all_finite;
use crate::{OptimError, ValueAndGradient};

/// The step size is tuned until about this share of the proposals is accepted.
const ACCEPTANCE: f64 = 0.8;

/// A trajectory this long takes a standard normal to a point all but independent of its start.
const DURATION: f64 = 2.0;

/// However small the step, a trajectory takes no more of them than this, which bounds the cost.
const MOST_LEAPS: f64 = 8.0;

/// Hamiltonian Monte Carlo (Neal, 2011): draws from the density proportional to exp(−objective).
///
/// It suits a density whose standard deviations are within a few times 1, so rescale yours first. A
/// proposal at which the objective fails is rejected.
///
/// ```
/// use std::convert::Infallible;
/// use gp_optim::Hamiltonian;
/// use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let normal = |x: &[f64], gradient: &mut [f64]| {
///     gradient[0] = x[0] - 3.0;
///     Ok::<_, Infallible>(0.5 * (x[0] - 3.0).powi(2))
/// };
/// let draws = Hamiltonian::new(10, 500).sample(&[0.0], normal, &mut Xoshiro256PlusPlus::seed_from_u64(0))?;
/// assert!((draws.iter().map(|x| x[0]).sum::<f64>() / 500.0 - 3.0).abs() < 0.2);
/// # Ok::<(), gp_optim::OptimError<Infallible>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Hamiltonian {
    warm_up: usize,
    draws: usize,
}

/// A point, with the objective and its gradient there.
#[derive(Clone)]
struct Position {
    x: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

impl Hamiltonian {
    /// It takes `warm_up` trajectories to tune its step, and then one for each draw. Each trajectory
    /// costs up to eight gradients.
    pub fn new(warm_up: usize, draws: usize) -> Self {
        Self { warm_up, draws }
    }

    /// Runs one chain from `start`. Only a failure there is an error.
    pub fn sample<E>(
        &self,
        start: &[f64],
        mut objective: impl FnMut(&[f64], &mut [f64]) -> Result<f64, E>,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Vec<f64>>, OptimError<E>> {
        let mut gradient = start.to_vec();
        let value = objective(start, &mut gradient)
            .map_err(|source| OptimError::Objective { step: 0, source })?;
        if !(value.is_finite() && all_finite(&gradient)) {
            return Err(OptimError::NotFinite { step: 0 });
        }
        let mut here = Position { x: start.to_vec(), value, gradient };
        // For a standard normal, the best step falls with the fourth root of the dimension.
        let mut step = 0.8 * (start.len().max(1) as f64).powf(-0.25);
        let mut draws = Vec::with_capacity(self.draws);
        for round in 0..self.warm_up + self.draws {
            let momentum = start.iter().map(|_| rng.sample(StandardNormal)).collect();
            // Steps of varied size cannot keep time with an orbit.
            let size = step * rng.random_range(0.7..1.3);
            let leaps = (DURATION / step).ceil().min(MOST_LEAPS) as usize;
            let proposal = trajectory(here.clone(), momentum, size, leaps, &mut objective);
            let chance =
                proposal.as_ref().map_or(0.0, |(_, energy_gain)| (-energy_gain).exp().min(1.0));
            let is_accepted = rng.random::<f64>() < chance;
            if let Some((there, _)) = proposal.filter(|_| is_accepted) {
                here = there;
            }
            if round < self.warm_up {
                step *= (chance - ACCEPTANCE).exp();
            } else {
                draws.push(here.x.clone());
            }
        }
        Ok(draws)
    }
}

/// Leapfrog steps. Returns where they end, and the energy that their error has added.
fn trajectory<E>(
    mut at: Position,
    mut momentum: Vec<f64>,
    step: f64,
    leaps: usize,
    objective: &mut ValueAndGradient<'_, E>,
) -> Option<(Position, f64)> {
    let energy =
        |value: f64, momentum: &[f64]| value + 0.5 * momentum.iter().map(|p| p * p).sum::<f64>();
    let add = |sums: &mut [f64], factor: f64, terms: &[f64]| {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
    };
    let before = energy(at.value, &momentum);
    for _ in 0..leaps {
        add(&mut momentum, -0.5 * step, &at.gradient);
        add(&mut at.x, step, &momentum);
        at.value = objective(&at.x, &mut at.gradient).ok()?;
        add(&mut momentum, -0.5 * step, &at.gradient);
        if !energy(at.value, &momentum).is_finite() {
            return None;
        }
    }
    let gain = energy(at.value, &momentum) - before;
    Some((at, gain))
}
