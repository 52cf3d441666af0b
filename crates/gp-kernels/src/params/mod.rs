//! Named parameters, and their map to the free vector that an optimiser moves.
//!
//! A [`Param`] holds a value in the user's units. Anything made of them implements
//! [`Parameters`], usually through [`parameters!`](crate::parameters), and that one traversal
//! fixes the names, the layout of gradients and the free vector.

mod param;
mod prior;
mod role;
mod set;
mod transform;
mod walk;

pub use param::Param;
pub use prior::Prior;
pub use role::Role;
pub use set::Parameters;
pub use transform::Transform;
pub use walk::{Entry, EntryMut, Walk};
