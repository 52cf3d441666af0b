//! The rows nearest to a point, whatever the kernel takes to be near.

use faer::{Mat, MatRef, RowRef};
use gp_kernels::Start;
use gp_linalg::KdTree;

use crate::error::GpError;

/// Rows, with each column in units of its own spread. A constant column is ignored.
#[derive(Clone, Debug)]
pub(crate) struct Nearby {
    tree: KdTree,
    /// Each column's origin, and the factor on it.
    frame: Vec<(f64, f64)>,
}

/// A place beyond this many spreads is held there, so that squared distances stay finite.
const FARTHEST: f64 = 1e100;

fn place(value: f64, (origin, factor): (f64, f64)) -> f64 {
    if factor > 0.0 { ((value - origin) * factor).clamp(-FARTHEST, FARTHEST) } else { 0.0 }
}

impl Nearby {
    /// `x` has at least one row.
    pub fn new(x: MatRef<'_, f64>) -> Result<Self, GpError> {
        let spreads = Start::new(x, x.col(0), 1.0, 0).spreads();
        let factor = |spread: f64| if spread.is_normal() { spread.recip() } else { 0.0 };
        let frame: Vec<_> = x.row(0).iter().copied().zip(spreads.into_iter().map(factor)).collect();
        let places = Mat::from_fn(x.nrows(), x.ncols(), |i, k| place(x[(i, k)], frame[k]));
        Ok(Self { tree: KdTree::new(places.as_ref())?, frame })
    }

    /// At most `count` rows, the nearest first.
    pub fn rows(&self, point: RowRef<'_, f64>, count: usize) -> Vec<usize> {
        let places = point.iter().zip(&self.frame).map(|(&value, &frame)| place(value, frame));
        self.tree.nearest(&places.collect::<Vec<_>>(), count)
    }
}
