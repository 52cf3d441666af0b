//! A kernel's state-space form, in the terms that the filter takes.

use faer::MatRef;
use gp_kernels::{Kernel, Points, StateSpace};
use gp_linalg::state_space::{Block, Layout, Steps};

use crate::error::GpError;

/// A segment's covariances should take about this many numbers, to stay in a core's cache. It has at least
/// the first number of rows, so that the states kept between segments are few, and at most the second.
const SEGMENT_NUMBERS: usize = 1 << 15;
const SEGMENT_ROWS: [usize; 2] = [48, 1000];

#[derive(Clone, Debug)]
pub(super) struct Dynamics {
    pub form: StateSpace,
    pub layout: Layout,
}

impl Dynamics {
    /// Those of a kernel on inputs like `x`, which has rows.
    pub fn new(kernel: &dyn Kernel, x: MatRef<'_, f64>) -> Result<Self, GpError> {
        // The median of three, which one stray row cannot move.
        let typical = |k: usize| {
            let mut values = [0, x.nrows() / 2, x.nrows() - 1].map(|i| x[(i, k)]);
            values.sort_by(f64::total_cmp);
            values[1]
        };
        let origin: Vec<f64> = (0..x.ncols()).map(typical).collect();
        let form = kernel.state_space(&origin)?;
        let blocks: Vec<_> = form.blocks().map(|(order, copies)| Block { order, copies }).collect();
        Ok(Self { layout: Layout::new(&blocks), form })
    }

    /// The same, after the checks that any solver makes of the kernel's parameters.
    pub fn checked(kernel: &dyn Kernel, x: MatRef<'_, f64>) -> Result<Self, GpError> {
        Points::new(kernel, x.subrows(0, 1))?;
        Self::new(kernel, x)
    }

    pub fn segment_rows(&self) -> usize {
        (SEGMENT_NUMBERS / self.layout.size().pow(2)).clamp(SEGMENT_ROWS[0], SEGMENT_ROWS[1])
    }

    /// The steps `from` some times `to` others, where the inputs are `x`.
    pub fn steps(&self, from: &[f64], to: &[f64], x: MatRef<'_, f64>) -> Steps {
        let [transitions, disturbances] = self.form.motion(from, to);
        Steps { transitions, disturbances, loadings: self.form.loadings(x) }
    }

    pub fn times<'a>(&self, x: MatRef<'a, f64>) -> faer::ColRef<'a, f64> {
        x.col(self.form.time_column())
    }
}
