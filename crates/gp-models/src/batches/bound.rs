//! The evidence lower bound, scale · Σ E[ln p(y | f)] − KL, streamed over the rows.
//!
//! With a = L⁻¹k, a row's latent value has the mean m(x) + aᵀβ and the variance
//! k(x, x) − |a|² + aᵀΛ⁻¹a. The likelihood's slopes by those two give both the gradient and the
//! sites of a natural-gradient step.

use faer::{Accum, Mat, MatMut, MatRef, unzip, zip};
use gp_kernels::{KernelError, Parameters};
use gp_linalg::{Threads, work};

use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::Jitter;
use crate::inference::sparse::{self, Distribution, NaturalParameters, Projector};
use crate::likelihood::Expectations;
use crate::model::Model;
use crate::objective::Evidence;
use crate::watch::Watch;

/// What a pass over some rows is for, besides the bound.
pub(super) struct Pass<'a> {
    /// How many rows each of these stands for.
    pub scale: f64,
    pub with_gradient: bool,
    /// Where the rows' sites are added.
    pub natural: Option<&'a mut NaturalParameters>,
    pub watch: &'a Watch,
}

/// The buffers of a pass, which are kept from step to step.
pub(super) struct Bound {
    projector: Projector,
    /// L_Λ⁻¹A for each latent function.
    uncertain: Vec<Mat<f64>>,
    by_whitened: Mat<f64>,
    scaled: Mat<f64>,
    pub jitter: f64,
}

impl Bound {
    pub fn new(model: &Model<'_>, jitter: f64) -> Self {
        Self {
            projector: Projector::new(model.budget),
            uncertain: Vec::new(),
            by_whitened: Mat::new(),
            scaled: Mat::new(),
            jitter,
        }
    }

    pub fn pass(
        &mut self,
        model: &Model<'_>,
        q: &Distribution,
        data: &Data,
        mut pass: Pass<'_>,
    ) -> Result<Evidence, GpError> {
        let likelihood = model.likelihood().expect("only a likelihood is trained on batches");
        let kernel = model.kernel();
        likelihood.validate()?;
        self.jitter = self.projector.begin(
            kernel,
            model.inducing.as_ref(),
            Jitter::new(model.jitter, self.jitter),
        )?;
        let m = self.projector.points.len();
        q.check_shape(m, likelihood.latents())?;
        let mut gradient = vec![0.0; model.parameter_count()];
        let by = model.layout(&mut gradient);
        let mut value = -q.kl_divergence();
        let mut by_root = Mat::zeros(m, m);

        for rows in Projector::chunks(data.rows()) {
            pass.watch.check()?;
            let x = data.x.get(rows.clone(), ..);
            let (means, variances) = self.marginals(model, q, x)?;
            let levels = &means + model.observation.means(x);
            let slopes = Expectations::new(
                likelihood,
                data.y.get(rows, ..),
                levels.as_ref(),
                variances.as_ref(),
                pass.scale,
            );
            value += slopes.value;
            if let Some(natural) = &mut pass.natural {
                self.add_sites(means.as_ref(), &slopes, natural);
            }
            if pass.with_gradient {
                by.likelihood
                    .iter_mut()
                    .zip(&slopes.by_parameters)
                    .for_each(|(sum, slope)| *sum += slope);
                let cells = model.observation.cells(x);
                model.observation.mean.pull_back(
                    cells,
                    slopes.by_means.as_ref(),
                    1.0,
                    by.observation.mean,
                );
                self.pull_back_whitened(q, &slopes);
                // A = L⁻¹K_uf passes its derivative Ā on to K_uf, and to L through −Ā Aᵀ.
                Threads::all().add_lower(
                    by_root.as_mut(),
                    self.by_whitened.as_ref(),
                    self.projector.cross.as_ref(),
                    -1.0,
                );
                self.projector.root.whiten_transposed(self.by_whitened.as_mut(), Threads::all());
                let by_variances: Vec<f64> =
                    slopes.by_variances.row_iter().map(|slopes| slopes.sum()).collect();
                self.projector.pull_back(
                    kernel,
                    x,
                    self.by_whitened.as_ref(),
                    &by_variances,
                    by.kernel,
                )?;
            }
        }
        if pass.with_gradient {
            // The derivative of a Cholesky factorisation (Murray, 2016).
            (0..m).for_each(|k| by_root[(k, k)] *= 0.5);
            let by_gram = self.projector.root.sandwich(by_root);
            let by_points = self.projector.finish(kernel, by_gram.as_ref(), by.kernel)?;
            model
                .inducing
                .iter()
                .for_each(|points| points.pull_back(by_points.as_ref(), by.inducing));
        }
        KernelError::check_finite("the bound", [value].as_matrix())?;
        KernelError::check_finite("the gradient", gradient.as_matrix())?;
        Ok(Evidence {
            value,
            gradient,
            solver: sparse::KIND,
            jitter: self.jitter,
            ..Evidence::default()
        })
    }

