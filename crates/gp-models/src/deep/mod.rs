//! Deep kernel learning: the kernel, its feature map, and the training of networks.
//!
//! A network fits its own training rows too well, so the likelihood there says that there is almost no
//! noise (Ober, Rasmussen and van der Wilk, 2021). Only other rows can tell. So several networks each
//! leave out a fold of the rows (`folds`). Those rows stop the training (`descent`), set the other
//! parameters (`calibration`, `scorer`), and weigh the networks against another model (`stacking`).

mod calibration;
mod checkpoint;
mod descent;
mod ensemble;
mod feature_map;
mod folds;
mod kernel;
mod scorer;
mod settings;
mod stacking;

pub use checkpoint::Checkpoint;
pub(crate) use checkpoint::NetworkState;
pub(crate) use descent::Constraint;
pub(crate) use ensemble::{Ensemble, Networks, as_regression};
pub use feature_map::FeatureMap;
pub use kernel::Deep;
pub use settings::NetworkTraining;
pub(crate) use settings::{FEW_ROWS, Plan, check_weights, free_weights, has_network};
