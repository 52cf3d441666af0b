//! The second stage of the built-in kernels. Many kernels share each formula, and differ only in
//! the features that they hand it.

mod damping;
mod distance;
mod dot;
mod equality;
mod matern;
mod profile;
mod pull;
mod walk;

pub(crate) use damping::Damping;
pub(crate) use distance::{Distance, single_covariances};
pub(crate) use dot::Dot;
pub(crate) use equality::Equality;
pub(crate) use matern::{AnyMatern, SMOOTHNESS};
pub(crate) use profile::Profile;
pub(crate) use walk::{Walk, Wandering};
