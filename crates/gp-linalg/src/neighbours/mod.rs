//! Low rank plus nearest neighbours: the full-scale form of Vecchia's (1988) approximation.
//!
//! A covariance K + D is split into F Fᵀ, which passes through a few pivots, and the remainder
//! R = K − F Fᵀ + D. Each row of R is regressed on near rows that come before it, which gives a sparse
//! B with R⁻¹ ≈ BᵀB. The same P = F Fᵀ + (BᵀB)⁻¹ is a density of its own, and a preconditioner.

mod density;
mod kriging;
mod nearest;
mod pattern;
mod pivots;
mod prober;
mod remainder;
mod sequence;
mod sizing;
mod sparse_factor;
mod tree;
mod vecchia;
mod woodbury;

pub use density::{VecchiaDensity, VecchiaDerivatives};
pub use kriging::{Kriging, Neighbourhood};
pub(crate) use nearest::Nearest;
pub(crate) use pattern::{Pattern, Reach};
pub(crate) use remainder::Remainder;
pub use sequence::Sequence;
pub use sizing::{Limits, Neighbours};
pub(crate) use sparse_factor::SparseFactor;
pub use tree::KdTree;
pub use vecchia::{Approximation, Vecchia};
pub(crate) use woodbury::Woodbury;
