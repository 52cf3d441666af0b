//! Kernels that see no distances between inputs, and have only a variance.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::text::Call;
use super::{number, setter, suggest_variance};

use crate::formulas::{Dot, Equality};
use crate::state_space::{Features, OTHER_KERNEL, Process};
use crate::{
    Encoding, Kernel, KernelError, Leaves, Param, Start, StateSpace, kernel_operators, parameters,
};

macro_rules! flat_kernel {
    ($(#[$doc:meta])* $name:ident, $text:literal, starts_at = $share:literal, $encode:ident, $form:expr $(, $check:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            variance: Param,
        }
        parameters!($name as $text { variance: Variance });
        kernel_operators!($name);

        impl $name {
            /// With an automatic variance.
            pub fn new() -> Self {
                Self::default()
            }

            setter! {
                /// Sets the variance σ².
                with_variance => variance
            }
        }

        impl Kernel for $name {
            fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
                $encode(KernelError::check_sign("variance", self.variance.value())?, x, encoding)
            }

            fn decode(&self, _: MatRef<'_, f64>, encoding: &mut Encoding, leaves: Leaves<'_>, gradient: &mut [f64], _: Option<MatMut<'_, f64>>) {
                gradient[0] += leaves.scalar(encoding, 0);
            }

            fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
                $($check(data.x)?;)?
                suggest_variance(&mut self.variance, $share * data.variance);
                Ok(())
            }

            fn state_space(&self, _: &[f64]) -> Result<StateSpace, KernelError> {
                $form(Features::Scale(number(&self.variance, 0)))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Call::new($text).param("variance", &self.variance).write(f)
            }
        }
    };
}

flat_kernel! {
    /// σ² for every pair: an unknown offset in a sum, or a scale in a product.
    Constant, "constant", starts_at = 1.0, encode_constant, |scale| StateSpace::new(None, scale)
}
flat_kernel! {
    /// σ² between a row and itself, and zero for every other pair.
    ///
    /// The noise belongs to the row and not to its place: duplicate rows do not share it, and
    /// neither does a query at a training input.
    White, "white", starts_at = 0.1, encode_white, |scale| StateSpace::new(Some(Process::White), scale)
}

flat_kernel! {
    /// σ² between points that have the same label in every column, and zero for every other pair.
    ///
    /// A label is a whole number, and the cost does not depend on how many there are. In a sum, it
    /// gives each label an offset. As a factor `Constant + Categorical`, it gives each label its own
    /// variant of a shared function. A label that no training row has gets the prior of both.
    ///
    /// ```
    /// use gp_kernels::{Categorical, Constant, Kernel, Matern52, Param};
    ///
    /// let label = || Categorical::new().on([1]);
    /// let shared = Constant::new().with_variance(Param::fixed(1.0));
    /// let kernel = Matern52::ard().on([0]) * (shared + label()) + label();
    /// ```
    Categorical, "categorical", starts_at = 0.5, encode_categorical, |_| Err(OTHER_KERNEL), check_labels
}

fn encode_constant(
    variance: f64,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    encoding.leaf(Dot { shift: variance, degree: 1 }, x, 0, |_, _, _| 0.0)
}

/// A row's only feature is a serial number that no other encoded row has.
fn encode_white(
    variance: f64,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    static SERIALS: AtomicU64 = AtomicU64::new(1);
    let first = SERIALS.fetch_add(x.nrows() as u64, Ordering::Relaxed);
    let formula = Equality { variance, is_of_rows: true };
    encoding.leaf(formula, x, 1, |_, i, _| (first + i as u64) as f64)
}

/// Rounding lets an inducing point keep its label through a change of units.
fn encode_categorical(
    variance: f64,
    x: MatRef<'_, f64>,
    encoding: &mut Encoding,
) -> Result<(), KernelError> {
    let formula = Equality { variance, is_of_rows: false };
    encoding.leaf(formula, x, x.ncols(), |f, i, _| x[(i, f)].round())
}

fn check_labels(x: MatRef<'_, f64>) -> Result<(), KernelError> {
    let fraction = x.col_iter().flat_map(|column| column.iter()).find(|value| value.fract() != 0.0);
    fraction.map_or(Ok(()), |&value| {
        let problem = "must be a whole number";
        Err(KernelError::InvalidParameter {
            name: "a categorical kernel's label".into(),
            value,
            problem,
        })
    })
}
