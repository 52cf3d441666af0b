//! From a model and data to fitted parameters.

mod batches;
mod blocks;
mod corrections;
mod evaluator;
mod fit;
mod held_out;
mod loss;
mod network;
mod restarts;
mod run;
mod settings;
mod stages;
mod trainable;

pub(crate) use batches::Batches;
pub use loss::{Evidence, Loss};
pub use network::{Checkpoint, NetworkTraining};
pub(crate) use network::{check_weights, free_weights, has_network};
pub(crate) use run::Run;
pub use settings::{Progress, Training};
pub(crate) use stages::{Depth, Stages};
