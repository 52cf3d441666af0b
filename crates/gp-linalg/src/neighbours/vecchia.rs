use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::pattern::Reach;
use super::pivots::Pivots;
use super::{KdTree, Pattern};
use crate::{Entries, LinalgError};

/// The sizes of a low-rank plus nearest-neighbour approximation, and how good it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Approximation {
    /// The number of pivots.
    pub rank: usize,
    /// The least number of neighbours that a row is regressed on. Most rows get several times as many.
    pub neighbours: usize,
    /// What it loses of the log-density, in nats a row: the Kullback–Leibler divergence from the exact
    /// density, as measured on a sample of the rows.
    pub error: f64,
}

/// A choice of pivots and of each row's neighbours, which [`Neighbours::plan`](super::Neighbours::plan)
/// makes. It gives a [density](super::VecchiaDensity) to any covariance on the same rows, and that density
/// is a smooth function of the covariance. A clone shares its memory.
#[derive(Clone, Debug)]
pub struct Vecchia(pub(super) Arc<Plan>);

#[derive(Debug)]
pub(super) struct Plan {
    pub tree: KdTree,
    pub pivots: Pivots,
    pub reach: Reach,
    pub error: f64,
    pub work: f64,
    pub earlier: OnceLock<Arc<Pattern>>,
    pub around: OnceLock<Arc<Pattern>>,
}

impl Vecchia {
    /// Its sizes, and its error at the covariance that it was planned for.
    pub fn approximation(&self) -> Approximation {
        let Plan { pivots, reach, error, .. } = &*self.0;
        Approximation { rank: pivots.rows.len(), neighbours: reach.neighbours, error: *error }
    }

    /// The rows that the low-rank part passes through.
    pub fn pivots(&self) -> &[usize] {
        &self.0.pivots.rows
    }

    /// The number of rows.
    pub fn size(&self) -> usize {
        self.0.tree.rows().len()
    }

    /// About the multiply-adds of one value of the density.
    pub fn work(&self) -> f64 {
        self.0.work
    }

    pub(super) fn earlier(&self, matrix: &dyn Entries) -> Result<&Arc<Pattern>, LinalgError> {
        on_first_use(&self.0.earlier, || Pattern::earlier(&self.0.tree, self.0.reach, matrix))
    }

    /// A row has twice as many neighbours on all sides as it has before it.
    pub(super) fn around(&self, matrix: &dyn Entries) -> Result<&Arc<Pattern>, LinalgError> {
        let reach = Reach { neighbours: 2 * self.0.reach.neighbours, ..self.0.reach };
        on_first_use(&self.0.around, || Pattern::around(&self.0.tree, reach, matrix))
    }
}

fn on_first_use(
    slot: &OnceLock<Arc<Pattern>>,
    build: impl FnOnce() -> Result<Pattern, LinalgError>,
) -> Result<&Arc<Pattern>, LinalgError> {
    if let Some(pattern) = slot.get() {
        return Ok(pattern);
    }
    // Built outside the lock: a thread that waits in the pool may take up a job that comes here.
    let pattern = Arc::new(build()?);
    Ok(slot.get_or_init(|| pattern))
}
