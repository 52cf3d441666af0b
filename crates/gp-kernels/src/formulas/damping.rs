//! The free motion of a damped oscillator, x″ + 2ζx′ + x = 0, at any damping ratio ζ.
//!
//! With η = 1 − ζ² and θ = √η t, it is made of exp(−ζt) times cos θ, sin θ / θ and (sin θ / θ − cos θ) / θ². All three
//! are power series in θ² = ηt², which carry it smoothly through critical damping.

use std::f64::consts::TAU;

use rand::{Rng, RngExt};
use rand_distr::Cauchy;

use crate::simd::{ROUNDER, Real};

/// Up to this angle the series are used as they are. So many terms are exact to rounding up to π.
const NEAR: f64 = 3.0;
const TERMS: usize = 15;

/// The coefficients of (−θ²)ᵏ in cos θ, and in (sin θ / θ − cos θ) / θ².
const SERIES: [[f64; 2]; TERMS] = {
    let mut series = [[1.0, 1.0 / 3.0]; TERMS];
    let mut k = 1;
    while k < TERMS {
        let even = 2.0 * k as f64;
        series[k][0] = series[k - 1][0] / (even * (even - 1.0));
        series[k][1] = series[k - 1][1] / (even * (even + 3.0));
        k += 1;
    }
    series
};

/// After this many of its slowest time constants, the motion has underflowed.
const DEAD: f64 = 750.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Damping {
    /// ζ
    pub ratio: f64,
}

/// The oscillator some time t after a start.
pub(crate) struct Swing<R> {
    /// Its position after a start at rest from 1, which is also its correlation.
    pub correlation: R,
    /// Its position after a start from 0 at unit speed, over t.
    pub response_rate: R,
    /// The correlation's derivative by ζ.
    pub by_ratio: R,
}

impl Damping {
    #[inline(always)]
    pub fn of_quality(quality: f64) -> Self {
        Self { ratio: 0.5 / quality }
    }

    /// The derivative of ζ by the quality factor.
    #[inline(always)]
    pub fn by_quality(self) -> f64 {
        -2.0 * self.ratio * self.ratio
    }

    #[inline(always)]
    fn eta(self) -> f64 {
        (1.0 - self.ratio) * (1.0 + self.ratio)
    }

    #[inline(always)]
    fn slowest_rate(self) -> f64 {
        if self.ratio < 1.0 { self.ratio } else { (self.ratio + (-self.eta()).sqrt()).recip() }
    }

    /// A time by which it has come to rest.
    #[inline(always)]
    pub fn farthest(self) -> f64 {
        DEAD / self.slowest_rate()
    }

    #[inline(always)]
    pub fn after<R: Real>(self, time: R) -> Swing<R> {
        let time = time.min(time.constant(self.farthest()));
        let root = self.eta().abs().sqrt();
        let angle = time.constant(root) * time;
        let is_swinging = self.ratio < 1.0;
        let reduced = if is_swinging {
            let turns = angle.mul_add(time.constant(TAU.recip()), time.constant(ROUNDER))
                - time.constant(ROUNDER);
            turns.mul_add(time.constant(-TAU), angle)
        } else {
            angle.min(time.constant(NEAR))
        };
        let square = time.constant(if is_swinging { 1.0 } else { -1.0 }) * reduced * reduced;
        let mut cosine = time.constant(0.0);
        let mut remainder = time.constant(0.0);
        for [of_cosine, of_remainder] in SERIES.into_iter().rev() {
            cosine = time.constant(of_cosine) - square * cosine;
            remainder = time.constant(of_remainder) - square * remainder;
        }
        let decay = (time.constant(-self.ratio) * time).exp();
        let sinc = square.mul_add(remainder, cosine);

        let (far_cosine, far_sinc) = if is_swinging {
            (decay * cosine, decay * sinc * reduced / angle)
        } else {
            let slow = time.constant(0.5) * (time.constant(-self.slowest_rate()) * time).exp();
            let fast = time.constant(0.5) * (time.constant(-self.ratio - root) * time).exp();
            (slow + fast, (slow - fast) / angle)
        };
        let far_remainder = (far_sinc - far_cosine) / (time.constant(self.eta()) * time * time);
        let cosine = either(angle, decay * cosine, far_cosine);
        let sinc = either(angle, decay * sinc, far_sinc);
        Swing {
            correlation: (time.constant(self.ratio) * time).mul_add(sinc, cosine),
            response_rate: sinc,
            by_ratio: time * time * time * either(angle, decay * remainder, far_remainder),
        }
    }

    /// Draws a frequency ω from its spectrum, 1 / ((1 − ω²)² + 4ζ²ω²). Under that times 1 + ω², the difference
    /// ω − 1/ω is Cauchy, and a choice between ω and 1/ω takes the factor off again.
    pub fn frequency(self, rng: &mut dyn Rng) -> f64 {
        let half: f64 = rng.sample(Cauchy::new(0.0, self.ratio).expect("the damping is positive"));
        let above = half.abs() + half.hypot(1.0);
        if rng.random::<f64>() * (1.0 + above * above) < 1.0 { above } else { above.recip() }
    }
}

/// `near` up to the angle [`NEAR`], and `far` beyond.
#[inline(always)]
fn either<R: Real>(angle: R, near: R, far: R) -> R {
    (angle.constant(0.0) - angle).above((-NEAR).next_down(), near) + angle.above(NEAR, far)
}
