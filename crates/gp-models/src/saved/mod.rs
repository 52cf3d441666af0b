//! The saved form, which `docs/saving.md` describes.
//!
//! The types in `records` are the format, and are frozen: a later version may add fields at the end
//! of one, and nothing else. The working types convert to and from them here, and are free to change.

mod kernel;
mod matrix;
mod methods;
mod model;
mod posterior;
mod records;
mod seal;
mod summary;
mod version;
