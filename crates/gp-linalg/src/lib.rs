#![doc = include_str!("../README.md")]

pub mod dense;
mod density;
mod error;
mod estimate;
mod krylov;
mod operator;
mod probes;
mod threads;
mod vector;

pub use dense::Cholesky;
pub use density::{LanczosDensity, LogDensity};
pub use error::LinalgError;
pub use estimate::Estimate;
pub use krylov::{Cg, Lanczos, Quadrature, Solution, Steps};
pub use operator::{Differentiable, Operator, operator};
pub use probes::Probes;
pub use threads::parallelism;
pub use {dyn_stack, faer, rand};
