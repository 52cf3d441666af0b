#![doc = include_str!("../README.md")]

mod engine;
mod error;
mod formulas;
mod kernel;
mod kernels;
pub mod params;
mod simd;
mod start;
mod state_space;

pub use engine::{Adjoint, Encoding, Leaves, Points, RandomFunction, Weights};
pub use error::KernelError;
pub use kernel::{Gradient, Kernel, check_gradient};
pub use kernels::*;
pub use params::{Param, Parameters, Prior, Role, Transform};
pub use simd::{VectorWidth, exp_in_place};
pub use start::{Cycle, Start, Survey, even_step, mean_and_spread};
pub use state_space::StateSpace;
pub use {faer, rayon, serde};
