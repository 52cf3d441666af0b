use std::sync::OnceLock;

use faer::{Mat, MatRef};
use gp_kernels::{exp_in_place, parameters};
use gp_linalg::{Cholesky, Probes, Threads, inner};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::quadrature::log_sum_exp;
use super::{Latent, LatentSlopes, Likelihood, Univariate};
use crate::normal;

/// Whether each row is of `class`, as numbers whose mean is the `link` of the class's share and
/// whose standard deviation is about `spread`, however rare it is.
fn indicator(y: &[f64], class: f64, spread: f64, link: impl Fn(f64) -> f64) -> Vec<f64> {
    let share = (y.iter().filter(|y| **y == class).count() as f64 + 0.5) / (y.len() as f64 + 1.0);
    let level = link(share);
    let step = spread / (share * (1.0 - share)).sqrt();
    y.iter().map(|&y| level + step * (f64::from(y == class) - share)).collect()
}

/// The classes 0 and 1, with P(y = 1) = Φ(f): an exact probit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bernoulli;
parameters!(Bernoulli {});

impl Univariate for Bernoulli {
    const NAME: &'static str = "bernoulli";
    const DISCRETE: bool = true;
    const CLASSES: Option<usize> = Some(2);

    fn log_density(&self, y: f64, f: f64) -> f64 {
        normal::log_cdf((2.0 * y - 1.0) * f)
    }

    fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 {
        (2.0 * y - 1.0) * (normal::log_pdf(f) - self.log_density(y, f)).exp()
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        if y == 0.0 || y == 1.0 { Ok(()) } else { Err("the class 0 or 1") }
    }

    /// Both classes' densities turn at zero.
    fn link(&self, _: f64) -> f64 {
        0.0
    }

    fn guess(&self, y: &[f64]) -> Vec<f64> {
        indicator(y, 1.0, 1.5, |share| {
            normal::half_width((2.0 * share - 1.0).abs()).copysign(share - 0.5)
        })
    }

    fn conditional_moments(&self, f: f64) -> Option<(f64, f64)> {
        Some((normal::cdf(f), normal::cdf(f) * normal::cdf(-f)))
    }

    fn log_marginal(&self, y: f64, mean: f64, variance: f64) -> f64 {
        self.log_density(y, mean / (1.0 + variance).sqrt())
    }

    fn marginal_moments(&self, mean: f64, variance: f64) -> Option<(f64, f64)> {
        self.conditional_moments(mean / (1.0 + variance).sqrt())
    }

    fn cdf(&self, y: f64, f: f64) -> Option<f64> {
        Some(if y < 0.0 {
            0.0
        } else if y < 1.0 {
            normal::cdf(-f)
        } else {
            1.0
        })
    }
}

/// The classes 0, 1, 2 and so on, with a latent function for each and P(y = c) ∝ exp f_c.
///
/// Expectations average over a fixed set of draws, so they are smooth and repeatable.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Softmax {
    classes: usize,
    /// A row for each draw: few for training, and many for prediction.
    #[serde(skip)]
    draws: OnceLock<[Mat<f64>; 2]>,
}
parameters!(Softmax {});

const MOST_CLASSES: usize = 256;

/// Whitening needs a pair of draws for each class. Training takes the first number more, and one more for each class
/// up to the second, since draws cost more than anything else where the classes are many.
const SPARE_PAIRS: [usize; 2] = [24, 36];

impl PartialEq for Softmax {
    fn eq(&self, other: &Self) -> bool {
        self.classes == other.classes
    }
}

impl Softmax {
    /// With this many classes, up to 256. `Softmax::default()` counts them from the data.
    pub fn new(classes: usize) -> Self {
        Self { classes, draws: OnceLock::new() }
    }

    /// Pairs of opposite draws, whitened, which makes their first three moments exact.
    fn draws(&self) -> &[Mat<f64>; 2] {
        let classes = self.latents();
        let draw = |pairs: usize| {
            let mut half =
                Probes::Normal.draw(classes, pairs, &mut Xoshiro256PlusPlus::seed_from_u64(0));
            let moments = Threads::ONE.product(half.as_ref(), half.transpose()) / pairs as f64;
            Cholesky::new(moments)
                .expect("there are more draws than classes")
                .whiten(half.as_mut(), Threads::ONE);
            faer::concat![[half.transpose()], [-half.transpose()]]
        };
        // Drawn outside the lock: a thread that waits in the pool may take up a job that comes here.
        self.draws.get().unwrap_or_else(|| {
            let spare = (SPARE_PAIRS[0] + classes).min(SPARE_PAIRS[1]);
            let draws = [draw(classes + spare), draw(1024)];
            self.draws.get_or_init(|| draws)
        })
    }
}

