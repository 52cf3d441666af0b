//! Kernels of the distance between inputs, after dividing by lengthscales.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::per_column::PerColumn;
use super::text::Call;
use super::{REACH, number, setter, suggest_variance};
use crate::formulas::{AnyMatern, Distance, Profile, SMOOTHNESS};
use crate::state_space::{OTHER_KERNEL, Process};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

pub(super) fn encode(
    lengthscale: &PerColumn,
    formula: Distance,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    KernelError::check_sign("variance", formula.variance)?;
    let refuse = |name: &str, value: f64, problem| {
        Err(KernelError::InvalidParameter { name: name.into(), value, problem })
    };
    match formula.profile {
        Profile::RationalQuadratic(alpha) if alpha < 1e-300 => {
            return refuse("alpha", alpha, "must be positive");
        }
        Profile::PoweredExponential(power) if power <= 0.0 || power > 2.0 => {
            return refuse("power", power, "must be in (0, 2]");
        }
        Profile::Matern(smoothness) if !(SMOOTHNESS[0]..=SMOOTHNESS[1]).contains(&smoothness) => {
            return refuse(
                "smoothness",
                smoothness,
                "must be from 0.05 to 30; past that, use `rbf`",
            );
        }
        _ => {}
    }
    let mut factors = lengthscale.values("lengthscales", x.ncols())?;
    factors.iter_mut().for_each(|factor| *factor = formula.profile.stretch().sqrt() / *factor);
    let feature = |f: usize, i: usize, origin: &[f64]| (x[(i, f)] - origin[f]) * factors[f];
    match formula.profile {
        Profile::Matern(smoothness) => {
            encoding.leaf(AnyMatern::new(smoothness, formula.variance), x, x.ncols(), feature)
        }
        _ => encoding.leaf(formula, x, x.ncols(), feature),
    }
}

pub(super) fn decode(
    lengthscale: &PerColumn,
    profile: Profile,
    x: MatRef<'_, f64>,
    encoding: &Encoding,
    leaves: Leaves<'_>,
    gradient: &mut [f64],
    mut inputs: Option<MatMut<'_, f64>>,
) {
    for f in 0..x.ncols() {
        let length = lengthscale.value(f);
        let by_log_factor = leaves.through_factor(
            encoding,
            f,
            x.nrows(),
            profile.stretch().sqrt() / length,
            &mut inputs,
        );
        gradient[lengthscale.index(f)] -= by_log_factor / length;
    }
    for (index, by_scalar) in gradient[lengthscale.params.len()..].iter_mut().enumerate() {
        *by_scalar += leaves.scalar(encoding, index);
    }
}

fn start(
    lengthscale: &mut PerColumn,
    variance: &mut Param,
    data: &Start<'_>,
) -> Result<(), KernelError> {
    lengthscale.shared |= data.is_isotropic && lengthscale.params.len() == 1;
    lengthscale.expand("lengthscales", data.x.ncols())?;
    suggest_variance(variance, data.variance);
    if lengthscale.params.iter().all(Param::is_given) {
        // The rows need no survey, though a later kernel on them must still start shorter.
        data.claim("lengthscale");
        return Ok(());
    }
    let typical = data.typical_lengths(lengthscale.shared);
    // A constant column is given no effect, in any unit, unless there is no other.
    let unused = if typical.iter().any(Option::is_some) { 1e100 } else { 1.0 };
    let starts = typical.iter().zip(data.stretches(&typical));
    for (param, (length, stretch)) in lengthscale.params.iter_mut().zip(starts) {
        match length {
            Some(length) => {
                // The limit leaves room below even the shortest start.
                let least = length * REACH.recip().min(0.01 * stretch);
                param.suggest(length * stretch, least, length * REACH);
            }
            None => param.leave_undetermined(unused),
        }
    }
    Ok(())
}

