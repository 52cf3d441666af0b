//! Fourier series, and the periodic kernel as one (Solin and Särkkä, 2014). With z = 1 / 4ℓ² and Iⱼ the modified Bessel
//! functions, exp(z (cos θ − 1)) = exp(−z) (I₀(z) + 2 Σⱼ Iⱼ(z) cos jθ).

use std::f64::consts::TAU;

use faer::{Col, Mat, MatRef};

use super::features::{By, Sink};
use super::{MOST_STATES, Number, TOO_LARGE};
use crate::KernelError;

/// The series ends at the first harmonic with less than this share of the fundamental's variance.
const TOLERANCE: f64 = 1e-14;

/// The features cos θ, sin θ, cos 2θ and so on, and then perhaps 1, each times its amplitude.
#[derive(Clone, Debug)]
pub(crate) struct Harmonics {
    pub(super) column: usize,
    origin: f64,
    pub(super) period: Number,
    /// The parameter that sets the amplitudes.
    pub(super) shape: Number,
    /// For each harmonic, its amplitude and the derivative of its logarithm by the shape.
    amplitudes: Vec<(f64, f64)>,
    constant: Option<(f64, f64)>,
}

impl Harmonics {
    /// On the first column, with no constant.
    pub fn given(origin: f64, [period, shape]: [Number; 2], amplitudes: Vec<(f64, f64)>) -> Self {
        Self { column: 0, origin, period, shape, amplitudes, constant: None }
    }

    /// The periodic kernel's. It fails if the lengthscale is so short that it needs more harmonics than a state can hold.
    pub fn new(
        column: usize,
        origin: f64,
        period: Number,
        lengthscale: Number,
    ) -> Result<Self, KernelError> {
        let z = 0.25 / lengthscale.value.powi(2);
        // Iⱼ falls at least as fast as exp(−j² / 2z) does at first, and faster later.
        let reach = 30.0 + 10.0 * z.sqrt();
        let top = (reach < MOST_STATES as f64).then_some(reach as usize).ok_or(TOO_LARGE)?;
        // Iⱼ₊₁ / Iⱼ by its continued fraction, which is stable downwards.
        let mut ratios = vec![0.0; top + 1];
        for j in (0..top).rev() {
            ratios[j] = z / (2.0 * (j + 1) as f64 + z * ratios[j + 1]);
        }
        let mut variances = vec![1.0, 2.0 * ratios[0]];
        for j in 1..top {
            variances.push(variances[j] * ratios[j]);
        }
        let total: f64 = variances.iter().sum();
        let amplitude = |j: usize| {
            let log_slope = (z - j as f64 - z * ratios[j]) / lengthscale.value;
            ((variances[j] / total).sqrt(), log_slope)
        };
        let kept = (1..top).take_while(|&j| variances[j] > TOLERANCE * variances[1]);
        let amplitudes = kept.map(amplitude).collect();
        Ok(Self {
            column,
            origin,
            period,
            shape: lengthscale,
            amplitudes,
            constant: Some(amplitude(0)),
        })
    }

    pub(super) fn len(&self) -> usize {
        2 * self.amplitudes.len() + usize::from(self.constant.is_some())
    }

    fn cycles(&self, x: MatRef<'_, f64>, i: usize) -> f64 {
        (x[(i, self.column)] - self.origin) / self.period.value
    }

    pub(super) fn values(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        let mut values =
            Mat::full(x.nrows(), self.len(), self.constant.map_or(0.0, |(amplitude, _)| amplitude));
        for i in 0..x.nrows() {
            let (turn_sin, turn_cos) = (TAU * self.cycles(x, i).fract()).sin_cos();
            let (mut cos, mut sin) = (1.0, 0.0);
            for (j, (amplitude, _)) in self.amplitudes.iter().enumerate() {
                (cos, sin) = (cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin);
                values[(i, 2 * j)] = amplitude * cos;
                values[(i, 2 * j + 1)] = amplitude * sin;
            }
        }
        values
    }

    pub(super) fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        by_values: MatRef<'_, f64>,
        sink: &mut Sink<'_>,
    ) {
        let values = self.values(x);
        let (constant, log_slope) = self.constant.unwrap_or_default();
        let mut by_shape = constant * log_slope * by_values.col(self.len() - 1);
        let mut by_input = Col::<f64>::zeros(x.nrows());
        for (j, (_, log_slope)) in self.amplitudes.iter().enumerate() {
            let frequency = TAU * (j + 1) as f64 / self.period.value;
            for i in 0..x.nrows() {
                let [cos, sin] = [2 * j, 2 * j + 1].map(|k| values[(i, k)]);
                let [by_cos, by_sin] = [2 * j, 2 * j + 1].map(|k| by_values[(i, k)]);
                by_shape[i] += log_slope * (by_cos * cos + by_sin * sin);
                by_input[i] += frequency * (by_sin * cos - by_cos * sin);
            }
        }
        let by_period = Col::from_fn(x.nrows(), |i| -by_input[i] * self.cycles(x, i));
        sink(By::Parameter(self.shape.index), by_shape.as_ref());
        sink(By::Parameter(self.period.index), by_period.as_ref());
        sink(By::Input(self.column), by_input.as_ref());
    }
}