/// The softmax of each of some draws. Its vectors hold class after class, so that loops run along the draws.
struct Draws {
    /// ln p(y | f) at each draw.
    log_densities: Vec<f64>,
    probabilities: Vec<f64>,
}

impl Draws {
    fn new(normals: &Mat<f64>, y: usize, f: Latent<'_>) -> Self {
        let count = normals.nrows();
        let mut odds = Vec::with_capacity(count * f.mean.len());
        for (c, (mean, variance)) in f.mean.iter().zip(f.variance).enumerate() {
            let std = variance.sqrt();
            odds.extend(normals.col_as_slice(c).iter().map(|normal| mean + std * normal));
        }
        let across = |odds: &[f64], start: f64, combine: fn(f64, f64) -> f64| {
            let mut all = vec![start; count];
            odds.chunks(count).for_each(|class| {
                all.iter_mut().zip(class).for_each(|(all, odds)| *all = combine(*all, *odds))
            });
            all
        };
        let largest = across(&odds, f64::MIN, |a, b| if b > a { b } else { a });
        odds.chunks_mut(count).for_each(|class| {
            class.iter_mut().zip(&largest).for_each(|(logit, largest)| *logit -= largest)
        });
        let mut log_densities = odds[y * count..][..count].to_vec();
        exp_in_place(&mut odds);
        let mut shares = across(&odds, 0.0, |a, b| a + b);
        for (log_density, total) in log_densities.iter_mut().zip(&mut shares) {
            *log_density -= total.ln();
            *total = total.recip();
        }
        odds.chunks_mut(count).for_each(|class| {
            class.iter_mut().zip(&shares).for_each(|(odds, share)| *odds *= share)
        });
        Self { log_densities, probabilities: odds }
    }

    /// The probabilities, with a column for each class.
    fn matrix(&self) -> MatRef<'_, f64> {
        let count = self.log_densities.len();
        MatRef::from_column_major_slice(
            &self.probabilities,
            count,
            self.probabilities.len() / count,
        )
    }
}

impl Likelihood for Softmax {
    fn name(&self) -> &str {
        "softmax"
    }

    fn latents(&self) -> usize {
        self.classes.clamp(2, MOST_CLASSES)
    }

    fn is_discrete(&self) -> bool {
        true
    }

    fn classes(&self) -> Option<usize> {
        Some(self.latents())
    }

    fn check(&self, y: f64) -> Result<(), &'static str> {
        let count = if self.classes == 0 { MOST_CLASSES } else { self.latents() };
        if self.classes > MOST_CLASSES {
            Err("one of at most 256 classes")
        } else if (0.0..count as f64).contains(&y) && y.fract() == 0.0 {
            Ok(())
        } else if self.classes == 0 {
            Err("a class number: whole, from 0 to 255")
        } else {
            Err("a class number: whole, from 0, and below the number of classes that the model has")
        }
    }

    fn start(&mut self, y: &[f64]) {
        if self.classes == 0 {
            *self = Self::new(1 + y.iter().copied().fold(1.0, f64::max) as usize);
        }
    }

    fn guess(&self, y: &[f64], latent: usize) -> Vec<f64> {
        indicator(y, latent as f64, 2.0, f64::ln)
    }

    fn expected_log_density(&self, y: f64, f: Latent<'_>, slopes: LatentSlopes<'_>) -> f64 {
        let normals = &self.draws()[0];
        let count = normals.nrows() as f64;
        let draws = Draws::new(normals, y as usize, f);
        for (c, probabilities) in draws.matrix().col_iter().enumerate() {
            slopes.mean[c] = f64::from(c == y as usize) - probabilities.sum() / count;
            // The normals sum to zero, so the class's own indicator drops out.
            let by_std = -inner(probabilities.as_mat(), normals.subcols(c, 1)) / count;
            slopes.variance[c] = 0.5 * by_std / f.variance[c].sqrt();
        }
        draws.log_densities.iter().sum::<f64>() / count
    }

    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64 {
        let logs = Draws::new(&self.draws()[1], y as usize, f).log_densities;
        log_sum_exp(&logs) - (logs.len() as f64).ln()
    }

    fn probabilities(&self, f: Latent<'_>) -> Option<Vec<f64>> {
        let draws = Draws::new(&self.draws()[1], 0, f);
        Some(draws.matrix().col_iter().map(|class| class.sum() / class.nrows() as f64).collect())
    }

    fn moments(&self, _: Latent<'_>) -> Option<(f64, f64)> {
        None
    }

    fn predictive_cdf(&self, _: f64, _: Latent<'_>) -> Option<f64> {
        None
    }

    fn response(&self, _: f64) -> Option<f64> {
        None
    }
}
