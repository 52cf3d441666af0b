//! The kernels themselves.

mod algebra;
mod columns;
mod correlated;
mod custom;
mod dot_product;
mod flat;
mod mapped;
mod oscillator;
mod output_covariance;
mod parse;
mod per_column;
mod periodic;
mod radial;
mod rotated;
mod seasonal;
mod spectral;
mod sphere;
mod text;
mod walk;

pub use algebra::{Parts, Product, Sum};
pub use columns::Columns;
pub use correlated::Correlated;
pub use custom::{Custom, Pairwise, Slopes};
pub use dot_product::{Linear, Polynomial};
pub use flat::{Categorical, Constant, White};
pub use oscillator::Oscillator;
pub(crate) use output_covariance::Root;
pub use parse::{FromText, ParseError};
pub use periodic::Periodic;
pub use radial::{
    Matern, Matern12, Matern32, Matern52, PoweredExponential, RationalQuadratic, Rbf,
};
pub use rotated::Rotated;
pub use seasonal::Seasonal;
pub use spectral::SpectralMixture;
pub use sphere::Sphere;

pub use walk::{IntegratedRandomWalk, RandomWalk};

use crate::state_space::Number;
use crate::{Param, Start};

/// How far an automatic parameter may move from its start, as a factor either way.
const REACH: f64 = 1e6;

/// Starts a variance. It may fall further than it may rise, since a term can be of no use.
fn suggest_variance(variance: &mut Param, value: f64) {
    variance.suggest(value, value / (REACH * REACH), value * REACH);
}

/// Starts an automatic period at one of the cycles along a column. They are tried in turn, the clearest first.
fn suggest_period(period: &mut Param, data: &Start<'_>, column: usize, choice: usize) {
    if period.is_automatic() {
        let periods = data.spectrum(column).periods();
        let value = periods[choice % periods.len()];
        period.suggest(value, value / REACH, value * REACH);
    }
}

/// A parameter for a state-space form, with its place among the kernel's own.
fn number(param: &Param, index: usize) -> Number {
    Number { value: param.value(), index }
}

/// The usual builder method for one parameter.
macro_rules! setter {
    ($(#[$doc:meta])* $method:ident => $field:ident) => {
        $(#[$doc])*
        #[must_use]
        pub fn $method(mut self, $field: impl Into<Param>) -> Self {
            self.$field = $field.into();
            self
        }
    };
    ($(#[$doc:meta])* $method:ident, $(#[$each_doc:meta])* $each:ident => $field:ident) => {
        $(#[$doc])*
        #[must_use]
        pub fn $method(mut self, $field: impl Into<Param>) -> Self {
            self.$field.params = vec![$field.into()];
            self
        }

        $(#[$each_doc])*
        #[must_use]
        pub fn $each(mut self, each: impl IntoIterator<Item = impl Into<Param>>) -> Self {
            self.$field = PerColumn::each(each);
            self
        }
    };
}
use setter;