    /// Loads a chunk, leaving A in the projector. Returns aᵀβ and the variances, a row for each row.
    fn marginals(
        &mut self,
        model: &Model<'_>,
        q: &Distribution,
        x: MatRef<'_, f64>,
    ) -> Result<(Mat<f64>, Mat<f64>), GpError> {
        let priors = self.projector.load_whitened(model.kernel(), x)?;
        let whitened = &self.projector.cross;
        self.uncertain.resize_with(q.factors.len(), Mat::new);
        for (uncertain, factor) in self.uncertain.iter_mut().zip(&q.factors) {
            uncertain.resize_with(whitened.nrows(), x.nrows(), |_, _| 0.0);
            by_columns(uncertain, |first, mut part| {
                part.copy_from(whitened.subcols(first, part.ncols()));
                factor.whiten(part, Threads::ONE);
            });
        }
        let mut variances = Mat::zeros(x.nrows(), q.factors.len());
        Threads::all().over_columns(
            variances.transpose_mut(),
            solve_work(whitened),
            &|first, part| {
                for (i, variances) in (first..).zip(part.col_iter_mut()) {
                    let unexplained = (priors[i] - whitened.col(i).squared_norm_l2()).max(0.0);
                    for (variance, uncertain) in variances.iter_mut().zip(&self.uncertain) {
                        *variance = unexplained + model.jitter + uncertain.col(i).squared_norm_l2();
                    }
                }
            },
        );
        Ok((Threads::all().product(whitened.transpose(), q.means.as_ref()), variances))
    }

    /// Each row is a normal factor of precision λ = −2 ∂/∂variance, with the slope g at its mean.
    fn add_sites(
        &mut self,
        means: MatRef<'_, f64>,
        slopes: &Expectations,
        natural: &mut NaturalParameters,
    ) {
        let whitened = &self.projector.cross;
        let precision = |i: usize, c: usize| -2.0 * slopes.by_variances[(i, c)];
        self.scaled.resize_with(whitened.nrows(), whitened.ncols(), |_, _| 0.0);
        for (c, sum) in natural.precisions.iter_mut().enumerate() {
            by_columns(&mut self.scaled, |first, part| {
                for (i, scaled) in (first..).zip(part.col_iter_mut()) {
                    let precision = precision(i, c);
                    zip!(scaled, whitened.col(i))
                        .for_each(|unzip!(scaled, entry)| *scaled = precision * entry);
                }
            });
            Threads::all().add_lower(sum.as_mut(), self.scaled.as_ref(), whitened.as_ref(), 1.0);
        }
        let shifts = Mat::from_fn(means.nrows(), means.ncols(), |i, c| {
            slopes.by_means[(i, c)] + precision(i, c) * means[(i, c)]
        });
        Threads::all().multiply(
            natural.shifts.as_mut(),
            Accum::Add,
            whitened.as_ref(),
            shifts.as_ref(),
            1.0,
        );
    }

    /// Ā = Σ β gᵀ + 2 (Λ⁻¹ − I) A diag(∂/∂variance), over the latent functions.
    fn pull_back_whitened(&mut self, q: &Distribution, slopes: &Expectations) {
        let whitened = &self.projector.cross;
        for (solved, factor) in self.uncertain.iter_mut().zip(&q.factors) {
            factor.whiten_transposed(solved.as_mut(), Threads::all());
        }
        self.by_whitened.resize_with(whitened.nrows(), whitened.ncols(), |_, _| 0.0);
        by_columns(&mut self.by_whitened, |first, mut part| {
            let by_means = slopes.by_means.subrows(first, part.ncols()).transpose();
            Threads::ONE.multiply(part.as_mut(), Accum::Replace, q.means.as_ref(), by_means, 1.0);
            for (i, mut sums) in (first..).zip(part.col_iter_mut()) {
                for (c, solved) in self.uncertain.iter().enumerate() {
                    let weight = 2.0 * slopes.by_variances[(i, c)];
                    zip!(sums.as_mut(), solved.col(i), whitened.col(i))
                        .for_each(|unzip!(sum, solved, entry)| *sum += weight * (solved - entry));
                }
            }
        });
    }
}

/// Shares a chunk's columns among the threads as a solve does, so that each stays in one thread's cache.
fn by_columns(chunk: &mut Mat<f64>, job: impl Fn(usize, MatMut<'_, f64>) + Sync) {
    let each_column = solve_work(chunk);
    Threads::all().over_columns(chunk.as_mut(), each_column, &job);
}

/// The multiply-adds of a solve, for each column of a chunk.
fn solve_work(chunk: &Mat<f64>) -> f64 {
    work([chunk.nrows(); 2]) / 2.0
}
