use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::per_column::PerColumn;
use super::text::Call;
use super::{number, radial, setter, suggest_period, suggest_variance};
use crate::formulas::{Distance, Profile};
use crate::state_space::Process;
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

/// The quality factors that successive starts try: a cycle that lasts, one that soon fades, and a sharp line.
const STARTING_QUALITIES: [f64; 3] = [10.0, 1.0, 100.0];

/// Training keeps the quality factor in the first range. Outside the second, the formulas lose their digits.
const TRAINED_QUALITIES: [f64; 2] = [1e-2, 1e6];
const QUALITIES: [f64; 2] = [1e-6, 1e12];

/// A damped oscillator that is driven by white noise, for a cycle whose phase and amplitude drift. It takes
/// one input column.
///
/// With ω = 2π / period, τ = |x − x′|, ζ = 1 / 2Q and η = √(1 − ζ²), it is
/// σ² exp(−ζωτ) (cos ηωτ + (ζ/η) sin ηωτ). The quality factor Q says how long the cycle lasts: about Q/π periods.
/// At Q = ½ it is a Matérn 3/2 kernel, and below that the sines become hyperbolic. It is celerite2's `SHOTerm`,
/// with the period as `rho`. An automatic period starts at a peak of the data's periodogram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oscillator {
    period: Param,
    variance: Param,
    quality: Param,
}
parameters!(Oscillator as "oscillator" { period, variance: Variance, quality });
kernel_operators!(Oscillator);

impl Default for Oscillator {
    fn default() -> Self {
        Self::new()
    }
}

impl Oscillator {
    /// With every parameter automatic.
    pub fn new() -> Self {
        Self {
            period: Param::automatic(),
            variance: Param::automatic(),
            quality: Param::automatic(),
        }
    }

    setter! {
        /// Sets the period that it would have without damping.
        with_period => period
    }
    setter! {
        /// Sets the variance σ².
        with_variance => variance
    }
    setter! {
        /// Sets the quality factor Q, from 10⁻⁶ to 10¹².
        with_quality => quality
    }

    /// On one column it is a radial kernel, whose lengthscale is the period.
    fn as_radial(&self) -> (PerColumn, Profile) {
        (PerColumn::each([self.period.clone()]), Profile::Oscillator(self.quality.value()))
    }
}

impl Kernel for Oscillator {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        KernelError::check_series("oscillator", x)?;
        let value = self.quality.value();
        if !(QUALITIES[0]..=QUALITIES[1]).contains(&value) {
            let problem = "must be from 1e-6 to 1e12";
            return Err(KernelError::InvalidParameter { name: "quality".into(), value, problem });
        }
        let (period, profile) = self.as_radial();
        radial::encode(&period, Distance { profile, variance: self.variance.value() }, x, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        let (period, profile) = self.as_radial();
        radial::decode(&period, profile, x, encoding, leaves, gradient, inputs);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        KernelError::check_series("oscillator", data.x)?;
        let rounds = STARTING_QUALITIES.len();
        suggest_period(&mut self.period, &data, 0, data.attempt / rounds + data.claim("period"));
        let [least, most] = TRAINED_QUALITIES;
        self.quality.suggest(STARTING_QUALITIES[data.attempt % rounds], least, most);
        // A step should move the spectrum's peak by about its own width.
        self.period.set_step(self.quality.value().recip().min(1.0));
        suggest_variance(&mut self.variance, data.variance);
        Ok(())
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        let process = Process::Oscillator {
            period: number(&self.period, 0),
            quality: number(&self.quality, 2),
        };
        StateSpace::of_process(process, number(&self.variance, 1), origin.len())
    }
}

impl fmt::Display for Oscillator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call = Call::new("oscillator").param("period", &self.period);
        call.param("quality", &self.quality).param("variance", &self.variance).write(f)
    }
}
