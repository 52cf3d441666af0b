//! What can be done with a matrix whose entries can be read, as well as its products.

mod entries;
mod nearest;
mod pivoted;
mod preconditioner;
mod sparse_factor;

pub use entries::{Entries, Noisy};
pub use nearest::Nearest;
pub use pivoted::PivotedCholesky;
pub use preconditioner::Preconditioner;
