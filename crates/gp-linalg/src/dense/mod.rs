//! Gaussian densities by a Cholesky factorisation, in O(n³) time and O(n²) memory.
//!
//! [`Cholesky`] owns a factor. The functions work in place and take their scratch space from the
//! caller, and a [`Workspace`] keeps that space for a training loop. All read only the lower
//! triangle of a symmetric matrix.

mod cholesky;
mod eigen;
mod factor;
mod kronecker;
mod objective;
mod solve;
mod substitution;
mod workspace;

pub use cholesky::Cholesky;
pub use eigen::symmetric_eigen;
pub(crate) use factor::{extend_in_place, factor_in_place};
pub use kronecker::Kronecker;
pub use objective::{
    leave_one_out_in_place, leave_one_out_scratch, log_density_in_place, log_density_scratch,
};
pub use workspace::Workspace;
