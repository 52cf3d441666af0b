//! A kernel's covariance as gp-linalg sees it: an operator, with a derivative.

use std::sync::OnceLock;

use faer::{Mat, MatMut, MatRef};
use gp_kernels::{Adjoint, Device, DeviceError, KernelError, Points, Weights};
use gp_linalg::{Differentiable, Entries, Noisy, Operator, Threads, rounding_level};

use crate::error::GpError;
use crate::inference::{Cotangents, Problem};
use crate::watch::Watch;

/// On fewer rows, float32 tiles save less time than it takes to compile them and to measure their error.
const FEWEST_ROUGH_ROWS: usize = 100_000;

/// For work on the CPU with operands of the right size, where only an interruption is possible.
pub(crate) fn infallibly(outcome: Result<(), KernelError>) {
    assert!(matches!(outcome, Ok(()) | Err(KernelError::Interrupted)), "{outcome:?}");
}

/// The first failure of a device. An operator's methods return none, and it is asked afterwards.
#[derive(Default)]
struct Failure(OnceLock<DeviceError>);

impl Failure {
    fn note(&self, outcome: Result<(), KernelError>) {
        match outcome {
            Err(KernelError::Device(error)) => _ = self.0.set(error),
            other => infallibly(other),
        }
    }

    fn check(&self) -> Result<(), KernelError> {
        self.0.get().map_or(Ok(()), |error| Err(error.clone().into()))
    }

    fn message(&self) -> Option<String> {
        self.0.get().map(|error| match error {
            DeviceError::Failed { cause } => cause.clone(),
            other => other.to_string(),
        })
    }
}

/// A kernel's Gram matrix, which is never stored.
pub(crate) struct Gram<'a> {
    points: &'a Points,
    watch: &'a Watch,
    failure: Failure,
}

impl<'a> Gram<'a> {
    pub fn new(points: &'a Points, watch: &'a Watch) -> Self {
        Self { points, watch, failure: Failure::default() }
    }

    /// An error if a product has failed or been cut short.
    pub fn check(&self) -> Result<(), GpError> {
        self.failure.check()?;
        self.watch.check()
    }
}

impl Operator for Gram<'_> {
    fn size(&self) -> usize {
        self.points.len()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.failure.note(self.points.gram_product_until(v, out, &self.watch.stop));
    }

    fn apply_roughly(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) -> bool {
        let pays = self.points.device() != Device::Cpu && self.size() >= FEWEST_ROUGH_ROWS;
        if pays {
            self.failure.note(self.points.rough_gram_product_until(v, out, &self.watch.stop));
        }
        pays
    }

    fn is_interrupted(&self) -> bool {
        self.watch.check().is_err()
    }

    fn failure(&self) -> Option<String> {
        self.failure.message()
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
    failure: Failure,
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
            failure: Failure::default(),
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
        self.failure.check()?;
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
                let gram = Gram::new(self.points, self.problem.watch);
                Noisy { matrix: &gram, noise: &self.diagonal }.apply(out, v);
                self.failure.note(gram.failure.check());
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.problem.watch.check().is_err()
    }

    fn failure(&self) -> Option<String> {
        self.failure.message()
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
        self.failure.note(self.points.gram_pullback_until(&weights, self.adjoint, &watch.stop));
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
