//! Eigenvalues of a symmetric tridiagonal matrix, with as much of the eigenvectors as is wanted.
//!
//! Quadrature reads only the eigenvectors' first entries, which cost O(k²). A general routine
//! forms all of them, in O(k³), and does so for every probe.

use smallvec::SmallVec;

use crate::LinalgError;

/// A number for each Lanczos step. With many probes and few steps, allocating these would cost as
/// much as using them.
pub(crate) type PerStep = SmallVec<f64, FEW_STEPS>;
pub(super) const FEW_STEPS: usize = 8;

/// The decomposition T = V Λ Vᵀ, in no particular order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spectrum {
    pub values: PerStep,
    /// The leading `rows` entries of each eigenvector, one vector after another.
    vectors: SmallVec<f64, { FEW_STEPS * FEW_STEPS }>,
    rows: usize,
    coupling: PerStep,
}

impl Spectrum {
    /// Decomposes by implicit QR steps with Wilkinson's shift.
    pub fn compute(
        &mut self,
        diagonal: &[f64],
        off_diagonal: &[f64],
        rows: usize,
    ) -> Result<(), LinalgError> {
        let k = diagonal.len();
        // Working near 1 lets the rotations square their entries without overflow.
        let scale = diagonal
            .iter()
            .chain(off_diagonal)
            .fold(f64::MIN_POSITIVE, |most, v| most.max(v.abs()));
        self.values.clear();
        self.values.extend(diagonal.iter().map(|v| v / scale));
        self.coupling.clear();
        self.coupling.extend(off_diagonal.iter().map(|v| v / scale));
        self.rows = rows.min(k);
        self.vectors = std::iter::repeat_n(0.0, k * self.rows).collect();
        self.vectors.iter_mut().step_by(self.rows + 1).take(self.rows).for_each(|one| *one = 1.0);

        let values = &mut *self.values;
        let coupling = &mut *self.coupling;
        let vectors = &mut *self.vectors;
        let mut last = k.saturating_sub(1);
        let mut sweeps = 0;
        while last > 0 {
            let negligible = |i: &usize| {
                coupling[*i].abs()
                    <= f64::EPSILON * (values[*i].abs() + values[i + 1].abs()) + 1e-100
            };
            let first = (0..last).rev().find(negligible).map_or(0, |i| i + 1);
            if first == last {
                last -= 1;
            } else if sweeps == 50 * k {
                return Err(LinalgError::NotFinite { what: "the spectrum of the Lanczos matrix" });
            } else {
                let block = &mut vectors[first * self.rows..(last + 1) * self.rows];
                sweep(&mut values[first..=last], &mut coupling[first..last], block, self.rows);
                sweeps += 1;
            }
        }
        self.values.iter_mut().for_each(|value| *value *= scale);
        Ok(())
    }

    /// The computed part of eigenvector `i`.
    pub fn vector(&self, i: usize) -> &[f64] {
        &self.vectors[i * self.rows..][..self.rows]
    }

    /// f(T) e₁, from whole eigenvectors.
    pub fn first_column(
        &self,
        function: &(dyn Fn(f64) -> f64 + Sync),
    ) -> Result<Vec<f64>, LinalgError> {
        let mut column = vec![0.0; self.rows];
        for (i, &value) in self.values.iter().enumerate() {
            let weight = self.vector(i)[0] * evaluate(function, value)?;
            crate::vector::add_terms(&mut column, [(weight, self.vector(i))]);
        }
        Ok(column)
    }

    /// e₁ᵀ f(T) e₁. A value that is not finite at a non-positive eigenvalue is blamed on that.
    pub fn quadrature(&self, function: &(dyn Fn(f64) -> f64 + Sync)) -> Result<f64, LinalgError> {
        let term =
            |(i, &value): (usize, &f64)| Ok(self.vector(i)[0].powi(2) * evaluate(function, value)?);
        self.values.iter().enumerate().map(term).sum()
    }
}

/// Chases one shifted rotation down an unreduced block, with the diagonal `d`.
fn sweep(d: &mut [f64], e: &mut [f64], vectors: &mut [f64], rows: usize) {
    let last = e.len();
    let gap = 0.5 * (d[last - 1] - d[last]);
    let corner = e[last - 1].powi(2);
    let shift = d[last] - corner / (gap + (gap * gap + corner).sqrt().copysign(gap));
    let mut lead = d[0] - shift;
    let mut bulge = e[0];
    for i in 0..last {
        let radius = (lead * lead + bulge * bulge).sqrt();
        let (cos, sin) = if radius > 0.0 { (lead / radius, bulge / radius) } else { (1.0, 0.0) };
        if i > 0 {
            e[i - 1] = radius;
        }
        let mixed = (d[i + 1] - d[i]) * sin + 2.0 * cos * e[i];
        d[i] += sin * mixed;
        d[i + 1] -= sin * mixed;
        e[i] = cos * mixed - e[i];
        if i + 1 < last {
            lead = e[i];
            bulge = sin * e[i + 1];
            e[i + 1] *= cos;
        }
        let (left, right) = vectors[i * rows..][..2 * rows].split_at_mut(rows);
        for (a, b) in left.iter_mut().zip(right) {
            (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
        }
    }
}

fn evaluate(function: &(dyn Fn(f64) -> f64 + Sync), eigenvalue: f64) -> Result<f64, LinalgError> {
    match function(eigenvalue) {
        value if value.is_finite() => Ok(value),
        _ if eigenvalue <= 0.0 => Err(LinalgError::NotPositiveDefinite { at_most: eigenvalue }),
        _ => Err(LinalgError::NotFinite { what: "the function of an eigenvalue" }),
    }
}
