//! Deep kernel learning.

mod feature_map;
mod kernel;

pub use feature_map::FeatureMap;
pub use kernel::Deep;
