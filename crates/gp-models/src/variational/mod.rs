//! The stochastic variational GP (Hensman, Fusi and Lawrence, 2013), for any likelihood.

mod belief;
mod bound;
mod model;
mod outliers;
mod posterior;
mod prediction;
mod train;

pub use model::{BatchTraining, VariationalGp};
pub use posterior::VariationalPosterior;
pub use prediction::VariationalPrediction;
pub use train::Trainer;
