#![doc = include_str!("../README.md")]

mod activation;
mod block;
mod error;
mod mlp;
mod pass;

pub use activation::Activation;
pub use error::NnError;
pub use mlp::{Init, Mlp};
pub use pass::Tape;
pub use {faer, rand, rayon};
