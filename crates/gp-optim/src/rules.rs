//! First-order update rules, with Optax's conventions.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Descent, Schedule};

/// A rule that turns a gradient into a step, or prepares it for a rule that does.
///
/// Rules carry their state, and the built-in ones save it with serde, so a run can be resumed.
pub trait Update {
    /// Rewrites `direction`, the gradient at `x`, into what should be subtracted from `x`.
    /// `step` counts from zero.
    fn update(&mut self, step: usize, x: &[f64], direction: &mut [f64]);

    /// `Ok` if the settings are usable for a point of this length, and otherwise what they must be.
    fn check(&self, _len: usize) -> Result<(), &'static str> {
        Ok(())
    }

    /// This rule, and then another on its result.
    fn then<U: Update>(self, next: U) -> Chain<Self, U>
    where
        Self: Sized,
    {
        Chain(self, next)
    }

    /// A minimiser that applies the rule this many times.
    fn steps(self, steps: usize) -> Descent<Self>
    where
        Self: Sized,
    {
        Descent::new(self, steps)
    }
}

/// Two rules in turn. Made by [`Update::then`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain<A, B>(A, B);

impl<A: Update, B: Update> Update for Chain<A, B> {
    fn update(&mut self, step: usize, x: &[f64], direction: &mut [f64]) {
        self.0.update(step, x, direction);
        self.1.update(step, x, direction);
    }

    fn check(&self, len: usize) -> Result<(), &'static str> {
        self.0.check(len).and(self.1.check(len))
    }
}

/// A limit on the gradient.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Clip {
    /// Each entry is held within ± this.
    Entries(#[serde(deserialize_with = "crate::number_or_infinity")] f64),
    /// The whole gradient is scaled down to at most this Euclidean length.
    Norm(#[serde(deserialize_with = "crate::number_or_infinity")] f64),
}

impl Update for Clip {
    fn update(&mut self, _: usize, _: &[f64], direction: &mut [f64]) {
        match *self {
            Self::Entries(limit) => {
                direction.iter_mut().for_each(|g| *g = g.min(limit).max(-limit))
            }
            Self::Norm(limit) => {
                let norm = match direction.iter().map(|g| g * g).sum::<f64>() {
                    f64::INFINITY => direction.iter().copied().fold(0.0, f64::hypot),
                    squared => squared.sqrt(),
                };
                if norm > limit {
                    direction.iter_mut().for_each(|g| *g *= limit / norm);
                }
            }
        }
    }

    fn check(&self, _: usize) -> Result<(), &'static str> {
        let (Self::Entries(limit) | Self::Norm(limit)) = *self;
        require(limit > 0.0, "a clipping limit must be positive")
    }
}

/// Gradient descent: v ← g + momentum · v, and the step is rate · v.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sgd {
    rate: Schedule,
    momentum: f64,
    velocity: Vec<f64>,
}

impl Sgd {
    /// Without momentum.
    pub fn new(rate: impl Into<Schedule>) -> Self {
        Self { rate: rate.into(), momentum: 0.0, velocity: Vec::new() }
    }

    /// Sets the momentum, from 0 to below 1.
    #[must_use]
    pub fn with_momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }
}

impl Update for Sgd {
    fn update(&mut self, step: usize, _: &[f64], direction: &mut [f64]) {
        let rate = self.rate.rate(step);
        keep_or_reset(&mut self.velocity, step, direction.len());
        for (g, velocity) in direction.iter_mut().zip(&mut self.velocity) {
            *velocity = *g + self.momentum * *velocity;
            *g = rate * *velocity;
        }
    }

    fn check(&self, _: usize) -> Result<(), &'static str> {
        self.rate
            .check()
            .and(require((0.0..1.0).contains(&self.momentum), "momentum must be from 0 to below 1"))
    }
}

/// Adam (Kingma and Ba, 2015) and, with weight decay, AdamW (Loshchilov and Hutter, 2019).
///
/// The step is rate · (m̂ / (√v̂ + ε) + decay · x), where m̂ and v̂ are the bias-corrected running
/// means of the gradient and of its square.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adam {
    rate: Schedule,
    betas: [f64; 2],
    #[serde(deserialize_with = "crate::number_or_infinity")]
    epsilon: f64,
    decay: f64,
    decay_mask: Option<Vec<bool>>,
    mean: Vec<f64>,
    mean_square: Vec<f64>,
}

impl Adam {
    /// Adam, with β = (0.9, 0.999) and ε = 1e-8.
    pub fn new(rate: impl Into<Schedule>) -> Self {
        let mean = Vec::new();
        let mean_square = Vec::new();
        Self {
            rate: rate.into(),
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            decay: 0.0,
            decay_mask: None,
            mean,
            mean_square,
        }
    }

    /// Makes it AdamW: each step also shrinks the point by rate · `decay`.
    #[must_use]
    pub fn with_weight_decay(self, decay: f64) -> Self {
        Self { decay, ..self }
    }

    /// Applies weight decay only to the entries marked `true`.
    #[must_use]
    pub fn with_decay_mask(self, mask: Vec<bool>) -> Self {
        Self { decay_mask: Some(mask), ..self }
    }

    /// Sets how slowly the two running means forget.
    #[must_use]
    pub fn with_betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Sets ε.
    #[must_use]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }
}

impl Update for Adam {
    fn update(&mut self, step: usize, x: &[f64], direction: &mut [f64]) {
        let rate = self.rate.rate(step);
        let [first, second] = self.betas;
        let [unbias_mean, unbias_square] =
            self.betas.map(|beta| 1.0 / (1.0 - beta.powf(step as f64 + 1.0)));
        keep_or_reset(&mut self.mean, step, x.len());
        keep_or_reset(&mut self.mean_square, step, x.len());
        for ((g, mean), square) in
            direction.iter_mut().zip(&mut self.mean).zip(&mut self.mean_square)
        {
            *mean = first * *mean + (1.0 - first) * *g;
            *square = second * *square + (1.0 - second) * *g * *g;
            *g = rate * unbias_mean * *mean / ((*square * unbias_square).sqrt() + self.epsilon);
        }
        let shrink = rate * self.decay;
        let entries = direction.iter_mut().zip(x);
        match &self.decay_mask {
            None => entries.for_each(|(g, x)| *g += shrink * x),
            Some(mask) => {
                entries.zip(mask).for_each(|((g, x), &decays)| *g += shrink * x * f64::from(decays))
            }
        }
    }

    fn check(&self, len: usize) -> Result<(), &'static str> {
        self.rate.check()?;
        require(
            self.betas.iter().all(|beta| (0.0..1.0).contains(beta)),
            "Adam's betas must be from 0 to below 1",
        )?;
        require(self.epsilon > 0.0, "Adam's epsilon must be positive")?;
        require(
            (0.0..f64::INFINITY).contains(&self.decay),
            "weight decay must be finite and not negative",
        )?;
        require(
            self.decay_mask.as_ref().is_none_or(|mask| mask.len() == len),
            "the decay mask must be as long as the point",
        )
    }
}

/// Step zero begins a new run.
fn keep_or_reset(state: &mut Vec<f64>, step: usize, len: usize) {
    if step == 0 {
        state.clear();
    }
    state.resize(len, 0.0);
}
