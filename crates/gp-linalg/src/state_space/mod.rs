//! The Kalman filter, its smoother and their adjoint, for a series of any length in linear time.
//!
//! A state x moves from row to row as xᵢ = Aᵢ xᵢ₋₁ + N(0, Qᵢ), and row i observes yᵢ = hᵢᵀxᵢ + N(0, σᵢ²).
//! A [`Segment`] holds consecutive rows. The filter carries a [`Past`] forward through one segment after
//! another, and the smoother carries a [`Future`] back. So a long series needs memory for only one segment,
//! and for the `Past` at the start of each. The recursions are those of Durbin and Koopman (2012, chapter 4),
//! which invert no matrix and so allow a noise of zero.
//!
//! ```
//! use gp_linalg::faer::mat;
//! use gp_linalg::state_space::{Block, Future, Layout, Past, Segment, Steps};
//!
//! // A random walk with unit steps, seen twice through noise of variance 1.
//! let layout = Layout::new(&[Block { order: 1, copies: 1 }]);
//! let mut steps = Steps::zeros(&layout, 2);
//! [&mut steps.transitions, &mut steps.disturbances, &mut steps.loadings].map(|each| each.fill(1.0));
//! let mut segment = Segment::new(&layout);
//! segment.set_steps(&steps)?;
//! segment.record(&Past::new(&layout, 1), mat![[1.0], [3.0]].as_ref(), &[1.0, 1.0])?;
//! segment.smooth(&mut Future::new(&layout, 1));
//!
//! // The targets have the covariance K = [[2, 1], [1, 3]], so K⁻¹y = [0, 1].
//! assert!((segment.log_determinant() - 5f64.ln()).abs() < 1e-15);
//! assert!((segment.solution() - mat![[0.0], [1.0]]).norm_max() < 1e-15);
//! # Ok::<(), gp_linalg::LinalgError>(())
//! ```

mod adjoint;
mod algebra;
mod between;
mod filter;
mod layout;
mod segment;
mod simulate;
mod smoother;
mod spaces;

pub use between::Between;
pub use filter::Past;
pub use layout::{Block, Layout, Steps};
pub use segment::Segment;
pub use simulate::Simulation;
pub use smoother::Future;
