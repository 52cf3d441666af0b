//! Radial kernels as functions of the squared distance, each written once for every vector width.

use crate::simd::Real;

/// Slopes that are infinite at zero are dropped below this squared distance. They are only ever
/// multiplied by a difference, which is zero there.
const COINCIDENT: f64 = 1e-280;

/// A correlation f(s), where s is the squared distance times [`Profile::stretch`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Profile {
    Rbf,
    Matern12,
    Matern32,
    Matern52,
}

/// A profile's value, and its derivatives by s and by its shape parameter.
pub(super) struct Correlation<R> {
    pub value: R,
    pub slope: R,
}

impl Profile {
    /// The constant under the square root, which is folded into the features.
    pub fn stretch(self) -> f64 {
        match self {
            Self::Rbf => 0.5,
            Self::Matern12 => 1.0,
            Self::Matern32 => 3.0,
            Self::Matern52 => 5.0,
        }
    }

    #[inline(always)]
    pub fn at<R: Real>(self, s: R) -> Correlation<R> {
        let (zero, one) = (s.constant(0.0), s.constant(1.0));
        match self {
            Self::Rbf => {
                let value = (zero - s).exp();
                Correlation { value, slope: zero - value }
            }
            Self::Matern12 => {
                let r = s.sqrt();
                let value = (zero - r).exp();
                Correlation { value, slope: s.above(COINCIDENT, s.constant(-0.5) * value / r) }
            }
            Self::Matern32 => {
                let r = s.sqrt();
                let decay = (zero - r).exp();
                Correlation { value: (one + r) * decay, slope: s.constant(-0.5) * decay }
            }
            Self::Matern52 => {
                let r = s.sqrt();
                let decay = (zero - r).exp();
                let value = s.mul_add(s.constant(1.0 / 3.0), one + r) * decay;
                Correlation { value, slope: s.constant(-1.0 / 6.0) * (one + r) * decay }
            }
        }
    }
}
