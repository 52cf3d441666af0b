//! Inducing points: a few inputs through which all the rows speak.

mod collapsed;
mod inducing;
mod projector;

pub(crate) use collapsed::Collapsed;
pub(crate) use inducing::InducingPoints;
pub use inducing::Sparse;
pub(crate) use projector::{Projector, explained, sandwich};
