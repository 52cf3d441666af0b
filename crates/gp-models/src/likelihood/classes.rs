use std::sync::OnceLock;

use faer::Mat;
use gp_kernels::parameters;
use gp_linalg::{Cholesky, Probes, Threads};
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
    /// A column for each draw: few for training, and many for prediction.
    #[serde(skip)]
    draws: OnceLock<[Mat<f64>; 2]>,
}
parameters!(Softmax {});

const MOST_CLASSES: usize = 256;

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
            let moments = Mat::from_fn(classes, classes, |a, b| {
                half.row(a) * half.row(b).transpose() / pairs as f64
            });
            Cholesky::new(moments)
                .expect("there are more draws than classes")
                .whiten(half.as_mut(), Threads::ONE);
            faer::concat![[half, -&half]]
        };
        // Drawn outside the lock: a thread that waits in the pool may take up a job that comes here.
        self.draws.get().unwrap_or_else(|| {
            let draws = [draw(24 + 2 * classes), draw(1024)];
            self.draws.get_or_init(|| draws)
        })
    }

    /// Hands over each draw, with its logits less their largest, and the exponentials of those.
    fn for_each_draw(
        draws: &Mat<f64>,
        f: Latent<'_>,
        mut visit: impl FnMut(&[f64], &[f64], &[f64]),
    ) {
        let stds: Vec<f64> = f.variance.iter().map(|variance| variance.sqrt()).collect();
        let classes = f.mean.len();
        let mut logits = Vec::with_capacity(classes * draws.ncols());
        for draw in (0..draws.ncols()).map(|s| draws.col_as_slice(s)) {
            let logit = |c: usize| f.mean[c] + stds[c] * draw[c];
            let largest = (0..classes).map(logit).fold(f64::MIN, f64::max);
            logits.extend((0..classes).map(|c| logit(c) - largest));
        }
        let odds: Vec<f64> =
            logits.iter().map(|&logit| if logit == 0.0 { 1.0 } else { logit.exp() }).collect();
        for (s, (logits, odds)) in logits.chunks(classes).zip(odds.chunks(classes)).enumerate() {
            visit(draws.col_as_slice(s), logits, odds);
        }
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
        } else {
            Err(
                "a class number: whole, from 0, and below the number of classes, which is at most 256",
            )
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
        let draws = &self.draws()[0];
        let mut value = 0.0;
        let weight = 1.0 / draws.ncols() as f64;
        slopes.mean.fill(0.0);
        slopes.variance.fill(0.0);
        Self::for_each_draw(draws, f, |draw, logits, odds| {
            let total: f64 = odds.iter().sum();
            value += weight * (logits[y as usize] - total.ln());
            for (c, odds) in odds.iter().enumerate() {
                let slope = weight * (f64::from(c == y as usize) - odds / total);
                slopes.mean[c] += slope;
                slopes.variance[c] += slope * draw[c];
            }
        });
        slopes
            .variance
            .iter_mut()
            .zip(f.variance)
            .for_each(|(slope, variance)| *slope *= 0.5 / variance.sqrt());
        value
    }

    fn log_predictive(&self, y: f64, f: Latent<'_>) -> f64 {
        let mut logs = Vec::new();
        Self::for_each_draw(&self.draws()[1], f, |_, logits, odds| {
            logs.push(logits[y as usize] - odds.iter().sum::<f64>().ln())
        });
        log_sum_exp(&logs) - (logs.len() as f64).ln()
    }

    fn probabilities(&self, f: Latent<'_>) -> Option<Vec<f64>> {
        let draws = &self.draws()[1];
        let mut sums = vec![0.0; self.latents()];
        Self::for_each_draw(draws, f, |_, _, odds| {
            let weight = (odds.iter().sum::<f64>() * draws.ncols() as f64).recip();
            sums.iter_mut().zip(odds).for_each(|(sum, odds)| *sum += weight * odds)
        });
        Some(sums)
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
