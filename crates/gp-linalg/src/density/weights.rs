use faer::Mat;

use crate::{Differentiable, Estimate};

/// An estimate of the log-density's derivative by the matrix, W = ½(ααᵀ − t A⁻¹) for t targets.
///
/// A⁻¹ is estimated as the average of (A⁻¹z)(P⁻¹z)ᵀ over the probes z.
#[derive(Clone, Debug)]
pub struct WeightsEstimate {
    pub(super) alpha: Mat<f64>,
    pub(super) solved: Mat<f64>,
    pub(super) preconditioned: Mat<f64>,
}

impl WeightsEstimate {
    /// The gradient by the operator's parameters, from one pullback.
    pub fn gradient(&self, operator: &mut dyn Differentiable) -> Vec<f64> {
        let (u, v) = self.factors(0, self.solved.ncols());
        operator.pullback(u.as_ref(), v.as_ref())
    }

    /// The same gradient with a standard error for each entry, from the scatter among 8 groups of
    /// probes. [`Differentiable::pullbacks`] can serve them all in one pass.
    pub fn gradient_with_errors(&self, operator: &mut dyn Differentiable) -> Vec<Estimate> {
        const GROUPS: usize = 8;
        let count = self.solved.ncols();
        let bounds: Vec<usize> = (0..=GROUPS).map(|group| group * count / GROUPS).collect();
        let factors: Vec<_> =
            bounds.array_windows().map(|&[first, end]| self.factors(first, end - first)).collect();
        let gradients = operator
            .pullbacks(&factors.iter().map(|(u, v)| (u.as_ref(), v.as_ref())).collect::<Vec<_>>());

        // Groups differ in size by one probe, and count in proportion.
        let estimate = |entry: usize| {
            let shares =
                bounds.array_windows().map(|[first, end]| (end - first) as f64 / count as f64);
            let groups = shares.zip(gradients.iter().map(|gradient| gradient[entry]));
            let value: f64 = groups.clone().map(|(share, slope)| share * slope).sum();
            let scatter: f64 = groups.map(|(share, slope)| share * (slope - value).powi(2)).sum();
            Estimate { value, standard_error: (scatter / (GROUPS - 1) as f64).sqrt() }
        };
        (0..gradients.first().map_or(0, Vec::len)).map(estimate).collect()
    }

    /// U and V with W ≈ U Vᵀ, from a run of the probes.
    fn factors(&self, first: usize, count: usize) -> (Mat<f64>, Mat<f64>) {
        let solved =
            -0.5 * self.alpha.ncols() as f64 / count as f64 * self.solved.subcols(first, count);
        (
            faer::concat![[0.5 * &self.alpha, solved]],
            faer::concat![[self.alpha, self.preconditioned.subcols(first, count)]],
        )
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.solved = faer::concat![[self.solved, more.solved]];
        self.preconditioned = faer::concat![[self.preconditioned, more.preconditioned]];
    }
}
