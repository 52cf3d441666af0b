use std::f64::consts::TAU;
use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::Call;
use super::{number, setter, suggest_period, suggest_variance};
use crate::formulas::Dot;
use crate::state_space::{Features, Harmonics};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

/// Two features for each must fit in a state.
pub(super) const MOST_HARMONICS: u32 = 100;

/// The decay starts at that of a sawtooth. Training keeps it between a flat spectrum and a lone sinusoid.
const STARTING_DECAY: f64 = 2.0;
const DECAYS: [f64; 2] = [1e-2, 30.0];

/// A season with a few harmonics: σ² Σₖ wₖ cos(2πk Δ / period), for k from 1, where the weights wₖ fall as k^−decay and
/// add up to 1. It takes one input column.
///
/// Unlike [`Periodic`](crate::Periodic), it averages to zero over a period, and its state has only two coordinates
/// for each harmonic. Evenly spaced rows show at most half as many harmonics as a period has rows. Multiply it by a
/// Matérn kernel to let its shape drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seasonal {
    harmonics: u32,
    period: Param,
    decay: Param,
    variance: Param,
}
parameters!(Seasonal as "seasonal" { period, decay, variance: Variance });
kernel_operators!(Seasonal);

impl Seasonal {
    /// With this many harmonics, from 1 to 100, and every parameter automatic.
    pub fn new(harmonics: u32) -> Self {
        let [period, decay, variance] = [(); 3].map(|()| Param::automatic());
        Self { harmonics, period, decay, variance }
    }

    setter! {
        /// Sets the period.
        with_period => period
    }
    setter! {
        /// Sets how fast the harmonics' weights fall.
        with_decay => decay
    }
    setter! {
        /// Sets the variance σ².
        with_variance => variance
    }

    /// For each harmonic, √wₖ and the derivative of its logarithm by the decay.
    fn amplitudes(&self) -> Result<Vec<(f64, f64)>, KernelError> {
        if !(1..=MOST_HARMONICS).contains(&self.harmonics) {
            let (name, problem) = ("seasonal.harmonics".into(), "must be from 1 to 100");
            return Err(KernelError::InvalidParameter {
                name,
                value: self.harmonics.into(),
                problem,
            });
        }
        let decay = KernelError::check_sign("decay", self.decay.value())?;
        let logs = (1..=self.harmonics).map(|k| f64::from(k).ln());
        let weight = |log: f64| (-decay * log).exp();
        let total: f64 = logs.clone().map(weight).sum();
        let mean_log = logs.clone().map(|log| weight(log) * log).sum::<f64>() / total;
        Ok(logs.map(|log| ((weight(log) / total).sqrt(), 0.5 * (mean_log - log))).collect())
    }
}

impl Kernel for Seasonal {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        KernelError::check_series("seasonal", x)?;
        let amplitudes = self.amplitudes()?;
        let std = KernelError::check_sign("variance", self.variance.value())?.sqrt();
        encoding.leaf(Dot::PLAIN, x, 2 * amplitudes.len(), |f, i, origin| {
            let cycles = ((x[(i, 0)] - origin[0]) / self.period.value()).fract();
            let angle = TAU * (1 + f / 2) as f64 * cycles;
            std * amplitudes[f / 2].0 * if f % 2 == 0 { angle.cos() } else { angle.sin() }
        })
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        let period = self.period.value();
        for (index, (_, log_slope)) in self.amplitudes().unwrap_or_default().into_iter().enumerate()
        {
            let frequency = TAU * (index + 1) as f64 / period;
            for i in 0..x.nrows() {
                let (by_log_radius, by_angle) = leaves.on_circle(encoding, 2 * index, i);
                gradient[0] -= by_angle * frequency * (x[(i, 0)] - encoding.origin(0)) / period;
                gradient[1] += by_log_radius * log_slope;
                gradient[2] += 0.5 * by_log_radius / self.variance.value().max(f64::MIN_POSITIVE);
                inputs.iter_mut().for_each(|inputs| inputs[(i, 0)] += by_angle * frequency);
            }
        }
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        KernelError::check_series("seasonal", data.x)?;
        suggest_period(&mut self.period, &data, 0, data.attempt + data.claim("period"));
        // A step should turn the phase by about a tenth of a radian, across the data.
        let cycles = data.spreads()[0] / self.period.value();
        self.period.set_step(0.1 / (TAU * cycles).clamp(1.0, 1e12));
        self.decay.suggest(STARTING_DECAY, DECAYS[0], DECAYS[1]);
        suggest_variance(&mut self.variance, data.variance);
        Ok(())
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        KernelError::check_series(
            "seasonal",
            MatRef::from_row_major_slice(origin, 1, origin.len()),
        )?;
        let numbers = [number(&self.period, 0), number(&self.decay, 1)];
        let harmonics = Harmonics::given(origin[0], numbers, self.amplitudes()?);
        let scale = StateSpace::new(None, Features::Scale(number(&self.variance, 2)))?;
        scale.times(StateSpace::new(None, Features::Harmonics(harmonics))?)
    }
}

impl fmt::Display for Seasonal {
    /// A period that has been learned is printed too, since it is hard to find again.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_learned = !self.period.is_automatic() && !self.period.is_given();
        let rounded: f64 = format!("{:.6e}", self.period.value()).parse().unwrap_or_default();
        let period = if is_learned { Param::new(rounded) } else { self.period.clone() };
        Call::new("seasonal")
            .param("period", &period)
            .flag(format_args!("harmonics={}", self.harmonics), true)
            .param("decay", &self.decay)
            .param("variance", &self.variance)
            .write(f)
    }
}
