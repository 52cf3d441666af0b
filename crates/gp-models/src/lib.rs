#![doc = include_str!("../README.md")]

mod data;
mod deep;
mod error;
mod model;
mod posterior;
mod solver;
mod training;

pub use data::AsMatrix;
pub use deep::{Deep, FeatureMap};
pub use error::GpError;
pub use model::{Gp, Mean, Noise};
pub use posterior::{Posterior, Prediction, Report};
pub use solver::Solver;
pub use training::{Evidence, Loss, Progress, Training};
pub use {faer, gp_kernels as kernels, gp_linalg as linalg, gp_nn as nn, gp_optim as optim, rand};

/// The names that most programs need.
pub mod prelude {
    pub use faer::{Mat, MatRef, mat};
    pub use gp_kernels::{
        Kernel, Matern12, Matern32, Matern52, Param, Parameters, Prior, Rbf, Transform,
    };
    pub use gp_nn::{Activation, Mlp};
    pub use gp_optim::{Adam, Clip, Lbfgs, Schedule, Sgd, Update};
    pub use rand::rngs::Xoshiro256PlusPlus;
    pub use rand::{RngExt, SeedableRng};

    pub use crate::{Deep, Gp, GpError, Mean, Noise, Posterior, Prediction, Solver, Training};
}
