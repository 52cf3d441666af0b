use faer::Mat;

use super::motion::Motion;
use super::{Number, matern, oscillator, walk};
use crate::formulas::Wandering;

/// A Markov process, whose state's first coordinate is its value. A stationary one has unit variance.
#[derive(Clone, Debug)]
pub(crate) enum Process {
    /// It never moves.
    Constant,
    /// It is drawn afresh at each step, even at one of no length.
    White,
    /// Of the smoothness `order` − ½.
    Matern {
        order: usize,
        lengthscale: Number,
    },
    Oscillator {
        period: Number,
        quality: Number,
    },
    Walk {
        shape: Wandering,
        origin: f64,
    },
}

/// A's derivative by each parameter at each step, after that parameter's place in the gradient.
pub(super) type Slopes = Vec<(usize, Mat<f64>)>;

impl Process {
    pub(super) fn order(&self) -> usize {
        match *self {
            Self::Constant | Self::White => 1,
            Self::Matern { order, .. } => order,
            Self::Oscillator { .. } => 2,
            Self::Walk { shape, .. } => shape.order,
        }
    }

    pub(super) fn reads_time(&self) -> bool {
        !matches!(self, Self::Constant | Self::White)
    }

    pub(super) fn is_stationary(&self) -> bool {
        !matches!(self, Self::Walk { .. })
    }

    pub(super) fn numbers(&mut self) -> Vec<&mut Number> {
        match self {
            Self::Matern { lengthscale, .. } => vec![lengthscale],
            Self::Oscillator { period, quality } => vec![period, quality],
            _ => Vec::new(),
        }
    }

    /// P, if it is stationary.
    pub(super) fn stationary_covariance(&self) -> Vec<f64> {
        match *self {
            Self::Matern { order, .. } => matern::stationary_covariance(order),
            Self::Oscillator { .. } => vec![1.0, 0.0, 0.0, 1.0],
            _ => vec![1.0],
        }
    }

    pub(super) fn motion(&self, from: &[f64], to: &[f64]) -> Motion {
        match *self {
            Self::Constant | Self::White => Motion::from_fn(to.len(), 1, |i| {
                let kept = f64::from(matches!(self, Self::Constant) && from[i].is_finite());
                [[[kept; 2]; 2], [[1.0 - kept; 2]; 2]]
            }),
            Self::Matern { order, lengthscale } => matern::motion(order, lengthscale, from, to),
            Self::Oscillator { period, quality } => oscillator::motion([period, quality], from, to),
            Self::Walk { shape, origin } => walk::motion(shape, origin, from, to),
        }
    }

    pub(super) fn transition(&self, from: &[f64], to: &[f64]) -> Mat<f64> {
        match *self {
            Self::Matern { order, lengthscale } => {
                matern::transition(order, lengthscale, from, to).1
            }
            _ => self.motion(from, to).transition,
        }
    }

    pub(super) fn slopes(&self, from: &[f64], to: &[f64]) -> Slopes {
        match *self {
            Self::Matern { order, lengthscale } => matern::slopes(order, lengthscale, from, to),
            Self::Oscillator { period, quality } => oscillator::slopes([period, quality], from, to),
            _ => Vec::new(),
        }
    }

    /// F and W at each time, where dx = F x dt + N(0, W dt).
    pub(super) fn rates(&self, times: &[f64]) -> Motion {
        let steps = times.len();
        match *self {
            Self::Constant | Self::White => Motion::from_fn(steps, 1, |_| Default::default()),
            Self::Matern { order, lengthscale } => matern::rates(order, lengthscale, steps),
            Self::Oscillator { period, quality } => oscillator::rates([period, quality], steps),
            Self::Walk { shape, origin } => walk::rates(shape, origin, times),
        }
    }
}
