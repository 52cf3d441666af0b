//! The evidence lower bound, scale · Σ E[ln p(y | f)] − KL, streamed over the rows.
//!
//! With a = L⁻¹k, a row's latent value has the mean m(x) + aᵀβ and the variance
//! k(x, x) − |a|² + aᵀΛ⁻¹a. The likelihood's slopes by those two give both the gradient and the
//! sites of a natural-gradient step.

use faer::{Accum, Mat, MatRef};
use gp_kernels::{KernelError, Parameters};
use gp_linalg::Threads;
use rayon::prelude::*;

use super::belief::{Belief, Sites};
use crate::data::{Data, zeroed};
use crate::likelihood::{Latent, LatentSlopes, Likelihood};
use crate::model::Model;
use crate::sparse::{Projector, sandwich};
use crate::{AsMatrix, Evidence, GpError, SolverKind};

/// A model whose types have been erased.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub prior: &'a Model<'a>,
    pub likelihood: &'a dyn Likelihood,
    pub belief: &'a Belief,
}

/// The buffers of a pass, which are kept from step to step.
pub(super) struct Bound {
    projector: Projector,
    /// L_Λ⁻¹A for each latent function.
    spreads: Vec<Mat<f64>>,
    by_whitened: Mat<f64>,
    scaled: Mat<f64>,
    pub jitter: f64,
}

/// A chunk's numbers for each latent function, with a column for each row.
struct Marginals {
    /// aᵀβ, without the mean function.
    means: Mat<f64>,
    by_means: Mat<f64>,
    by_variances: Mat<f64>,
}

impl Bound {
    pub fn new(jitter: f64) -> Self {
        Self {
            projector: Projector::new(),
            spreads: Vec::new(),
            by_whitened: Mat::new(),
            scaled: Mat::new(),
            jitter,
        }
    }

    /// The bound, with its gradient if asked, in the layout of the kernel, the inducing points, the
    /// mean and the likelihood. The rows' sites are added to `sites`.
    pub fn pass(
        &mut self,
        parts: Parts<'_>,
        data: &Data,
        scale: f64,
        with_gradient: bool,
        mut sites: Option<&mut Sites>,
    ) -> Result<Evidence, GpError> {
        let Parts { prior, likelihood, belief } = parts;
        likelihood.validate()?;
        self.projector.begin(prior, &mut self.jitter)?;
        let m = self.projector.points.len();
        KernelError::check_size("rows of the variational mean", m, belief.means.nrows())?;
        let mut gradients = [
            prior.kernel.parameter_count(),
            prior.inducing.parameter_count(),
            prior.mean.parameter_count(),
            likelihood.parameter_count(),
        ]
        .map(|len| vec![0.0; len]);
        let [by_kernel, by_inducing, by_mean, by_likelihood] = &mut gradients;
        let mut value = -belief.divergence();
        let mut by_root = Mat::zeros(m, m);

        for (first, rows) in Projector::chunks(data.rows()) {
            let x = data.x.subrows(first, rows);
            let y = &data.y.col_as_slice(0)[first..][..rows];
            let marginals = self.expectations(parts, x, y, scale, &mut value, by_likelihood)?;
            if let Some(sites) = &mut sites {
                self.add_sites(&marginals, sites);
            }
            if with_gradient {
                prior.mean.pull_back(x, marginals.by_means.transpose(), by_mean);
                self.pull_back_whitened(belief, &marginals);
                // A = L⁻¹K_uf passes its derivative Ā on to K_uf, and to L through Ā Aᵀ.
                Threads::all().add_lower(
                    by_root.as_mut(),
                    self.by_whitened.as_ref(),
                    self.projector.cross.as_ref(),
                    1.0,
                );
                self.projector.root.whiten_transposed(self.by_whitened.as_mut(), Threads::all());
                let by_variances: Vec<f64> =
                    marginals.by_variances.col_iter().map(|slopes| slopes.sum()).collect();
                self.projector.pull_back(
                    prior,
                    x,
                    self.by_whitened.as_ref(),
                    &by_variances,
                    by_kernel,
                )?;
            }
        }
        if with_gradient {
            // The derivative of a Cholesky factorisation (Murray, 2016).
            (0..m).for_each(|k| by_root[(k, k)] *= 0.5);
            let by_gram = sandwich(&self.projector.root, -by_root);
            self.projector.finish(prior, by_gram.as_ref(), by_kernel, by_inducing)?;
        }
        let gradient = gradients.concat();
        KernelError::check_finite("the bound", [value].as_matrix())
            .and(KernelError::check_finite("the gradient", gradient.as_matrix()))?;
        Ok(Evidence {
            value,
            gradient,
            solver: SolverKind::Sparse,
            jitter: self.jitter,
            ..Evidence::default()
        })
    }

