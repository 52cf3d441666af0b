//! A kernel's covariance as gp-linalg sees it: an operator, with a derivative.

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Adjoint, KernelError, Points, Weights};
use gp_linalg::{Differentiable, Entries, Noisy, Operator, Threads, rounding_level};

use crate::error::GpError;
use crate::inference::{Cotangents, Problem};
use crate::watch::Watch;

/// An operator cannot fail. It is given operands of its size, and is asked about interruptions.
pub(crate) fn infallibly(outcome: Result<(), KernelError>) {
    assert!(matches!(outcome, Ok(()) | Err(KernelError::Interrupted)), "{outcome:?}");
}

/// A kernel's Gram matrix, which is never stored.
#[derive(Clone, Copy)]
pub(crate) struct Gram<'a> {
    points: &'a Points,
    watch: &'a Watch,
}

impl<'a> Gram<'a> {
    pub fn new(points: &'a Points, watch: &'a Watch) -> Self {
        Self { points, watch }
    }
}

impl Operator for Gram<'_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        infallibly(self.points.gram_product_until(v, out, &self.watch.stop));
    }

    fn apply_roughly(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) -> bool {
        let outcome = self.points.rough_gram_product_until(v, out, &self.watch.stop);
        let is_refused = matches!(outcome, Ok(false));
        infallibly(outcome.map(drop));
        !is_refused
    }

    fn is_interrupted(&self) -> bool {
        self.watch.check().is_err()
    }
}

impl Entries for Gram<'_> {
    fn diagonal(&self) -> Vec<f64> {
        self.points.diagonal()
    }

    fn block(&self, rows: &[usize], columns: &[usize], out: MatMut<'_, f64>) {
        infallibly(self.points.select(rows).cross_covariance(&self.points.select(columns), out));
    }

    fn lower_block(&self, rows: &[usize], out: MatMut<'_, f64>) {
        infallibly(self.points.select(rows).gram_lower(out));
    }

    fn coordinates(&self) -> Option<Mat<f64>> {
        Some(self.points.coordinates())
    }
}

/// The covariance with its noise. A pullback holds the gradient by the kernel's parameters, then by
/// a variance added to every row, then by each row's own.
pub(crate) struct Covariance<'a> {
    problem: Problem<'a>,
    points: &'a mut Points,
    adjoint: &'a mut Adjoint,
    diagonal: Vec<f64>,
    /// The whole matrix, if the solver keeps it.
    pub stored: Option<Mat<f64>>,
    /// Whether jitter holds the diagonal at the rounding level. That level is a fixed share of the
    /// kernel's trace, and the noise then has no effect.
    is_floored: bool,
}

impl<'a> Covariance<'a> {
    pub fn new(
        problem: Problem<'a>,
        points: &'a mut Points,
        adjoint: &'a mut Adjoint,
        jitter: f64,
        stored: Option<Mat<f64>>,
    ) -> Self {
        Self {
            problem,
            points,
            adjoint,
            diagonal: problem.diagonal(jitter),
            stored,
            is_floored: jitter > 0.0,
        }
    }

    pub fn store(&mut self) -> Result<(), GpError> {
        let mut matrix = self.points.covariance_with(self.points)?;
        self.diagonal.iter().enumerate().for_each(|(i, added)| matrix[(i, i)] += added);
        self.stored = Some(matrix);
        Ok(())
    }

    /// Hands over a sum of pullbacks.
    pub fn finish(
        self,
        gradient: &[f64],
        alpha: MatRef<'_, f64>,
        mut out: Cotangents<'_>,
    ) -> Result<(), GpError> {
        self.problem.watch.check()?;
        let (by_kernel, by_noise) = gradient.split_at(out.kernel.len());
        out.kernel.iter_mut().zip(by_kernel).for_each(|(sum, slope)| *sum += slope);
        out.set_solution(alpha);
        *out.noise = by_noise[1..].to_vec();
        if self.is_floored {
            let n = self.points.len();
            let weights = vec![by_noise[0] * rounding_level(&vec![1.0; n]) / n as f64; n];
            self.points.gram_pullback(&[Weights::Diagonal(&weights)], self.adjoint)?;
            self.points.decode(
                self.problem.kernel,
                self.problem.x,
                self.adjoint.part(0),
                out.kernel,
                None,
            );
            out.noise.fill(0.0);
        }
        Ok(())
    }
}

impl Operator for Covariance<'_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        match &self.stored {
            Some(matrix) => matrix.apply(out, v),
            None => {
                Noisy { matrix: &Gram::new(self.points, self.problem.watch), noise: &self.diagonal }
                    .apply(out, v)
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.problem.watch.check().is_err()
    }
}

impl Differentiable for Covariance<'_> {
    fn pullback(&mut self, u: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Vec<f64> {
        self.pullbacks(&[(u, v)]).concat()
    }

    fn pullbacks(&mut self, pairs: &[(MatRef<'_, f64>, MatRef<'_, f64>)]) -> Vec<Vec<f64>> {
        let Problem { kernel, x, watch, .. } = self.problem;
        // Factors wider than they are tall outweigh their product, which one large multiply forms faster.
        let form = |&(u, v): &(MatRef<'_, f64>, MatRef<'_, f64>)| {
            (u.ncols() > u.nrows()).then(|| Threads::all().product(u, v.transpose()))
        };
        let formed: Vec<Option<Mat<f64>>> = pairs.iter().map(form).collect();
        let weights: Vec<Weights<'_>> = std::iter::zip(pairs, &formed)
            .map(|(&(u, v), formed)| {
                formed.as_ref().map_or(Weights::LowRank(u, v), |w| Weights::Dense(w.as_ref()))
            })
            .collect();
        infallibly(self.points.gram_pullback_until(&weights, self.adjoint, &watch.stop));
        let finish = |(part, weights): (usize, &Weights<'_>)| {
            let mut gradient = vec![0.0; kernel.parameter_count()];
            self.points.decode(kernel, x, self.adjoint.part(part), &mut gradient, None);
            let diagonal = weights.diagonal();
            gradient.push(diagonal.iter().sum());
            [gradient, diagonal].concat()
        };
        weights.iter().enumerate().map(finish).collect()
    }
}
