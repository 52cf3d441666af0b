//! Deep kernel learning: the kernel, its feature map, and the training of a network.

mod feature_map;
mod held_out;
mod kernel;
mod training;

pub use feature_map::FeatureMap;
pub use kernel::Deep;
pub use training::{Checkpoint, NetworkTraining};
pub(crate) use training::{check_weights, free_weights, has_network};
