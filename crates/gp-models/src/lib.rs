#![doc = include_str!("../README.md")]

mod any;
mod automatic;
mod batches;
mod copies;
mod data;
mod deep;
mod error;
pub mod file;
mod fit;
mod inference;
pub mod likelihood;
mod memory;
mod model;
mod nearby;
mod normal;
mod objective;
mod observation;
mod outliers;
mod posterior;
mod recipe;
mod saved;
mod sites;
mod training;
mod uncertainty;
mod validation;
mod watch;

pub use any::AnyKernel;
pub use automatic::Automatic;
pub use batches::Trainer;
pub use data::AsMatrix;
pub use deep::{Checkpoint, Deep, FeatureMap, NetworkTraining};
pub use error::GpError;
pub use fit::Training;
pub use gp_kernels::ParseError;
pub use inference::sparse::Sparse;
pub use inference::{Solver, SolverKind};
pub use model::{BatchTraining, GaussianNoise, Gp, Objective, Observed, VariationalGp};
pub use objective::{Evidence, Loss};
pub use observation::{Mean, Noise, TargetTransform};
pub use posterior::{
    Finding, Function, InputGradients, Posterior, Prediction, Report, Scores, VariationalPosterior,
    VariationalPrediction,
};
pub use recipe::DeepRecipe;
pub use training::Progress;
pub use validation::{Fold, Folds};
pub use {
    faer, gp_kernels as kernels, gp_linalg as linalg, gp_nn as nn, gp_optim as optim, rand, rayon,
    serde,
};

/// The names that most programs need.
pub mod prelude {
    pub use faer::{Mat, MatRef, mat};
    pub use gp_kernels::{
        Categorical, Constant, Correlated, IntegratedRandomWalk, Kernel, Linear, Matern, Matern12,
        Matern32, Matern52, Oscillator, Param, Parameters, Periodic, Polynomial,
        PoweredExponential, Prior, RandomWalk, RationalQuadratic, Rbf, Rotated, Seasonal,
        SpectralMixture, Sphere, Transform, White,
    };
    pub use gp_nn::{Activation, Mlp};
    pub use gp_optim::{Adam, Clip, Lbfgs, Schedule, Sgd, Update};
    pub use rand::rngs::Xoshiro256PlusPlus;
    pub use rand::{RngExt, SeedableRng};

    pub use crate::likelihood::{
        Bernoulli, Binomial, Exposed, Gamma, NegativeBinomial, Poisson, Softmax, StudentT,
    };
    pub use crate::{
        AnyKernel, BatchTraining, Deep, DeepRecipe, Folds, Gp, GpError, Mean, NetworkTraining,
        Noise, Objective, Posterior, Prediction, Solver, Sparse, TargetTransform, Training,
        VariationalPosterior,
    };
}
