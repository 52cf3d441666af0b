//! From a model and data to fitted parameters.

mod blocks;
mod corrections;
mod evaluator;
mod fit;
mod loss;
mod restarts;
mod run;
mod settings;

pub(crate) use evaluator::lanczos_with_probes;
pub use loss::{Evidence, Loss};
pub use settings::{Progress, Training};
