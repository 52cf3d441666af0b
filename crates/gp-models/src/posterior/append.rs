use gp_kernels::Kernel;
use gp_linalg::rows::push_rows;

use super::{Member, Posterior, Solved, State};
use crate::copies::{Copies, Digests};
use crate::data::{AsMatrix, Data};
use crate::error::{GpError, require};
use crate::model::{Model, Observed};
use crate::watch::UNWATCHED;

/// A member that falls this many nats behind the best is dropped.
const HOPELESS: f64 = 30.0;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// Conditions on more rows, at the same parameters. With Gaussian noise, a row costs O(n²) by Cholesky, and
    /// O(1) on average at the end of a [time series](crate::Solver::StateSpace). Otherwise it solves again, and
    /// chooses inducing points again unless they were given or learned. An average over parameters is weighted
    /// by how well each draw predicted the new rows. After an error, the posterior is as it was.
    pub fn append(&mut self, x: impl AsMatrix, y: impl AsMatrix) -> Result<(), GpError> {
        require(
            self.model.0.observation.noise.known.is_none(),
            "this model's noise is known by row; use `append_with_noise`",
        )?;
        self.inputs(x.as_matrix().subrows(0, 0))?;
        let more = self.model.0.erased().data(x.as_matrix(), y.as_matrix())?;
        self.append_rows(more)
    }

    fn append_rows(&mut self, more: Data) -> Result<(), GpError> {
        self.state.require_rows()?;
        self.state.data.check_like(&more)?;
        let counted = &self.state.data;
        let old = counted.rows();
        let may_copy = self.model.0.erased().drops_copies()
            && self.digests.get_or_insert_with(|| Digests::new(counted)).insert(&more);
        let (sources, kept) = if may_copy {
            Copies::separate_more(counted, self.copies.as_ref(), &more)
        } else {
            ((old..old + more.rows()).collect(), more.clone())
        };
        if kept.rows() > 0 {
            self.state.append(&mut self.model.0, &kept)?;
            self.append_to_members(&kept);
        }
        Copies::note_more(&mut self.copies, &self.state.data, &more, sources, kept.rows());
        if let Some(copies) = &self.copies {
            self.state.report.copies = copies.all.rows() - self.state.data.rows();
        }
        Ok(())
    }

    /// Weighs each member by Bayes's rule. One under which the rows cannot be solved for has no weight.
    fn append_to_members(&mut self, more: &Data) {
        let log_weight = |Member { weight, model, state }: &mut Member<K, L>| {
            let before = state.log_evidence();
            let outcome = state.append(&mut model.0, more);
            outcome.map_or(f64::NEG_INFINITY, |()| weight.ln() + state.log_evidence() - before)
        };
        let log_weights: Vec<f64> = self.members.iter_mut().map(log_weight).collect();
        let best = log_weights.iter().copied().fold(f64::MIN, f64::max);
        for (member, own) in self.members.iter_mut().zip(log_weights) {
            member.weight = if own > best - HOPELESS { (own - best).exp() } else { 0.0 };
        }
        self.members.retain(|member| member.weight > 0.0);
        let total: f64 = self.members.iter().map(|member| member.weight).sum();
        self.members.iter_mut().for_each(|member| member.weight /= total);
    }
}

impl<K: Kernel> Posterior<K> {
    /// [`Self::append`] for a model with [`Noise::per_row`](crate::Noise::per_row), given the new
    /// rows' standard deviations.
    pub fn append_with_noise(
        &mut self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        stds: &[f64],
    ) -> Result<(), GpError> {
        require(
            self.model.0.observation.noise.known.is_some(),
            "this model's noise is the same for every row; use `append`",
        )?;
        let more =
            self.model.0.erased().data_with_noise(x.as_matrix(), y.as_matrix(), Some(stds))?;
        self.append_rows(more)?;
        let members = self.members.iter_mut().map(|member| &mut member.model);
        for model in members.chain([&mut self.model]) {
            model.0.observation.noise.known.get_or_insert_default().extend(stds);
        }
        Ok(())
    }
}

impl State {
    fn append(&mut self, model: &mut Model<'_>, more: &Data) -> Result<(), GpError> {
        if self.extend(model, more)? {
            return Ok(());
        }
        let mut data = self.data.clone();
        data.extend(more);
        model.guess(&mut data);
        let known = self.solved.get().and_then(|solved| solved.sites.as_ref());
        let sites = known.zip(model.guessed_sites(&data)).map(|(known, all)| known.extended(all));
        let mut grown = Self::deferred(data, self.report.clone());
        // The old inducing points may not cover the new rows.
        let before = (model.inducing.clone(), model.takes_neighbours);
        model.inducing.take_if(|points| !(points.given || points.learn));
        let outcome = model.settle_solver(&grown.data, &UNWATCHED).and_then(|profile| {
            grown.report.solver = profile.kind;
            grown.solve(model, model.solver, sites, &UNWATCHED)
        });
        outcome
            .inspect_err(|_| (model.inducing, model.takes_neighbours) = before)
            .map(|()| *self = grown)
    }

    /// Takes the rows in without solving again, if its solver can. If not, it is as it was.
    fn extend(&mut self, model: &Model<'_>, more: &Data) -> Result<bool, GpError> {
        let Some(solved) = self.solved.get_mut().filter(|solved| solved.sites.is_none()) else {
            return Ok(false);
        };
        let old = self.data.rows();
        let added = model.regression(more, None)?;
        let Solved { parts, regression, log_jacobian, .. } = solved;
        self.data.extend(more);
        push_rows(&mut regression.residuals, added.residuals.as_ref());
        push_rows(&mut regression.noise, added.noise.as_ref());
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        let keeps_solver =
            model.profile(&self.data).is_ok_and(|own| own.kind == self.report.solver);
        let outcome =
            if keeps_solver { parts[0].extend(regression.problem(common, 0)) } else { Ok(None) };
        if let Ok(Some(mut estimate)) = outcome {
            *log_jacobian += model.observation.log_jacobian(more);
            estimate.value += *log_jacobian;
            self.known_noise.take();
            self.report.record(estimate);
            return Ok(true);
        }
        self.data.truncate(old);
        for matrix in [&mut regression.residuals, &mut regression.noise] {
            matrix.truncate(old, matrix.ncols());
        }
        if outcome.is_err() {
            // The solver may have taken the rows before the mean's part failed.
            self.solve(model, model.solver, None, &UNWATCHED)?;
        }
        outcome.map(|_| false)
    }
}
