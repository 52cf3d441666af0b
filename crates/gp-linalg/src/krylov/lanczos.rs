use faer::{MatMut, MatRef};

use super::tridiagonal::{FEW_STEPS, PerStep, Spectrum};
use crate::error::{check_size, finite};
use crate::operator::check_interrupted;
use crate::operator::checked_size;
use crate::threads::{Threads, work};
use crate::vector::{add_terms, columns, columns_mut, dot, scale};
use crate::{LinalgError, Operator};

/// The Lanczos process from several starting vectors at once, fully reorthogonalised.
///
/// After k steps each run has an orthonormal basis Q, whose first column is along its starting
/// vector, and a tridiagonal T = QᵀA Q. A run that exhausts an invariant subspace stops there, and
/// is then exact. Each step is one batched product; memory is n · k numbers a run.
///
/// ```
/// use gp_linalg::{Lanczos, faer::{Mat, mat}};
///
/// let matrix = mat![[2.0, 1.0], [1.0, 2.0]];
/// let mut lanczos = Lanczos::new(Mat::ones(2, 1).as_ref())?;
/// lanczos.advance(&matrix, 10)?;
/// let (diagonal, _) = lanczos.tridiagonal(0);
/// assert!(diagonal.len() == 1 && (diagonal[0] - 3.0).abs() < 1e-12); // an eigenvector
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Lanczos {
    pub(super) layout: Layout,
    pub(super) steps: usize,
    pub(super) runs: Vec<Run>,
    /// Step after step, a column for each run, so that a step's columns form one matrix. It holds
    /// one step more than was taken, and zeros for a run that has stopped. A gradient works after them.
    pub(super) vectors: Vec<f64>,
}

/// Vectors are stored with zeros up to a whole number of SIMD vectors, so that no loop over a short
/// one has a remainder.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Layout {
    size: usize,
    pub padded: usize,
}

impl Layout {
    fn new(size: usize) -> Self {
        Self { size, padded: size.next_multiple_of(8) }
    }

    pub fn matrix(self, values: &[f64]) -> MatRef<'_, f64> {
        columns(values, self.padded).subrows(0, self.size)
    }

    pub fn matrix_mut(self, values: &mut [f64]) -> MatMut<'_, f64> {
        columns_mut(values, self.padded).subrows_mut(0, self.size)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Run {
    /// The length of the starting vector.
    pub norm: f64,
    pub diagonal: PerStep,
    /// As long as the diagonal: the last entry is the length of what the basis leaves out.
    pub coupling: PerStep,
    pub exhausted: bool,
    pub spectrum: Spectrum,
    /// The steps and the rows that `spectrum` was computed for.
    decomposed: Option<(usize, usize)>,
}

impl Run {
    pub fn off_diagonal(&self) -> &[f64] {
        &self.coupling[..self.coupling.len().saturating_sub(1)]
    }

    /// Decomposes T, with at least `rows` entries of each eigenvector, unless that has been done.
    pub fn decompose(&mut self, rows: usize) -> Result<(), LinalgError> {
        let k = self.diagonal.len();
        // Short vectors cost nothing beside the rotations, and save a gradient a second pass.
        let rows = if k <= FEW_STEPS { k } else { rows.min(k) };
        if self.decomposed != Some((k, rows)) {
            self.spectrum.compute(&self.diagonal, &self.coupling[..k.saturating_sub(1)], rows)?;
            self.decomposed = Some((k, rows));
        }
        Ok(())
    }
}

/// One run's columns within the step-major storage.
#[derive(Clone, Copy)]
pub(super) struct Basis<'a> {
    vectors: &'a [f64],
    layout: Layout,
    stride: usize,
}

impl<'a> Basis<'a> {
    /// Run `run` of `count`.
    pub fn new(vectors: &'a [f64], layout: Layout, run: usize, count: usize) -> Self {
        Self { vectors: &vectors[run * layout.padded..], layout, stride: count * layout.padded }
    }

    pub fn vector(self, step: usize) -> &'a [f64] {
        &self.vectors[step * self.stride..][..self.layout.padded]
    }

    /// Removes from `v` its parts along the first `count` vectors. They go eight at a time, so that
    /// no dot product waits for the sum before it.
    pub fn project_out(self, count: usize, v: &mut [f64]) {
        for first in (0..count).step_by(8) {
            let steps = first..count.min(first + 8);
            let mut factors = [0.0; 8];
            steps.clone().for_each(|step| factors[step % 8] = -dot(self.vector(step), v));
            add_terms(v, steps.map(|step| (factors[step % 8], self.vector(step))));
        }
    }
}

impl Lanczos {
    /// Prepares a run from each column of `starts`.
    pub fn new(starts: MatRef<'_, f64>) -> Result<Self, LinalgError> {
        let mut lanczos = Self::default();
        lanczos.restart(starts)?;
        Ok(lanczos)
    }

