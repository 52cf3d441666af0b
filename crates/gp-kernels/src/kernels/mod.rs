//! The kernels themselves.

mod algebra;
mod columns;
mod custom;
mod dot_product;
mod flat;
mod mapped;
mod parse;
mod per_column;
mod periodic;
mod radial;
mod rotated;
mod spectral;
mod sphere;
mod text;

pub use algebra::{Parts, Product, Sum};
pub use columns::Columns;
pub use custom::{Custom, Pairwise, Slopes};
pub use dot_product::{Linear, Polynomial};
pub use flat::{Categorical, Constant, White};
pub use parse::{FromText, ParseError};
pub use periodic::Periodic;
pub use radial::{
    Matern, Matern12, Matern32, Matern52, PoweredExponential, RationalQuadratic, Rbf,
};
pub use rotated::Rotated;
pub use spectral::SpectralMixture;
pub use sphere::Sphere;

use crate::Param;

/// How far an automatic parameter may move from its start, as a factor either way.
const REACH: f64 = 1e6;

/// Starts a variance. It may fall further than it may rise, since a term can be of no use.
fn suggest_variance(variance: &mut Param, value: f64) {
    variance.suggest(value, value / (REACH * REACH), value * REACH);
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
