//! The work on pairs of points, written once for all kernels.

mod adjoint;
mod covariance;
mod encoding;
mod evaluate;
mod finite_rank;
mod formula;
mod points;
mod product;
mod pullback;
mod random;
mod rough;
mod schedule;
mod tile;

pub use adjoint::{Adjoint, Leaves};
pub use encoding::Encoding;
pub(crate) use encoding::Operation;
pub(crate) use formula::{Formula, Pair, RandomFeatures, Sink};
pub use points::Points;
pub use pullback::Weights;
pub use random::RandomFunction;
pub(crate) use tile::{Lane, TILE, Tile, multiply_and_sum, view, view_mut};
