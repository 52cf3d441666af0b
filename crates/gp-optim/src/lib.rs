#![doc = include_str!("../README.md")]

mod bounded;
mod corrections;
mod descent;
mod error;
mod hamiltonian;
mod infinity;
mod lbfgs;
mod minimiser;
pub mod roots;
mod rules;
mod schedule;
mod vector;

pub use bounded::Bounded;
pub use corrections::{Corrections, Surrogate, Tilt};
pub use descent::Descent;
pub use error::OptimError;
pub use hamiltonian::Hamiltonian;
use infinity::number_or_infinity;
pub use lbfgs::Lbfgs;
pub use minimiser::{Minimiser, Progress, Report, Stop, ValueAndGradient};
pub use rules::{Adam, Chain, Clip, Sgd, Update};
pub use schedule::Schedule;
