//! The work on pairs of points, written once for all kernels.

mod adjoint;
mod covariance;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(not(feature = "cuda"))]
#[path = "no_cuda.rs"]
mod cuda;
mod encoding;
mod evaluate;
mod finite_rank;
mod formula;
mod points;
mod product;
mod pullback;
mod random;
mod schedule;
mod tile;

pub use adjoint::{Adjoint, Leaves};
pub(crate) use cuda::gpu_name;
pub use encoding::Encoding;
pub(crate) use encoding::Operation;
pub(crate) use formula::{BuiltIn, Formula, Pair, Sink};
pub use points::Points;
pub use pullback::Weights;
pub use random::RandomFunction;
pub(crate) use tile::{Lane, TILE, Tile, multiply_and_sum, view, view_mut};
