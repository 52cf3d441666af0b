//! Methods that see a matrix only through its products.

mod adjoint;
mod batch;
mod cg;
mod column;
mod lanczos;
mod quadrature;
mod tridiagonal;

pub(crate) use batch::Batch;
pub use cg::{Cg, Solution};
pub(crate) use column::Column;
pub use lanczos::Lanczos;
pub use quadrature::{Quadrature, Steps};

/// The steps at which to test for convergence: each is half as many again, and the last is `most`.
///
/// One step's change says little about a slow tail. The change over a third of all the steps is
/// comparable to what remains.
pub(crate) fn checkpoints(most: usize) -> impl Iterator<Item = usize> {
    let falling = std::iter::successors(Some(most), |&steps| {
        (steps > 4 || (steps == most && most > 1)).then(|| steps - steps.div_ceil(3))
    });
    falling.collect::<Vec<_>>().into_iter().rev()
}
