#![doc = include_str!("../README.md")]

pub mod dense;
mod density;
mod error;
mod estimate;
mod krylov;
mod operator;
mod precondition;
mod probes;
mod threads;
mod toolbox;
mod vector;

pub use dense::Cholesky;
pub use density::{Iterative, LanczosDensity, LogDensity, WeightsEstimate};
pub use error::LinalgError;
pub use estimate::Estimate;
pub use krylov::{Cg, Lanczos, Quadrature, Solution, Steps};
pub use operator::{Differentiable, Operator, operator};
pub use precondition::{Entries, Nearest, Noisy, PivotedCholesky, Preconditioner};
pub use probes::Probes;
pub use threads::Threads;
pub use toolbox::{Eigenpairs, Extreme, MatrixFunction, TraceEstimator};
pub use {dyn_stack, faer, rand, rayon};
