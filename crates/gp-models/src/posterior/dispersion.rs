//! Whether counts vary as much as their likelihood says.

use gp_kernels::Kernel;
use gp_linalg::rows::select_rows;

use super::Posterior;
use crate::data::sample_rows;
use crate::error::GpError;
use crate::likelihood::{LEAST_VARIANCE, Latent};
use crate::model::Observed;

/// This many rows give it to about a tenth.
const ROWS: usize = 500;

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// Pearson's dispersion: how many times more the training targets vary about the fit than the likelihood allows.
    /// Well above 1, intervals are too narrow. It is estimated on up to 500 rows. A short lengthscale can hide
    /// scatter from it, and the summary says when that may be so.
    ///
    /// It is given for whole numbers whose likelihood has no parameter of its own, such as Poisson and binomial
    /// ones, by a posterior that holds its rows.
    pub fn dispersion(&self) -> Result<Option<f64>, GpError> {
        Ok(self.dispersion_and_leverage()?.map(|(dispersion, _)| dispersion))
    }

    /// With it, the share of the rows' own scatter that the fit has taken for signal.
    pub(super) fn dispersion_and_leverage(&self) -> Result<Option<(f64, f64)>, GpError> {
        let model = self.model.0.erased();
        let sites = self.state.solved.get().and_then(|solved| solved.sites.as_ref());
        let (Some(likelihood), Some(sites)) = (model.likelihood(), sites) else { return Ok(None) };
        if !likelihood.is_discrete()
            || likelihood.classes().is_some()
            || likelihood.parameter_count() > 0
        {
            return Ok(None);
        }
        let data = &self.state.data;
        let rows = sample_rows(data.rows(), ROWS, model.seed);
        let fitted = self.state.predict(model, select_rows(data.x.as_ref(), &rows).as_ref())?;
        let mut squares = 0.0;
        let mut freedom = 0.0;
        for (i, &row) in rows.iter().enumerate() {
            let f = Latent { mean: &fitted.latent_mean[i..=i], variance: &[LEAST_VARIANCE] };
            let moments = likelihood.for_row(data.y.as_ref(), row, |own| own.moments(f));
            let Some((mean, variance)) = moments else { return Ok(None) };
            squares += (data.y[(row, 0)] - mean).powi(2) / variance;
            // A row's leverage is the share of its own error that the fit has taken up.
            freedom += (1.0 - sites.precisions[(row, 0)] * fitted.latent_variance[i]).max(0.0);
        }
        let dispersion = squares / freedom;
        Ok(dispersion.is_finite().then_some((dispersion, 1.0 - freedom / rows.len() as f64)))
    }
}
