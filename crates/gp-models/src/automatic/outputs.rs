//! The trends and the seasons of several targets, which are found in each alone.

use std::time::Instant;

use faer::MatRef;
use gp_kernels::Parameters;
use gp_linalg::rows::select_rows;

use super::builder::{Automatic, Open};
use super::design::Design;
use super::has_room;
use super::trials::Trials;
use crate::any::AnyKernel;
use crate::data::{Data, present_rows};
use crate::inference::Solver;
use crate::model::{Gp, Observed};
use crate::training::Run;
use crate::training::policy::MOST_DIRECT_ROWS;

/// Every term gets a covariance between the outputs, so more of them would have too many parameters.
const MOST_OUTPUTS: usize = 6;

/// Only the kernel of a target's own search is used.
const KERNEL_ALONE: Open = Open { kernel: true, mean: false, noise: false, transform: false };

impl<L: Observed + Clone> Automatic<L> {
    /// The default kernel, with every trend and season that one of the targets `y` has. There is none if they have
    /// neither, or are too many for a search of each.
    pub(super) fn kernel_for_outputs(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        deadline: Option<Instant>,
        run: &mut Run<'_>,
    ) -> Option<AnyKernel> {
        let is_small = y.ncols() <= MOST_OUTPUTS && y.nrows() * y.ncols() <= MOST_DIRECT_ROWS;
        if !(self.open.kernel
            && is_small
            && self.model.0.solver == Solver::Auto
            && x.nrows() == y.nrows())
        {
            return None;
        }
        let unstarted = Gp::new(self.model.kernel().clone()).with_seed(self.model.0.seed).0;
        let mut joint: Option<Design> = None;
        for target in y.col_iter() {
            let present = present_rows(target);
            let [x, y] = [x, target.as_mat()].map(|all| select_rows(all, &present));
            let data = Data::new(x.as_ref(), y.as_ref(), None).ok();
            let Some(data) = data.filter(|data| has_room(data) && !data.is_constant()) else {
                continue;
            };
            let mut trials = Trials::new(KERNEL_ALONE, deadline, run, &data);
            trials.time?;
            let first = trials.first(&unstarted).ok()?;
            let joint = joint.get_or_insert_with(|| first.clone());
            let own = trials.improve(first);
            *joint = joint.joined(&trials.rivals(own)[0].1);
        }
        let mut kernel = joint.filter(|joint| !joint.is_plain())?.model.components.0;
        kernel.forget();
        Some(kernel)
    }
}