    /// Loads a chunk, leaving A in the projector, and adds its expected log-densities to `value`.
    fn expectations(
        &mut self,
        parts: Parts<'_>,
        x: MatRef<'_, f64>,
        y: &[f64],
        scale: f64,
        value: &mut f64,
        by_likelihood: &mut [f64],
    ) -> Result<Marginals, GpError> {
        let priors = self.projector.load(parts.prior, x)?;
        let Projector { root, cross: whitened, .. } = &mut self.projector;
        let latents = parts.belief.means.ncols();
        root.whiten(whitened.as_mut(), Threads::all());
        self.spreads.resize_with(latents, Mat::new);
        for (spread, factor) in self.spreads.iter_mut().zip(&parts.belief.factors) {
            spread.resize_with(whitened.nrows(), y.len(), |_, _| 0.0);
            spread.copy_from(&*whitened);
            factor.whiten(spread.as_mut(), Threads::all());
        }
        let mut means = Mat::zeros(latents, y.len());
        Threads::all().multiply(
            means.as_mut(),
            Accum::Replace,
            parts.belief.means.transpose(),
            whitened.as_ref(),
            1.0,
        );
        let mut levels = means.clone();
        parts.prior.mean.add_to(x, 1.0, levels.as_mut().transpose_mut());

        // For each row: its expectation, then its slopes by means, variances and parameters.
        let width = 1 + 2 * latents + by_likelihood.len();
        let mut results = vec![0.0; width * y.len()];
        results.par_chunks_mut(width).enumerate().with_min_len(64).for_each(|(i, result)| {
            let unexplained =
                (priors[i] - whitened.col(i).squared_norm_l2()).max(0.0) + parts.prior.jitter;
            let variance: Vec<f64> = self
                .spreads
                .iter()
                .map(|spread| (unexplained + spread.col(i).squared_norm_l2()).max(1e-200))
                .collect();
            let (mean, rest) = result[1..].split_at_mut(latents);
            let (by_variance, parameters) = rest.split_at_mut(latents);
            let slopes = LatentSlopes { mean, variance: by_variance, parameters };
            result[0] = parts.likelihood.expected_log_density(
                y[i],
                Latent { mean: levels.col_as_slice(i), variance: &variance },
                slopes,
            );
        });
        let results = scale * MatRef::from_column_major_slice(&results, width, y.len());
        *value += results.row(0).sum();
        by_likelihood
            .iter_mut()
            .zip(1 + 2 * latents..)
            .for_each(|(sum, row)| *sum += results.row(row).sum());
        Ok(Marginals {
            means,
            by_means: results.subrows(1, latents).to_owned(),
            by_variances: results.subrows(1 + latents, latents).to_owned(),
        })
    }

    /// Each row is a normal factor of precision λ = −2 ∂/∂variance, with the slope g at its mean.
    fn add_sites(&mut self, marginals: &Marginals, sites: &mut Sites) {
        let whitened = self.projector.cross.as_ref();
        let Marginals { means, by_means, by_variances } = marginals;
        self.scaled.resize_with(whitened.nrows(), whitened.ncols(), |_, _| 0.0);
        for (c, precision) in sites.precisions.iter_mut().enumerate() {
            for i in 0..whitened.ncols() {
                let entries = self
                    .scaled
                    .col_as_slice_mut(i)
                    .iter_mut()
                    .zip(self.projector.cross.col_as_slice(i));
                let lambda = -2.0 * by_variances[(c, i)];
                entries.for_each(|(scaled, entry)| *scaled = lambda * entry);
            }
            Threads::all().add_lower(precision.as_mut(), self.scaled.as_ref(), whitened, 1.0);
        }
        let shifts = Mat::from_fn(whitened.ncols(), means.nrows(), |i, c| {
            by_means[(c, i)] - 2.0 * by_variances[(c, i)] * means[(c, i)]
        });
        Threads::all().multiply(sites.shifts.as_mut(), Accum::Add, whitened, shifts.as_ref(), 1.0);
    }

    /// Ā = Σ β gᵀ + 2 (Λ⁻¹ − I) A diag(∂/∂variance), over the latent functions.
    fn pull_back_whitened(&mut self, belief: &Belief, marginals: &Marginals) {
        let whitened = &self.projector.cross;
        zeroed(&mut self.by_whitened, whitened.shape());
        Threads::all().multiply(
            self.by_whitened.as_mut(),
            Accum::Add,
            belief.means.as_ref(),
            marginals.by_means.as_ref(),
            1.0,
        );
        for (c, (spread, factor)) in self.spreads.iter_mut().zip(&belief.factors).enumerate() {
            factor.whiten_transposed(spread.as_mut(), Threads::all());
            for i in 0..whitened.ncols() {
                let weight = 2.0 * marginals.by_variances[(c, i)];
                let differences = spread.col_as_slice(i).iter().zip(whitened.col_as_slice(i));
                self.by_whitened
                    .col_as_slice_mut(i)
                    .iter_mut()
                    .zip(differences)
                    .for_each(|(sum, (solved, entry))| *sum += weight * (solved - entry));
            }
        }
    }
}
