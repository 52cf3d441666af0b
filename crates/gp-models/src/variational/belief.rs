use faer::{Col, ColRef, Mat, unzip, zip};
use gp_kernels::KernelError;
use gp_linalg::Cholesky;
use serde::{Deserialize, Serialize};

use crate::GpError;
use crate::posterior::{from_rows, to_rows};

/// The variational distribution of the whitened inducing values v = L⁻¹u, whose prior is N(0, I):
/// a normal for each latent function, kept by its precision, on which natural gradients are linear.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub(super) struct Belief {
    /// A column for each latent function.
    pub means: Mat<f64>,
    /// Lower triangles.
    precisions: Vec<Mat<f64>>,
    pub factors: Vec<Cholesky>,
}

/// What some rows say of each latent function's inducing values, as a normal factor.
pub(super) struct Sites {
    /// Σ λ a aᵀ, as lower triangles.
    pub precisions: Vec<Mat<f64>>,
    /// Σ (g + λ μ) a, a column for each.
    pub shifts: Mat<f64>,
}

impl Sites {
    pub fn none(inducing: usize, latents: usize) -> Self {
        Self {
            precisions: vec![Mat::zeros(inducing, inducing); latents],
            shifts: Mat::zeros(inducing, latents),
        }
    }
}

impl Belief {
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
        Ok(Self {
            factors: precisions.iter().map(factor).collect::<Result<_, GpError>>()?,
            means,
            precisions,
        })
    }

    /// KL(q ‖ prior)
    pub fn divergence(&self) -> f64 {
        let spread = |factor: &Cholesky| {
            factor.inverse_diagonal().iter().map(|variance| variance - 1.0).sum::<f64>()
                + factor.log_determinant()
        };
        0.5 * (self.means.squared_norm_l2() + self.factors.iter().map(spread).sum::<f64>())
    }

    /// A natural-gradient step: the natural parameters move this `share` of the way to the prior's
    /// plus the sites'. Heavy tails can make a site's precision negative, so the step is halved
    /// until the result is a distribution.
    pub fn step_toward(&mut self, sites: &Sites, share: f64) -> Result<(), GpError> {
        for (c, site) in sites.precisions.iter().enumerate() {
            let blend = |share: f64| {
                let mut precision = self.precisions[c].clone();
                for j in 0..precision.ncols() {
                    let entries = precision.col_as_slice_mut(j)[j..]
                        .iter_mut()
                        .zip(&site.col_as_slice(j)[j..]);
                    entries.for_each(|(entry, site)| *entry += share * (site - *entry));
                    precision[(j, j)] += share;
                }
                Cholesky::new(precision.clone()).ok().map(|factor| (share, precision, factor))
            };
            let Some((share, precision, factor)) =
                (0..10).find_map(|halvings| blend(share * 0.5f64.powi(halvings)))
            else {
                continue;
            };
            let shift = (1.0 - share) * symmetric_product(&self.precisions[c], self.means.col(c))
                + share * sites.shifts.col(c);
            self.means.col_mut(c).copy_from(factor.solve(shift.as_mat())?.col(0));
            self.precisions[c] = precision;
            self.factors[c] = factor;
        }
        Ok(())
    }

    /// Every number, for a checksum.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let Saved { means, precisions } = self.clone().into();
        means.into_iter().chain(precisions.into_iter().flatten()).flatten()
    }
}

/// The product of a vector with a symmetric matrix, of which only the lower triangle is read.
fn symmetric_product(lower: &Mat<f64>, v: ColRef<'_, f64>) -> Col<f64> {
    let mut product = Col::zeros(v.nrows());
    for j in 0..v.nrows() {
        let below = lower.col(j).get(j + 1..);
        product[j] += lower[(j, j)] * v[j] + below.transpose() * v.get(j + 1..);
        zip!(product.get_mut(j + 1..), below).for_each(|unzip!(sum, entry)| *sum += entry * v[j]);
    }
    product
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    means: Vec<Vec<f64>>,
    /// Each as the rows of its lower triangle.
    precisions: Vec<Vec<Vec<f64>>>,
}

impl From<Belief> for Saved {
    fn from(belief: Belief) -> Self {
        let lower = |matrix: &Mat<f64>| {
            (0..matrix.nrows())
                .map(|i| matrix.row(i).iter().take(i + 1).copied().collect())
                .collect()
        };
        Self {
            means: to_rows(belief.means.as_ref()),
            precisions: belief.precisions.iter().map(lower).collect(),
        }
    }
}

impl TryFrom<Saved> for Belief {
    type Error = GpError;

    fn try_from(saved: Saved) -> Result<Self, GpError> {
        let lower = |rows: &Vec<Vec<f64>>| {
            rows.iter().enumerate().try_for_each(|(i, row)| {
                KernelError::check_size("values in a precision's row", i + 1, row.len())
            })?;
            Ok(Mat::from_fn(rows.len(), rows.len(), |i, j| rows[i].get(j).copied().unwrap_or(0.0)))
        };
        Self::new(
            from_rows(&saved.means)?,
            saved.precisions.iter().map(lower).collect::<Result<_, GpError>>()?,
        )
    }
}