macro_rules! radial_kernel {
    ($(#[$doc:meta])* $name:ident, $text:literal $(, $shape:ident: $new:expr, starts at $start:expr)?) => {
        $(#[$doc])*
        ///
        /// Here r² = Σ (xₖ − x′ₖ)² / ℓₖ², and σ² is the variance.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            lengthscale: PerColumn,
            variance: Param,
            $($shape: Param,)?
        }
        parameters!($name as $text { lengthscale: Lengthscale, variance: Variance $(, $shape)? });
        kernel_operators!($name);

        impl $name {
            /// With a lengthscale for each column, counted when the kernel meets its data.
            pub fn ard() -> Self {
                Self { lengthscale: PerColumn::automatic(false), variance: Param::automatic(), $($shape: $new)? }
            }

            /// With one lengthscale for all columns.
            pub fn isotropic() -> Self {
                Self { lengthscale: PerColumn::automatic(true), ..Self::ard() }
            }

            setter! {
                /// Sets the lengthscale, or every column's.
                with_lengthscale,
                /// Gives each column its own lengthscale.
                with_lengthscales => lengthscale
            }
            setter! {
                /// Sets the variance σ².
                with_variance => variance
            }

            fn profile(&self) -> Profile {
                Profile::$name$((self.$shape.value()))?
            }
        }

        impl Default for $name {
            /// [`Self::ard`]
            fn default() -> Self {
                Self::ard()
            }
        }

        impl Kernel for $name {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                let formula = Distance { profile: self.profile(), variance: self.variance.value() };
                encode(&self.lengthscale, formula, x, encoding)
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
                $(self.$shape.suggest($start, 1e-2, 1e4);)?
                start(&mut self.lengthscale, &mut self.variance, &data)
            }

            fn state_space(&self, origin: &[f64]) -> Result<StateSpace, KernelError> {
                let order = self.profile().markov_order().ok_or(OTHER_KERNEL)?;
                let process = Process::Matern { order, lengthscale: self.lengthscale.number(0, 0)? };
                StateSpace::of_process(process, number(&self.variance, 1), origin.len())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Call::new($text)
                    .flag("isotropic", self.lengthscale.shared)
                    .params("lengthscale", &self.lengthscale.params)
                    .param("variance", &self.variance)
                    $(.param(stringify!($shape), &self.$shape))?
                    .write(f)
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
radial_kernel! {
    /// The Matérn kernel of any smoothness ν, which it learns: σ² 2^(1−ν) zᵛ Kᵥ(z) / Γ(ν), where
    /// z = √(2ν) r and Kᵥ is the modified Bessel function. It is slower than those of a fixed ν.
    Matern, "matern", smoothness: within_reach(Param::automatic()), starts at 1.0
}
radial_kernel! {
    /// σ² (1 + r²/2α)^−α: a mixture of RBFs over many lengthscales, and one RBF as α grows.
    RationalQuadratic, "rational_quadratic", alpha: Param::automatic(), starts at 1.0
}
radial_kernel! {
    /// σ² exp(−r^p) with 0 < p ≤ 2, which learns how rough the function is.
    PoweredExponential, "powered_exponential", power: Param::automatic().at_most(2.0), starts at 1.5
}

fn within_reach(smoothness: Param) -> Param {
    smoothness.at_least(SMOOTHNESS[0]).at_most(SMOOTHNESS[1])
}

impl Matern {
    /// Sets the smoothness ν, which training keeps from 0.05 to 30.
    #[must_use]
    pub fn with_smoothness(self, smoothness: impl Into<Param>) -> Self {
        Self { smoothness: within_reach(smoothness.into()), ..self }
    }
}

impl RationalQuadratic {
    setter! {
        /// Sets α.
        with_alpha => alpha
    }
}

impl PoweredExponential {
    /// Sets the power p, which training keeps at 2 or below.
    #[must_use]
    pub fn with_power(self, power: impl Into<Param>) -> Self {
        Self { power: power.into().at_most(2.0), ..self }
    }
}
