//! The kernels themselves.

mod columns;
mod distance;
mod per_column;
mod profile;
mod radial;

pub use columns::Columns;
pub use radial::{Matern12, Matern32, Matern52, Rbf};
