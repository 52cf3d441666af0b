//! Radial kernels as functions of the squared distance, each written once for every vector width.

use std::f64::consts::{PI, TAU};

use faer::Mat;
use rand::{Rng, RngExt};
use rand_distr::{Exp1, Gamma, StandardNormal};

use super::Damping;
use crate::simd::Real;

/// Slopes that are infinite at zero are dropped below this squared distance. They are only ever
/// multiplied by a difference, which is zero there.
const COINCIDENT: f64 = 1e-280;

/// A correlation f(s), where s is the squared distance times [`Profile::stretch`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Profile {
    Rbf,
    Matern12,
    Matern32,
    Matern52,
    /// With its smoothness ν.
    Matern(f64),
    /// With its α.
    RationalQuadratic(f64),
    /// With its power.
    PoweredExponential(f64),
    /// With its quality factor. It is positive definite on one column only.
    Oscillator(f64),
}

/// A profile's value, and its derivatives by s and by its shape parameter.
pub(crate) struct Correlation<R> {
    pub value: R,
    pub slope: R,
    pub by_shape: R,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rbf => "rbf",
            Self::Matern12 => "matern12",
            Self::Matern32 => "matern32",
            Self::Matern52 => "matern52",
            Self::Matern(_) => "matern",
            Self::RationalQuadratic(_) => "rational_quadratic",
            Self::PoweredExponential(_) => "powered_exponential",
            Self::Oscillator(_) => "oscillator",
        }
    }

    /// The constant under the square root, which is folded into the features.
    pub fn stretch(self) -> f64 {
        match self {
            Self::Rbf | Self::RationalQuadratic(_) => 0.5,
            Self::Matern12 | Self::Matern(_) | Self::PoweredExponential(_) => 1.0,
            Self::Matern32 => 3.0,
            Self::Matern52 => 5.0,
            Self::Oscillator(_) => TAU * TAU,
        }
    }

    /// If it is a Matérn profile with a state-space form, how many coordinates that state has.
    pub fn markov_order(self) -> Option<usize> {
        match self {
            Self::Matern12 => Some(1),
            Self::Matern32 => Some(2),
            Self::Matern52 => Some(3),
            _ => None,
        }
    }

    /// Draws `count` frequencies from its spectrum on `width` features, a column for each.
    pub fn frequencies(self, width: usize, count: usize, rng: &mut dyn Rng) -> Mat<f64> {
        if let Self::Oscillator(quality) = self {
            return Mat::from_fn(width, count, |_, _| Damping::of_quality(quality).frequency(rng));
        }
        let scales: Vec<f64> = (0..count).map(|_| self.frequency_scale(rng)).collect();
        Mat::from_fn(width, count, |_, j| scales[j] * rng.sample::<f64, _>(StandardNormal))
    }

    /// Each other profile is an average of exp(−t s) over some distribution of t. This draws √(2t), which
    /// is the standard deviation of that Gaussian's frequencies.
    fn frequency_scale(self, rng: &mut dyn Rng) -> f64 {
        let mut gamma =
            |shape: f64| rng.sample(Gamma::new(shape, 1.0).expect("the shape is positive"));
        let t = match self {
            Self::Rbf => 1.0,
            Self::Matern12 => 0.25 / gamma(0.5),
            Self::Matern32 => 0.25 / gamma(1.5),
            Self::Matern52 => 0.25 / gamma(2.5),
            Self::Matern(smoothness) => 0.5 * smoothness / gamma(smoothness),
            Self::RationalQuadratic(alpha) => gamma(alpha) / alpha,
            Self::Oscillator(_) => unreachable!("its spectrum is no average of Gaussians"),
            // A positive stable variable (Kanter, 1975).
            Self::PoweredExponential(power) => {
                let a = 0.5 * power;
                let angle = PI * rng.random::<f64>();
                let ratio = ((1.0 - a) * angle).sin() / rng.sample::<f64, _>(Exp1);
                (a * angle).sin() / angle.sin().powf(a.recip()) * ratio.powf((1.0 - a) / a)
            }
        };
        // Past this, a cosine is noise at any distance that matters.
        (2.0 * t).sqrt().min(1e12)
    }

    /// Whether f′(s) stays finite as s falls to zero.
    pub fn has_bounded_slope(self) -> bool {
        matches!(self, Self::Rbf | Self::Matern32 | Self::Matern52 | Self::RationalQuadratic(_))
    }

    #[inline(always)]
    pub fn has_shape(self) -> bool {
        !matches!(self, Self::Rbf | Self::Matern12 | Self::Matern32 | Self::Matern52)
    }

    #[inline(always)]
    pub fn at<R: Real>(self, s: R) -> Correlation<R> {
        let zero = s.constant(0.0);
        let one = s.constant(1.0);
        let (value, slope, by_shape) = match self {
            Self::Rbf => {
                let value = (zero - s).exp();
                (value, zero - value, zero)
            }
            Self::Matern12 => {
                let r = s.sqrt();
                let value = (zero - r).exp();
                (value, s.above(COINCIDENT, s.constant(-0.5) * value / r), zero)
            }
            Self::Matern32 => {
                let r = s.sqrt();
                let decay = (zero - r).exp();
                ((one + r) * decay, s.constant(-0.5) * decay, zero)
            }
            Self::Matern52 => {
                let r = s.sqrt();
                let decay = (zero - r).exp();
                let value = s.mul_add(s.constant(1.0 / 3.0), one + r) * decay;
                (value, s.constant(-1.0 / 6.0) * (one + r) * decay, zero)
            }
            Self::Matern(_) => unreachable!("`AnyMatern` evaluates it from a table"),
            Self::RationalQuadratic(alpha) => {
                let ratio = (s * s.constant(1.0 / alpha)).min(s.constant(1e300));
                let base = one + ratio;
                let inverse = one / (one + ratio);
                // The second term restores what rounding 1 + ratio lost, which a large α magnifies.
                let log = (ratio - (base - one)).mul_add(inverse, base.ln());
                let value = (s.constant(-alpha) * log).exp();
                (value, zero - value * inverse, value * (ratio * inverse - log))
            }
            Self::PoweredExponential(power) => {
                let apart = s.max(s.constant(COINCIDENT));
                let log_r = s.constant(0.5) * apart.ln();
                let raised = s.above(COINCIDENT, (s.constant(power) * log_r).exp());
                let value = (zero - raised).exp();
                let falling = zero - value * raised;
                (value, falling * s.constant(0.5 * power) / apart, falling * log_r)
            }
            Self::Oscillator(quality) => {
                let damping = Damping::of_quality(quality);
                let swing = damping.after(s.sqrt());
                let by_quality = s.constant(damping.by_quality()) * swing.by_ratio;
                (swing.correlation, s.constant(-0.5) * swing.response_rate, by_quality)
            }
        };
        Correlation { value, slope, by_shape }
    }
}
