//! Deep kernel learning.

mod feature_map;
mod kernel;
mod recipe;

pub use feature_map::FeatureMap;
pub use kernel::Deep;
pub use recipe::DeepRecipe;
