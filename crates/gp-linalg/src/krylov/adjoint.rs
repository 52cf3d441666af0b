//! The derivative of the log-determinant estimate, through the Lanczos recurrence.
//!
//! For one probe let φ = e₁ᵀ ln(T) e₁, G = ∂φ/∂T as a full symmetric matrix, and r the residual
//! after k steps. Turning the basis within its own span leaves φ alone, so
//!
//!   dφ = tr(G Qᵀ dA Q) + 2 rᵀ dQ g,   with g the last column of G.
//!
//! Changes in the coefficients α and β also move Q only within its span, to which r is
//! orthogonal. So the second term is the derivative of the three-term recurrence with α and β
//! held still, and its reverse sweep is
//!
//!   βⱼ μⱼ = gⱼ₊₁ r + (A − αⱼ₊₁) μⱼ₊₁ − βⱼ₊₁ μⱼ₊₂,   dφ = Σⱼ (Q Gⱼ + 2 μⱼ)ᵀ dA qⱼ.
//!
//! Each μⱼ is orthogonal to q₀ … qⱼ₊₁ in exact arithmetic. Enforcing that keeps the sweep stable,
//! as reorthogonalising does the forward one.

use faer::MatRef;
use smallvec::SmallVec;

use super::Quadrature;
use super::lanczos::{Basis, Lanczos, Run};
use super::tridiagonal::FEW_STEPS;
use crate::threads::{Threads, work};
use crate::vector::{add_terms, dot, scale};
use crate::{LinalgError, Operator};

impl Quadrature {
    /// After [`Self::trace`] of the logarithm: U and V such that U Vᵀ is the derivative of the
    /// estimate by A, times `factor`. It takes two products fewer than the estimate did.
    pub(crate) fn log_weights(
        &mut self,
        operator: &dyn Operator,
        factor: f64,
    ) -> Result<(MatRef<'_, f64>, MatRef<'_, f64>), LinalgError> {
        let sensitivities = &mut self.sensitivities;
        let layout = self.lanczos.layout;
        let n = layout.padded;
        let steps = self.lanczos.steps;
        let count = self.lanczos.runs.len();
        let area = (steps * steps).max(1);
        sensitivities.resize(count * area, 0.0);
        let mut outcomes = vec![Ok(()); count];
        let runs =
            self.lanczos.runs.iter_mut().zip(sensitivities.chunks_mut(area)).zip(&mut outcomes);
        Threads::all().for_each(
            work([3, count, area, steps + 150]),
            runs,
            |((run, sensitivity), outcome)| {
                *outcome = run.decompose(steps);
                log_sensitivity(run, factor * run.norm * run.norm / count as f64, sensitivity);
            },
        );
        outcomes.into_iter().collect::<Result<(), _>>()?;

        let is_exact = self.lanczos.is_exact();
        let stride = count * n;
        let Lanczos { runs, vectors, .. } = &mut self.lanczos;
        vectors.truncate((steps + 1) * stride);
        vectors.reserve_exact((steps + 3) * stride);
        vectors.resize((2 * steps + 4) * stride, 0.0);
        // After the Lanczos vectors come U, laid out like them, and μⱼ, μⱼ₊₁ and μⱼ₊₂ of every run.
        let (vectors, rest) = vectors.split_at_mut((steps + 1) * stride);
        let (left, rest) = rest.split_at_mut(steps * stride);
        let mut sweep: Vec<&mut [f64]> = rest.chunks_mut(stride).collect();
        for (j, left) in left.chunks_mut(stride).enumerate().rev() {
            sweep.rotate_right(1);
            let [current, next, after] = &mut sweep[..] else {
                unreachable!("there is room for three")
            };
            if j + 2 < steps && !is_exact {
                operator.apply(layout.matrix_mut(current), layout.matrix(next));
            }
            let columns = current.chunks_mut(n).zip(left.chunks_mut(n)).enumerate();
            Threads::all().for_each(
                work([6, count, n + 100, steps + 2]),
                columns,
                |(c, (mu, left))| {
                    let run = &runs[c];
                    let basis = Basis::new(vectors, layout, c, count);
                    let g = &sensitivities[c * area..];
                    let k = run.diagonal.len();

                    if !run.exhausted && j + 1 < k {
                        add_terms(
                            mu,
                            [
                                (g[(k - 1) * k + j + 1] * run.coupling[k - 1], basis.vector(k)),
                                (-run.diagonal[j + 1], &next[c * n..][..n]),
                                (-run.coupling[j + 1], &after[c * n..][..n]),
                            ],
                        );
                        basis.project_out(j + 2, mu);
                        scale(mu, 1.0 / run.coupling[j]);
                        add_terms(left, [(2.0, &*mu)]);
                    }
                    if j < k {
                        add_terms(left, (0..k).map(|i| (g[j * k + i], basis.vector(i))));
                    }
                },
            );
        }
        Ok((layout.matrix(left), layout.matrix(&vectors[..steps * stride])))
    }
}

/// Writes G = V (D ∘ v vᵀ) Vᵀ times `factor`, where v is the first row of T's eigenvectors V and
/// D holds the divided differences of the logarithm (the Daleckii–Krein formula).
fn log_sensitivity(run: &Run, factor: f64, out: &mut [f64]) {
    let spectrum = &run.spectrum;
    let k = run.diagonal.len();
    let mut scratch: SmallVec<f64, { (2 * FEW_STEPS + 1) * FEW_STEPS }> =
        std::iter::repeat_n(0.0, (2 * k + 1) * k).collect();
    let (half, squares) = scratch.split_at_mut(k);
    let (inner, rows) = squares.split_at_mut(k * k);
    for (a, &x) in spectrum.values.iter().enumerate() {
        for (b, &y) in spectrum.values[..=a].iter().enumerate() {
            let low = x.min(y);
            let gap = (x - y).abs();
            let divided = if gap > 0.0 { (gap / low).ln_1p() / gap } else { 1.0 / low };
            inner[a * k + b] = factor * divided * spectrum.vector(a)[0] * spectrum.vector(b)[0];
            inner[b * k + a] = inner[a * k + b];
        }
        spectrum.vector(a).iter().enumerate().for_each(|(i, &entry)| rows[i * k + a] = entry);
    }
    for (i, row) in rows.chunks(k.max(1)).enumerate() {
        half.iter_mut().zip(inner.chunks(k)).for_each(|(half, inner)| *half = dot(inner, row));
        for j in 0..=i {
            out[i * k + j] = dot(half, &rows[j * k..][..k]);
            out[j * k + i] = out[i * k + j];
        }
    }
}
