//! Methods that see a matrix only through its products.

mod adjoint;
mod cg;
mod lanczos;
mod quadrature;
mod tridiagonal;

pub use cg::{Cg, Solution};
pub use lanczos::Lanczos;
pub use quadrature::{Quadrature, Steps};
