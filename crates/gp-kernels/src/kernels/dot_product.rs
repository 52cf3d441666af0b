//! Kernels of the dot product between inputs.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::per_column::PerColumn;
use super::text::Call;
use super::{setter, suggest_variance};
use crate::formulas::Dot;
use crate::state_space::{Features, Slope};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators,
    mean_and_spread, parameters,
};

/// Σ σₖ² xₖ x′ₖ, for functions that are linear in the inputs.
///
/// If the variances are left automatic, x is measured from the average training input, so that
/// the fit does not depend on where each column has its zero. If they are given, x is as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linear {
    variance: PerColumn,
    centre: Vec<f64>,
}
parameters!(Linear as "linear" { variance: Variance });
kernel_operators!(Linear);

/// (shift + Σ σₖ² xₖ x′ₖ)^degree, for polynomials up to that degree. It measures x as [`Linear`]
/// does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Polynomial {
    degree: u32,
    variance: PerColumn,
    shift: Param,
    centre: Vec<f64>,
}
parameters!(Polynomial as "polynomial" { variance: Variance, shift });
kernel_operators!(Polynomial);

impl Default for Linear {
    /// [`Self::ard`]
    fn default() -> Self {
        Self::ard()
    }
}

impl Linear {
    /// With a variance for each column's slope.
    pub fn ard() -> Self {
        Self { variance: PerColumn::automatic(false), centre: Vec::new() }
    }

    /// With one variance for all the slopes.
    pub fn isotropic() -> Self {
        Self { variance: PerColumn::automatic(true), centre: Vec::new() }
    }

    setter! {
        /// Sets the variance, or every column's.
        with_variance,
        /// Gives each column its own variance.
        with_variances => variance
    }
}

impl Polynomial {
    /// Of this degree, from 1 to 32, with a variance for each column.
    pub fn new(degree: u32) -> Self {
        Self {
            degree,
            variance: PerColumn::automatic(false),
            shift: Param::automatic(),
            centre: Vec::new(),
        }
    }

    setter! {
        /// Sets every column's variance.
        with_variance,
        /// Gives each column its own variance.
        with_variances => variance
    }
    setter! {
        /// Sets the shift.
        with_shift => shift
    }

    fn formula(&self) -> Result<Dot, KernelError> {
        if !(1..=32).contains(&self.degree) {
            let name = "polynomial.degree".into();
            let problem = "must be from 1 to 32";
            return Err(KernelError::InvalidParameter { name, value: self.degree.into(), problem });
        }
        KernelError::check_sign("polynomial.shift", self.shift.value())?;
        Ok(Dot { shift: self.shift.value(), degree: self.degree })
    }
}

fn encode(
    variance: &PerColumn,
    centre: &[f64],
    formula: Dot,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    if !centre.is_empty() {
        KernelError::check_size("input columns", centre.len(), x.ncols())?;
    }
    let stds: Vec<f64> =
        variance.values("variances", x.ncols())?.into_iter().map(f64::sqrt).collect();
    encoding.identify(bytemuck::cast_slice::<f64, u64>(centre));
    encoding.leaf(formula, x, x.ncols(), |f, i, _| {
        (x[(i, f)] - centre.get(f).unwrap_or(&0.0)) * stds[f]
    })
}

fn decode(
    variance: &PerColumn,
    x: MatRef<'_, f64>,
    encoding: &Encoding,
    leaves: Leaves<'_>,
    gradient: &mut [f64],
    mut inputs: Option<MatMut<'_, f64>>,
) {
    for f in 0..x.ncols() {
        let by_log_factor =
            leaves.through_factor(encoding, f, x.nrows(), variance.value(f).sqrt(), &mut inputs);
        gradient[variance.index(f)] += 0.5 * by_log_factor / variance.value(f);
    }
    if let Some(by_shift) = gradient.get_mut(variance.params.len()) {
        *by_shift += leaves.scalar(encoding, 0);
    }
}

/// Starts the variances so that a typical row's dot product with itself is `total`.
fn start(
    variance: &mut PerColumn,
    centre: &mut Vec<f64>,
    total: f64,
    data: &Start<'_>,
) -> Result<(), KernelError> {
    variance.expand("variances", data.x.ncols())?;
    if variance.params.iter().all(Param::is_automatic) {
        *centre = data.x.col_iter().map(|column| mean_and_spread(column).0).collect();
    }
    for (param, length) in variance.params.iter_mut().zip(data.typical_lengths(variance.shared)) {
        match length {
            Some(length) => suggest_variance(param, total / length / length),
            None => param.leave_undetermined(1e-200),
        }
    }
    Ok(())
}

impl Kernel for Linear {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encode(&self.variance, &self.centre, Dot::PLAIN, x, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        decode(&self.variance, x, encoding, leaves, gradient, inputs);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        start(&mut self.variance, &mut self.centre, data.variance, &data)
    }

    fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
        let slope = |column: usize| {
            let centre = self.centre.get(column).copied().unwrap_or(0.0);
            Ok(Slope { column, centre, variance: self.variance.number(column, 0)? })
        };
        StateSpace::new(
            None,
            Features::Linear((0..origin.len()).map(slope).collect::<Result<_, KernelError>>()?),
        )
    }
}

impl Kernel for Polynomial {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encode(&self.variance, &self.centre, self.formula()?, x, encoding)
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        inputs: Option<MatMut<'_, f64>>,
    ) {
        decode(&self.variance, x, encoding, leaves, gradient, inputs);
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        let half = 0.5 * data.variance.powf(1.0 / f64::from(self.formula()?.degree));
        suggest_variance(&mut self.shift, half);
        start(&mut self.variance, &mut self.centre, half, &data)
    }
}

impl fmt::Display for Linear {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Call::new("linear")
            .flag("isotropic", self.variance.shared)
            .params("variance", &self.variance.params)
            .write(f)
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call =
            Call::new("polynomial").flag(format_args!("degree={}", self.degree), self.degree != 2);
        call.params("variance", &self.variance.params).param("shift", &self.shift).write(f)
    }
}
