//! From a model and data to fitted parameters.

mod evaluator;
mod fit;
mod loss;
mod restarts;
mod run;
mod settings;

pub use loss::{Evidence, Loss};
pub use settings::{Progress, Training};
