//! Gaussian densities by a Cholesky factorisation, in O(n³) time and O(n²) memory.
//!
//! [`Cholesky`] owns a factor. The functions work in place and take their scratch space from the caller, for training
//! loops. All read only the lower triangle of a symmetric matrix.

mod cholesky;
mod factor;
mod objective;
mod solve;

pub use cholesky::Cholesky;
pub use objective::{
    leave_one_out_in_place, leave_one_out_scratch, log_density_in_place, log_density_scratch,
};
