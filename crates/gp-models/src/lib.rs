#![doc = include_str!("../README.md")]

mod any;
mod data;
mod deep;
mod error;
pub mod likelihood;
mod model;
mod normal;
mod posterior;
mod solver;
mod sparse;
mod training;
mod variational;

pub use any::{AnyKernel, ParseError};
pub use data::AsMatrix;
pub use deep::{Deep, DeepRecipe, FeatureMap};
pub use error::GpError;
pub use model::{Gp, Mean, Noise, Objective};
pub use posterior::{InputGradients, Posterior, Prediction, Report};
pub use solver::{Solver, SolverKind};
pub use sparse::Sparse;
pub use training::{Checkpoint, Evidence, Loss, NetworkTraining, Progress, Training};
pub use variational::{
    BatchTraining, Trainer, VariationalGp, VariationalPosterior, VariationalPrediction,
};
pub use {
    faer, gp_kernels as kernels, gp_linalg as linalg, gp_nn as nn, gp_optim as optim, rand, rayon,
    serde,
};

/// The names that most programs need.
pub mod prelude {
    pub use faer::{Mat, MatRef, mat};
    pub use gp_kernels::{
        Constant, Kernel, Linear, Matern12, Matern32, Matern52, Param, Parameters, Periodic,
        Polynomial, PoweredExponential, Prior, RationalQuadratic, Rbf, SpectralMixture, Transform,
        White,
    };
    pub use gp_nn::{Activation, Mlp};
    pub use gp_optim::{Adam, Clip, Lbfgs, Schedule, Sgd, Update};
    pub use rand::rngs::Xoshiro256PlusPlus;
    pub use rand::{RngExt, SeedableRng};

    pub use crate::likelihood::{Bernoulli, Poisson, Softmax, StudentT};
    pub use crate::{
        AnyKernel, BatchTraining, Deep, DeepRecipe, Gp, GpError, Mean, NetworkTraining, Noise,
        Objective, Posterior, Prediction, Solver, Sparse, Training, VariationalPosterior,
    };
}
