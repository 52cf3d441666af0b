#![doc = include_str!("../README.md")]

mod descent;
mod error;
mod lbfgs;
mod minimiser;
mod rules;
mod schedule;

pub use descent::Descent;
pub use error::OptimError;
pub use lbfgs::Lbfgs;
pub use minimiser::{Minimiser, Progress, Report, Stop, ValueAndGradient};
pub use rules::{Adam, Chain, Clip, Sgd, Update};
pub use schedule::Schedule;
