use faer::{Col, ColRef, Mat, unzip, zip};
use gp_kernels::KernelError;
use gp_linalg::{Cholesky, inner};

use super::{Collapsed, Projector};
use crate::error::GpError;
use crate::inference::Problem;

/// A step that is still no distribution after this many halvings is not taken.
const MOST_HALVINGS: i32 = 10;

/// The variational distribution of the whitened inducing values v = L⁻¹u, whose prior is N(0, I):
/// a normal for each latent function, kept by its precision, on which natural gradients are linear.
#[derive(Clone, Debug)]
pub(crate) struct Distribution {
    /// A column for each latent function.
    pub means: Mat<f64>,
    /// Lower triangles, and their factors.
    pub precisions: Vec<Mat<f64>>,
    pub factors: Vec<Cholesky>,
}

/// What some rows say of each latent function's inducing values, as a normal factor.
pub(crate) struct NaturalParameters {
    /// Σ λ a aᵀ, as lower triangles.
    pub precisions: Vec<Mat<f64>>,
    /// Σ (g + λ μ) a, a column for each.
    pub shifts: Mat<f64>,
}

impl PartialEq for Distribution {
    fn eq(&self, other: &Self) -> bool {
        self.means == other.means && self.precisions == other.precisions
    }
}

impl Distribution {
    pub fn new(means: Mat<f64>, precisions: Vec<Mat<f64>>) -> Result<Self, GpError> {
        KernelError::check_size("precision matrices", means.ncols(), precisions.len())?;
        KernelError::check_finite("the variational mean", means.as_ref())?;
        let factor = |precision: &Mat<f64>| {
            KernelError::check_size(
                "rows of a precision matrix",
                means.nrows(),
                precision.nrows(),
            )?;
            Ok(Cholesky::new(precision.clone())?)
        };
        let factors = precisions.iter().map(factor).collect::<Result<_, GpError>>()?;
        Ok(Self { means, precisions, factors })
    }

    /// The best distribution for each function's Gaussian problem, given a projector that has begun.
    pub fn optimal(problems: &[Problem<'_>], projector: &mut Projector) -> Result<Self, GpError> {
        let m = projector.points.len();
        let mut means = Mat::zeros(m, problems.len());
        let mut precisions = Vec::new();
        for (c, &problem) in problems.iter().enumerate() {
            let fit = Collapsed::new(problem, projector)?;
            means.subcols_mut(c, 1).copy_from(fit.means);
            precisions.push(fit.gathered + Mat::<f64>::identity(m, m));
        }
        Self::new(means, precisions)
    }

    /// Checks that it is of this many inducing points and latent functions.
    pub fn check_shape(&self, inducing: usize, latents: usize) -> Result<(), KernelError> {
        KernelError::check_size("latent functions", latents, self.means.ncols())?;
        KernelError::check_size("rows of the variational mean", inducing, self.means.nrows())
    }

    /// KL(q ‖ prior)
    pub fn kl_divergence(&self) -> f64 {
        let of_covariance = |factor: &Cholesky| {
            factor.inverse_diagonal().iter().map(|variance| variance - 1.0).sum::<f64>()
                + factor.log_determinant()
        };
        0.5 * (self.means.squared_norm_l2() + self.factors.iter().map(of_covariance).sum::<f64>())
    }

    /// A natural-gradient step: the natural parameters move this `share` of the way to the prior's
    /// plus the rows'. Heavy tails can make a row's precision negative, so the step is halved
    /// until the result is a distribution.
    pub fn step_toward(&mut self, rows: &NaturalParameters, share: f64) -> Result<(), GpError> {
        for (c, target) in rows.precisions.iter().enumerate() {
            let blend = |halvings: i32| {
                let share = share * 0.5f64.powi(halvings);
                let mut precision = self.precisions[c].clone();
                for j in 0..precision.ncols() {
                    let entries = precision.col_as_slice_mut(j)[j..]
                        .iter_mut()
                        .zip(&target.col_as_slice(j)[j..]);
                    entries.for_each(|(entry, target)| *entry += share * (target - *entry));
                    precision[(j, j)] += share;
                }
                Cholesky::new(precision.clone()).ok().map(|factor| (share, precision, factor))
            };
            let Some((share, precision, factor)) = (0..MOST_HALVINGS).find_map(blend) else {
                continue;
            };
            let shift = (1.0 - share) * symmetric_product(&self.precisions[c], self.means.col(c))
                + share * rows.shifts.col(c);
            self.means.col_mut(c).copy_from(factor.solve(shift.as_mat())?.col(0));
            self.precisions[c] = precision;
            self.factors[c] = factor;
        }
        Ok(())
    }
}

/// The product of a vector with a symmetric matrix, of which only the lower triangle is read.
fn symmetric_product(lower: &Mat<f64>, v: ColRef<'_, f64>) -> Col<f64> {
    let mut product = Col::zeros(v.nrows());
    for j in 0..v.nrows() {
        let below = lower.col(j).get(j + 1..);
        product[j] += lower[(j, j)] * v[j] + inner(below.as_mat(), v.get(j + 1..).as_mat());
        zip!(product.get_mut(j + 1..), below).for_each(|unzip!(sum, entry)| *sum += entry * v[j]);
    }
    product
}
