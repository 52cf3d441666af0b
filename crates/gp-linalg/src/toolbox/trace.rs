use dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Conj, Mat, MatRef, Par};

use crate::error::{check_probe_count, check_vectors};
use crate::operator::checked_size;
use crate::vector::dot;
use crate::{Estimate, LinalgError, Operator, Threads};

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
#[non_exhaustive]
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
        let (q, r) = thin_qr(y.clone());
        let left_out = left_out_directions(r.as_ref());
        let z = apply(q.as_ref())?;
        let times = |left: &Mat<f64>, right: &Mat<f64>| {
            Threads::all().product(left.as_ref(), right.as_ref())
        };
        let kept = |v: MatRef<'_, f64>| {
            let along = Threads::all().product(q.transpose(), v);
            let lost = |c: usize| dot(left_out.col_as_slice(c), along.col_as_slice(c));
            let lost: Vec<f64> = (0..count).map(lost).collect();
            Mat::from_fn(count, count, |k, c| along[(k, c)] - left_out[(k, c)] * lost[c])
        };
        let (left, right) = if both_sides {
            let kept = kept(probes);
            (probes - times(&q, &kept), &y - times(&z, &kept))
        } else {
            (probes.to_owned(), &y - times(&q, &kept(y.as_ref())))
        };
        let q_lost = times(&q, &left_out);
        let z_lost = times(&z, &left_out);
        let sketched = |i: usize| (0..count).map(|c| q[(i, c)] * z[(i, c)]).sum();
        let sketched: Vec<f64> = (0..n).map(sketched).collect();
        Ok(Mat::from_fn(n, count, |i, c| {
            sketched[i] - q_lost[(i, c)] * z_lost[(i, c)] + left[(i, c)] * right[(i, c)]
        }))
    }
}

/// Q and R of a tall matrix. faer's own `qr` would read its process-wide parallelism.
fn thin_qr(mut matrix: Mat<f64>) -> (Mat<f64>, Mat<f64>) {
    let (n, count) = matrix.shape();
    let block = recommended_block_size::<f64>(n, count);
    let mut reflectors = Mat::zeros(block, count);
    let to_factor = qr_in_place_scratch::<f64>(n, count, block, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(to_factor.or(reflect_scratch::<f64>(n, block, count)));
    let stack = MemStack::new(&mut scratch);
    qr_in_place(matrix.as_mut(), reflectors.as_mut(), Par::Seq, stack, Default::default());
    let mut q = Mat::identity(n, count);
    reflect(matrix.as_ref(), reflectors.as_ref(), Conj::No, q.as_mut(), Par::Seq, stack);
    let r = Mat::from_fn(count, count, |i, j| if i <= j { matrix[(i, j)] } else { 0.0 });
    (q, r)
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
