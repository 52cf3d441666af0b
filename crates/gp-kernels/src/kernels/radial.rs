//! Kernels of the distance between inputs, after dividing by lengthscales.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::distance::Distance;
use super::per_column::PerColumn;
use super::profile::Profile;
use crate::{Encoding, Kernel, KernelError, Leaves, Param, Start, parameters};

/// How far an automatic parameter may move from its start, as a factor either way.
pub(super) const REACH: f64 = 1e6;

fn encode(
    lengthscale: &PerColumn,
    formula: Distance,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    let mut factors = lengthscale.values("lengthscales", x.ncols())?;
    factors.iter_mut().for_each(|factor| *factor = formula.profile.stretch().sqrt() / *factor);
    encoding.leaf(formula, x, x.ncols(), |f, i, origin| (x[(i, f)] - origin[f]) * factors[f])
}

fn decode(
    lengthscale: &PerColumn,
    profile: Profile,
    x: MatRef<'_, f64>,
    encoding: &Encoding,
    leaves: Leaves<'_>,
    gradient: &mut [f64],
    mut inputs: Option<MatMut<'_, f64>>,
) {
    for f in 0..x.ncols() {
        let index = lengthscale.index(f);
        let length = lengthscale.params[index].value();
        let by_feature = (0..x.nrows()).map(|i| leaves.feature(encoding, f, i));
        gradient[index] -=
            by_feature.clone().enumerate().map(|(i, g)| g * encoding.feature(f, i)).sum::<f64>()
                / length;
        if let Some(inputs) = &mut inputs {
            let factor = profile.stretch().sqrt() / length;
            by_feature.enumerate().for_each(|(i, g)| inputs[(i, f)] += g * factor);
        }
    }
    for (index, by_scalar) in gradient[lengthscale.params.len()..].iter_mut().enumerate() {
        *by_scalar += leaves.scalar(encoding, index);
    }
}

/// Starts the lengthscales where a typical pair of rows is about one apart.
fn start(
    lengthscale: &mut PerColumn,
    variance: &mut Param,
    data: Start<'_>,
) -> Result<(), KernelError> {
    lengthscale.expand("lengthscales", data.x.ncols())?;
    let mut spreads = data.spreads();
    if lengthscale.shared {
        spreads = vec![spreads.into_iter().fold(0.0, f64::hypot)];
    }
    let varying = spreads.iter().filter(|spread| **spread > 0.0).count() as f64;
    for (param, spread) in lengthscale.params.iter_mut().zip(spreads) {
        // A constant column says nothing about its effect, and is given none in any unit.
        let length = if spread > 0.0 { spread * varying.sqrt() } else { 1e100 };
        param.suggest(length, length / REACH, length * REACH);
    }
    variance.suggest(data.variance, data.variance / (REACH * REACH), data.variance * REACH);
    Ok(())
}

macro_rules! radial_kernel {
    ($(#[$doc:meta])* $name:ident, $text:literal) => {
        $(#[$doc])*
        ///
        /// Here r² = Σ (xₖ − x′ₖ)² / ℓₖ², and σ² is the variance.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            lengthscale: PerColumn,
            variance: Param,
        }
        parameters!($name as $text { lengthscale, variance });

        impl $name {
            /// With a lengthscale for each column, counted when the kernel meets its data.
            pub fn ard() -> Self {
                Self { lengthscale: PerColumn::automatic(false), variance: Param::automatic() }
            }

            /// With one lengthscale for all columns.
            pub fn isotropic() -> Self {
                Self { lengthscale: PerColumn::automatic(true), ..Self::ard() }
            }

            /// Sets the lengthscale, or every column's.
            #[must_use]
            pub fn with_lengthscale(mut self, lengthscale: impl Into<Param>) -> Self {
                self.lengthscale.params = vec![lengthscale.into()];
                self
            }

            /// Gives each column its own lengthscale.
            #[must_use]
            pub fn with_lengthscales(self, lengthscales: impl IntoIterator<Item = impl Into<Param>>) -> Self {
                Self { lengthscale: PerColumn::each(lengthscales), ..self }
            }

            /// Sets the variance σ².
            #[must_use]
            pub fn with_variance(self, variance: impl Into<Param>) -> Self {
                Self { variance: variance.into(), ..self }
            }

            fn profile(&self) -> Profile {
                Profile::$name
            }
        }

        impl Kernel for $name {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                encode(&self.lengthscale, Distance { profile: self.profile(), variance: self.variance.value() }, x, encoding)
            }

            fn decode(
                &self,
                x: MatRef<'_, f64>,
                encoding: &mut Encoding,
                leaves: Leaves<'_>,
                gradient: &mut [f64],
                inputs: Option<MatMut<'_, f64>>,
            ) {
                decode(&self.lengthscale, self.profile(), x, encoding, leaves, gradient, inputs);
            }

            fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
                start(&mut self.lengthscale, &mut self.variance, data)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($text)
            }
        }
    };
}

radial_kernel! {
    /// The squared exponential, σ² exp(−r²/2), for functions that are smooth to every order.
    Rbf, "rbf"
}
radial_kernel! {
    /// Matérn 1/2, σ² exp(−r), for functions that are continuous and nowhere smooth.
    Matern12, "matern12"
}
radial_kernel! {
    /// Matérn 3/2, σ² (1 + √3 r) exp(−√3 r), for functions with one derivative.
    Matern32, "matern32"
}
radial_kernel! {
    /// Matérn 5/2, σ² (1 + √5 r + 5r²/3) exp(−√5 r), for functions with two derivatives.
    Matern52, "matern52"
}
