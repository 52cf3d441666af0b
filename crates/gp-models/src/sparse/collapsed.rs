//! Titsias's (2009) lower bound on the log marginal likelihood, in two passes over the rows.
//!
//! With A = L⁻¹K_uf, noise D, Φ = A D⁻¹Aᵀ, B = I + Φ and c = A D⁻¹r, each target adds
//!
//!   −½ [rᵀD⁻¹r − cᵀB⁻¹c + ln det 2πD + ln det B + tr D⁻¹K_ff − tr Φ].
//!
//! The first pass gathers Φ and c. The second forms the derivative by each chunk of K_uf.

use faer::{Accum, Mat, MatRef};
use gp_linalg::{Cholesky, LinalgError, Threads};

use super::{Projector, sandwich};
use crate::GpError;
use crate::data::{Data, inner, zeroed};
use crate::model::Model;

pub(crate) struct Collapsed {
    pub value: f64,
    /// B, the whitened precision of the inducing values.
    pub precision: Cholesky,
    /// w = L⁻ᵀB⁻¹c, so that the posterior mean is K_*u w.
    pub weights: Mat<f64>,
    /// The lower triangle of Φ.
    gathered: Mat<f64>,
}

/// One chunk's residuals, and its noise variances.
fn chunk(
    model: &Model<'_>,
    data: &Data,
    (first, rows): (usize, usize),
    residuals: &mut Mat<f64>,
) -> Result<Vec<f64>, GpError> {
    model.residuals(data.x.subrows(first, rows), data.y.subrows(first, rows), residuals)?;
    let noise: Vec<f64> = data.known_noise[first..][..rows]
        .iter()
        .map(|known| known + model.noise.std.value().powi(2))
        .collect();
    crate::error::require(
        noise.iter().all(|noise| *noise > 0.0),
        "the sparse solver needs noise on every row",
    )?;
    Ok(noise)
}

impl Collapsed {
    /// The bound, for a projector that has begun.
    pub fn new(model: &Model<'_>, data: &Data, projector: &mut Projector) -> Result<Self, GpError> {
        let m = projector.points.len();
        let targets = data.y.ncols();
        let mut gathered = Mat::zeros(m, m);
        let mut c = Mat::zeros(m, targets);
        let mut residuals = Mat::new();
        let mut quadratic = 0.0;
        let mut each_target = 0.0;
        for (first, rows) in Projector::chunks(data.rows()) {
            let noise = chunk(model, data, (first, rows), &mut residuals)?;
            let variances = projector.load(model, data.x.subrows(first, rows))?;
            let Projector { root, cross, .. } = projector;
            root.whiten(cross.as_mut(), Threads::all());
            for (i, (noise, variance)) in noise.iter().zip(variances).enumerate() {
                let weight = noise.sqrt().recip();
                cross.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= weight);
                residuals.row_mut(i).iter_mut().for_each(|entry| *entry *= weight);
                each_target += (std::f64::consts::TAU * noise).ln()
                    + (variance / noise - cross.col(i).squared_norm_l2());
            }
            quadratic += residuals.squared_norm_l2();
            Threads::all().add_lower(gathered.as_mut(), cross.as_ref(), cross.as_ref(), 1.0);
            Threads::all().multiply(
                c.as_mut(),
                Accum::Add,
                cross.as_ref(),
                residuals.as_ref(),
                1.0,
            );
        }
        let precision = Cholesky::new(&gathered + Mat::<f64>::identity(m, m))?;
        let mut weights = precision.solve(c.as_ref())?;
        let explained = inner(c.as_ref(), weights.as_ref());
        projector.root.whiten_transposed(weights.as_mut(), Threads::ONE);

        let value = -0.5
            * (quadratic - explained
                + targets as f64 * (each_target + precision.log_determinant()));
        if !value.is_finite() {
            return Err(LinalgError::NotFinite { what: "the bound" }.into());
        }
        Ok(Self { value: value + model.log_jacobian(data.rows()), precision, weights, gathered })
    }

    /// Adds the bound's gradient, in the model's full layout.
    pub fn pull_back(
        &self,
        model: &Model<'_>,
        data: &Data,
        projector: &mut Projector,
        gradient: &mut [f64],
    ) -> Result<(), GpError> {
        let m = projector.points.len();
        let t = data.y.ncols() as f64;
        let w = self.weights.as_ref();
        let shrinkage = Mat::<f64>::identity(m, m) - self.precision.inverse();
        let gathered = Mat::from_fn(m, m, |i, j| self.gathered[(i.max(j), i.min(j))]);
        let mut by_gram = sandwich(&projector.root, 0.5 * t * (&shrinkage - gathered));
        Threads::all().multiply(by_gram.as_mut(), Accum::Add, w, w.transpose(), -0.5);
        let e = sandwich(&projector.root, shrinkage);

        let kernel_len = model.kernel.parameter_count();
        let mut residuals = Mat::new();
        let mut by_cross = Mat::new();
        let mut by_noise = 0.0;
        for (first, rows) in Projector::chunks(data.rows()) {
            let x = data.x.subrows(first, rows);
            let noise = chunk(model, data, (first, rows), &mut residuals)?;
            let variances = projector.load(model, x)?;
            let cross: MatRef<'_, f64> = projector.cross.as_ref();
            // α = D⁻¹(r − K_fu w), and the derivative by K_uf is w αᵀ + t E K_uf D⁻¹.
            let mut alpha = residuals.clone();
            Threads::all().multiply(alpha.as_mut(), Accum::Add, cross.transpose(), w, -1.0);
            if by_cross.shape() != cross.shape() {
                zeroed(&mut by_cross, cross.shape());
            }
            Threads::all().multiply(by_cross.as_mut(), Accum::Replace, e.as_ref(), cross, 1.0);
            for (i, (noise, variance)) in noise.iter().zip(variances).enumerate() {
                alpha.row_mut(i).iter_mut().for_each(|entry| *entry /= noise);
                let left = variance - cross.col(i).transpose() * by_cross.col(i);
                by_noise +=
                    0.5 * (alpha.row(i).squared_norm_l2() + t * (left / noise - 1.0) / noise);
                let weight = t / noise;
                by_cross.col_as_slice_mut(i).iter_mut().for_each(|entry| *entry *= weight);
            }
            Threads::all().multiply(by_cross.as_mut(), Accum::Add, w, alpha.transpose(), 1.0);
            let by_variances: Vec<f64> = noise.iter().map(|noise| -0.5 * t / noise).collect();
            projector.pull_back(model, x, by_cross.as_ref(), &by_variances, gradient)?;
            model.pull_back_residuals(x, residuals.as_ref(), alpha.as_mut(), gradient);
        }
        let (by_kernel, rest) = gradient.split_at_mut(kernel_len);
        rest[0] += 2.0 * model.noise.std.value() * by_noise;
        projector.finish(model, by_gram.as_ref(), by_kernel, &mut rest[1..])
    }
}
