//! The second stage of the built-in kernels. Many kernels share each formula, and differ only in
//! the features that they hand it.

mod distance;
mod dot;
mod equality;
mod matern;
mod profile;

pub(crate) use distance::Distance;
pub(crate) use dot::Dot;
pub(crate) use equality::Equality;
pub(crate) use matern::{AnyMatern, SMOOTHNESS};
pub(crate) use profile::Profile;
