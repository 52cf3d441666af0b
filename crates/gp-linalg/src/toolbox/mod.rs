//! More that products alone can give, for any symmetric operator.

mod eigen;
mod function;
mod trace;

pub use eigen::{Eigenpairs, Extreme};
pub use function::MatrixFunction;
pub use trace::TraceEstimator;
