//! What can be done with a matrix whose entries can be read, as well as its products.

mod entries;
mod pivoted;
mod preconditioner;
mod screening;

pub(crate) use entries::check_variances;
pub use entries::{Entries, Noisy};
pub use pivoted::PivotedCholesky;
pub use preconditioner::Preconditioner;
pub(crate) use screening::unscreened;