    /// [`Self::new`], into the buffers that are already here.
    pub fn restart(&mut self, starts: MatRef<'_, f64>) -> Result<(), LinalgError> {
        self.layout = Layout::new(starts.nrows());
        self.steps = 0;
        self.runs.resize_with(starts.ncols(), Run::default);
        self.vectors.clear();
        self.vectors.resize(starts.ncols() * self.layout.padded, 0.0);
        if starts.nrows() > 0 {
            self.layout.matrix_mut(&mut self.vectors).copy_from(starts);
        }
        for (c, run) in self.runs.iter_mut().enumerate() {
            let vector = &mut self.vectors[c * self.layout.padded..][..self.layout.padded];
            run.norm = finite("a starting vector", length(vector))?;
            run.exhausted = run.norm == 0.0;
            run.decomposed = None;
            run.diagonal.clear();
            run.coupling.clear();
            if !run.exhausted {
                vector.iter_mut().for_each(|entry| *entry /= run.norm);
            }
        }
        Ok(())
    }

    /// Continues until each run has taken `steps` steps in all, or has stopped.
    pub fn advance(&mut self, operator: &dyn Operator, steps: usize) -> Result<(), LinalgError> {
        let layout @ Layout { size, padded } = self.layout;
        let count = self.runs.len();
        check_size("rows of the starting vectors", checked_size(operator)?, size)?;
        let stride = padded * count;
        // Growing step by step would copy the basis again and again. The room for a gradient costs
        // nothing until it is used.
        let expected = (2 * steps.min(size).min(self.steps + 32) + 4) * stride;
        self.vectors.truncate((self.steps + 1) * stride);
        if self.vectors.capacity() < (steps.min(size) + 1) * stride {
            self.vectors.reserve_exact(expected.saturating_sub(self.vectors.len()));
        }
        while self.steps < steps && !self.is_exact() {
            let step = self.steps;
            self.vectors.resize((step + 2) * stride, 0.0);
            let (known, next) = self.vectors.split_at_mut((step + 1) * stride);
            operator.apply(layout.matrix_mut(next), layout.matrix(&known[step * stride..]));
            check_interrupted(operator)?;
            let runs = self.runs.iter_mut().zip(next.chunks_mut(padded)).enumerate();
            Threads::all().for_each(
                work([3, count, size + 100, step + 4]),
                runs,
                |(c, (run, next))| {
                    extend(run, Basis::new(known, layout, c, count), next);
                },
            );
            self.steps += 1;
            finite(
                "the operator's product",
                self.runs.iter().filter_map(|run| run.diagonal.last()).sum(),
            )?;
        }
        Ok(())
    }

    /// The most steps that any run has taken.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Whether every run has exhausted an invariant subspace.
    pub fn is_exact(&self) -> bool {
        self.runs.iter().all(|run| run.exhausted)
    }

    /// The diagonal and the off-diagonal of a run's T.
    ///
    /// # Panics
    /// If there is no such run.
    pub fn tridiagonal(&self, run: usize) -> (&[f64], &[f64]) {
        (&self.runs[run].diagonal, self.runs[run].off_diagonal())
    }

    /// A run's Q.
    ///
    /// # Panics
    /// If there is no such run.
    pub fn basis(&self, run: usize) -> MatRef<'_, f64> {
        let Layout { size, padded } = self.layout;
        let steps = self.runs[run].diagonal.len();
        MatRef::from_column_major_slice_with_stride(
            &self.vectors[run * padded..],
            size,
            steps,
            padded * self.runs.len(),
        )
    }

    /// The whole decomposition of a run's T.
    pub(crate) fn spectrum(&self, run: usize) -> Result<Spectrum, LinalgError> {
        let (diagonal, off_diagonal) = self.tridiagonal(run);
        let mut spectrum = Spectrum::default();
        spectrum.compute(diagonal, off_diagonal, diagonal.len()).map(|()| spectrum)
    }

    /// The length of A Q − Q T for a run.
    pub(crate) fn leftover(&self, run: usize) -> f64 {
        self.runs[run].coupling.last().copied().unwrap_or(0.0)
    }
}

/// Turns the product A qₖ, in `next`, into qₖ₊₁.
fn extend(run: &mut Run, basis: Basis<'_>, next: &mut [f64]) {
    if run.exhausted {
        return next.fill(0.0);
    }
    let step = run.diagonal.len();
    let alpha = dot(basis.vector(step), next);
    let earlier = (-run.coupling.last().unwrap_or(&0.0), basis.vector(step.saturating_sub(1)));
    add_terms(next, [(-alpha, basis.vector(step)), earlier]);
    // What the recurrence leaves along the basis is rounding. One pass removes it, unless that
    // rounding was most of the vector.
    let before = length(next);
    basis.project_out(step + 1, next);
    let mut beta = length(next);
    if beta < 0.5 * before {
        basis.project_out(step + 1, next);
        beta = length(next);
    }
    run.diagonal.push(alpha);

    // Below these, the next vector would be noise, or could not change any function of T.
    let largest =
        run.diagonal.iter().chain(&run.coupling).fold(0.0, |most: f64, v| most.max(v.abs()));
    run.exhausted = step + 1 == basis.layout.size
        || beta <= (1e-10 * alpha.abs()).max(16.0 * f64::EPSILON * largest);
    run.coupling.push(if run.exhausted { 0.0 } else { beta });
    scale(next, if run.exhausted { 0.0 } else { 1.0 / beta });
}

/// The Euclidean length, taking faer's slower, rescaling route only where squares leave the range.
fn length(v: &[f64]) -> f64 {
    let squared = dot(v, v);
    if squared.is_nan() || (1e-280..1e280).contains(&squared) {
        squared.sqrt()
    } else {
        columns(v, v.len()).norm_l2()
    }
}
