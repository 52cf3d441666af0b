use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatRef, Par};

use crate::error::{check_probe_count, check_vectors};
use crate::operator::checked_size;
use crate::{Estimate, LinalgError, Operator};

/// A way to estimate an operator's trace or diagonal from [`Probes`](crate::Probes).
///
/// ```
/// use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use gp_linalg::{Probes, TraceEstimator, faer::Mat};
///
/// let matrix = Mat::from_fn(200, 200, |i, j| (-((i as f64 - j as f64) / 80.0).powi(2)).exp());
/// let probes = Probes::Signs.draw(200, 20, &mut Xoshiro256PlusPlus::seed_from_u64(0));
/// assert!((TraceEstimator::XTrace.trace(&matrix, probes.as_ref())?.value - 200.0).abs() < 1e-6);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceEstimator {
    /// The average of zᵀA z, at one product a probe. Its error falls as 1/√probes.
    Hutchinson,
    /// XTrace and XDiag (Epperly, Tropp and Webber, 2024), at two products a probe. Each probe
    /// estimates only what the span of the others' products misses, which is far less where the
    /// spectrum decays. The samples are not independent, so the standard error is approximate.
    XTrace,
}

impl TraceEstimator {
    /// The trace.
    pub fn trace(
        self,
        operator: &dyn Operator,
        probes: MatRef<'_, f64>,
    ) -> Result<Estimate, LinalgError> {
        let samples = self.samples(operator, probes, true)?;
        Estimate::checked(&samples.col_iter().map(|sample| sample.sum()).collect::<Vec<_>>())
    }

    /// Each entry of the diagonal.
    pub fn diagonal(
        self,
        operator: &dyn Operator,
        probes: MatRef<'_, f64>,
    ) -> Result<Vec<Estimate>, LinalgError> {
        let samples = self.samples(operator, probes, false)?;
        samples
            .row_iter()
            .map(|row| Estimate::checked(&row.iter().copied().collect::<Vec<_>>()))
            .collect()
    }

    /// A column for each probe. It estimates the diagonal or, with `both_sides`, only adds up to
    /// an estimate of the trace, whose scatter is then smaller.
    fn samples(
        self,
        operator: &dyn Operator,
        probes: MatRef<'_, f64>,
        both_sides: bool,
    ) -> Result<Mat<f64>, LinalgError> {
        let n = checked_size(operator)?;
        let count = probes.ncols();
        check_vectors("the probes", n, probes)?;
        check_probe_count(count)?;
        let apply = |v: MatRef<'_, f64>| {
            let mut product = Mat::zeros(n, v.ncols());
            operator.apply(product.as_mut(), v);
            check_vectors("the operator's product", n, product.as_ref()).map(|()| product)
        };
        if self == Self::XTrace && count >= n {
            let whole = apply(Mat::identity(n, n).as_ref())?;
            return Ok(Mat::from_fn(n, count, |i, _| whole[(i, i)]));
        }
        let y = apply(probes)?;
        if self == Self::Hutchinson || y.norm_max() == 0.0 {
            return Ok(Mat::from_fn(n, count, |i, c| probes[(i, c)] * y[(i, c)]));
        }

        // Leaving out probe c turns the projector Q Qᵀ into Q (I − s sᵀ) Qᵀ, with s column c of
        // `left_out`. So one factorisation serves every probe.
        let qr = y.qr();
        let q = qr.compute_thin_Q();
        let left_out = left_out_directions(qr.thin_R());
        let z = apply(q.as_ref())?;
        let kept = |v: MatRef<'_, f64>| {
            let along = q.transpose() * v;
            let lost: Vec<f64> =
                (0..count).map(|c| left_out.col(c).transpose() * along.col(c)).collect();
            Mat::from_fn(count, count, |k, c| along[(k, c)] - left_out[(k, c)] * lost[c])
        };
        let (left, right) = if both_sides {
            let kept = kept(probes);
            (probes - &q * &kept, &y - &z * &kept)
        } else {
            (probes.to_owned(), &y - &q * kept(y.as_ref()))
        };
        let q_lost = &q * &left_out;
        let z_lost = &z * &left_out;
        let sketched: Vec<f64> = (0..n).map(|i| q.row(i) * z.row(i).transpose()).collect();
        Ok(Mat::from_fn(n, count, |i, c| {
            sketched[i] - q_lost[(i, c)] * z_lost[(i, c)] + left[(i, c)] * right[(i, c)]
        }))
    }
}

/// The columns of R⁻ᵀ, at unit length. Pivots are kept off zero, for an operator of low rank.
fn left_out_directions(r: MatRef<'_, f64>) -> Mat<f64> {
    let count = r.nrows();
    let mut lower = r.transpose() / r.norm_max();
    (0..count).for_each(|k| {
        lower[(k, k)] = lower[(k, k)].abs().max(f64::EPSILON).copysign(lower[(k, k)])
    });
    let mut directions = Mat::identity(count, count);
    solve_lower_triangular_in_place(lower.as_ref(), directions.as_mut(), Par::Seq);
    for mut direction in directions.col_iter_mut() {
        direction /= direction.norm_l2();
    }
    directions
}
