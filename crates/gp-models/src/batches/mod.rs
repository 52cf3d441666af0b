//! The stochastic variational GP (Hensman, Fusi and Lawrence, 2013). It keeps a distribution of the
//! inducing values in place of a site for each row, so it needs only a batch of rows at a time.

mod bound;
mod steps;
mod trainer;

use bound::{Bound, Pass};
pub(crate) use steps::train;
pub use trainer::Trainer;

use crate::data::Data;
use crate::error::GpError;
use crate::inference::sparse::Distribution;
use crate::model::Model;
use crate::objective::Evidence;
use crate::watch::UNWATCHED;

/// The bound on all the rows at this distribution, and its gradient.
pub(crate) fn evidence(
    model: &Model<'_>,
    distribution: &Distribution,
    data: &Data,
) -> Result<Evidence, GpError> {
    let pass = Pass { scale: 1.0, with_gradient: true, natural: None, watch: &UNWATCHED };
    Bound::new(model, 0.0).pass(model, distribution, data, pass)
}
