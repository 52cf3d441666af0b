#![doc = include_str!("../README.md")]

pub mod dense;
mod density;
mod error;
mod estimate;
mod krylov;
mod low_rank;
mod neighbours;
mod operator;
mod precondition;
mod probes;
mod row_major;
#[doc(hidden)]
pub mod rows;
pub mod state_space;
mod threads;
mod toolbox;
mod variance_bound;
mod vector;

pub use dense::Cholesky;
pub use density::{Iterative, LanczosDensity, LogDensity, WeightsEstimate, gaussian};
pub use error::LinalgError;
pub use estimate::Estimate;
pub use krylov::{Cg, Lanczos, Quadrature, Solution, Steps};
pub use low_rank::LowRank;
pub use neighbours::{
    Approximation, KdTree, Kriging, Limits, Neighbourhood, Neighbours, Sequence, Vecchia,
    VecchiaDensity, VecchiaDerivatives,
};
pub use operator::{Differentiable, Operator, operator};
pub use precondition::{Entries, Noisy, PivotedCholesky, Preconditioner};
pub use probes::Probes;
pub use threads::{Threads, work};
pub use toolbox::{Eigenpairs, Extreme, MatrixFunction, TraceEstimator};
pub use variance_bound::{VarianceBound, rounding_level};
pub use vector::inner;
pub use {dyn_stack, faer, rand, rayon};
