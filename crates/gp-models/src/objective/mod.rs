//! A model's training objective and its gradient, by whichever solver.

mod evaluator;
mod evidence;
mod loss;

pub(crate) use evaluator::Evaluator;
pub use evidence::Evidence;
pub use loss::Loss;
