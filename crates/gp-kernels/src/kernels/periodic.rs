use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::per_column::PerColumn;
use super::text::Call;
use super::{REACH, number, setter, suggest_period, suggest_variance};
use crate::formulas::{Distance, Profile};
use crate::state_space::{Features, Harmonics};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

/// σ² exp(−½ Σ sin²(π (xₖ − x′ₖ) / pₖ) / ℓₖ²), for functions that repeat with period p.
///
/// It is a product over the columns, so it is positive definite in any dimension. The lengthscale
/// has no unit: it is GPJax's, and half of scikit-learn's. Automatic periods start at the peaks of
/// the data's periodogram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Periodic {
    lengthscale: PerColumn,
    period: PerColumn,
    variance: Param,
}
parameters!(Periodic as "periodic" { lengthscale: Lengthscale, period, variance: Variance });
kernel_operators!(Periodic);

/// Each column becomes a point on a circle of this radius over ℓ, and the rest is an RBF.
const RADIUS: f64 = 0.5 * FRAC_1_SQRT_2;

impl Default for Periodic {
    fn default() -> Self {
        Self::new()
    }
}

impl Periodic {
    /// With a period and a lengthscale for each column.
    pub fn new() -> Self {
        Self {
            lengthscale: PerColumn::automatic(false),
            period: PerColumn::automatic(false),
            variance: Param::automatic(),
        }
    }

    setter! {
        /// Sets every column's period.
        with_period,
        /// Gives each column its own period.
        with_periods => period
    }
    setter! {
        /// Sets every column's lengthscale.
        with_lengthscale,
        /// Gives each column its own lengthscale.
        with_lengthscales => lengthscale
    }
    setter! {
        /// Sets the variance σ².
        with_variance => variance
    }
}

impl Kernel for Periodic {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        let lengths = self.lengthscale.values("lengthscales", x.ncols())?;
        let periods = self.period.values("periods", x.ncols())?;
        let formula = Distance { profile: Profile::Rbf, variance: self.variance.value() };
        encoding.leaf(formula, x, 2 * x.ncols(), |f, i, origin| {
            let k = f / 2;
            let angle = TAU * ((x[(i, k)] - origin[k]) / periods[k]).fract();
            RADIUS / lengths[k] * if f % 2 == 0 { angle.cos() } else { angle.sin() }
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
        let (by_length, rest) = gradient.split_at_mut(self.lengthscale.params.len());
        let (by_period, by_variance) = rest.split_at_mut(self.period.params.len());
        for k in 0..x.ncols() {
            let length = self.lengthscale.value(k);
            let period = self.period.value(k);
            for i in 0..x.nrows() {
                let (outward, by_angle) = leaves.on_circle(encoding, 2 * k, i);
                by_length[self.lengthscale.index(k)] -= outward / length;
                by_period[self.period.index(k)] -=
                    by_angle * TAU * (x[(i, k)] - encoding.origin(k)) / (period * period);
                if let Some(inputs) = &mut inputs {
                    inputs[(i, k)] += by_angle * TAU / period;
                }
            }
        }
        by_variance[0] += leaves.scalar(encoding, 0);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        self.lengthscale.expand("lengthscales", data.x.ncols())?;
        self.period.expand("periods", data.x.ncols())?;
        let choice = data.attempt + data.claim("period");
        for (k, (period, spread)) in self.period.params.iter_mut().zip(data.spreads()).enumerate() {
            suggest_period(period, &data, k, choice);
            // A step should shift the phase at the ends of the data by a fraction of a cycle.
            period.set_step((0.1 * period.value() / spread).clamp(1e-9, 1.0));
        }
        let length = 0.7 * (data.x.ncols() as f64).sqrt();
        self.lengthscale
            .params
            .iter_mut()
            .for_each(|param| param.suggest(length, length / REACH, length * REACH));
        suggest_variance(&mut self.variance, data.variance);
        Ok(())
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        let lengthscales = self.lengthscale.params.len();
        let variance = number(&self.variance, lengthscales + self.period.params.len());
        let mut form = StateSpace::new(None, Features::Scale(variance))?;
        for (k, &origin) in origin.iter().enumerate() {
            let period = self.period.number(k, lengthscales)?;
            let harmonics = Harmonics::new(k, origin, period, self.lengthscale.number(k, 0)?)?;
            form = form.times(StateSpace::new(None, Features::Harmonics(harmonics))?)?;
        }
        Ok(form)
    }
}

impl fmt::Display for Periodic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call = Call::new("periodic")
            .params("period", &self.period.params)
            .params("lengthscale", &self.lengthscale.params);
        call.param("variance", &self.variance).write(f)
    }
}
