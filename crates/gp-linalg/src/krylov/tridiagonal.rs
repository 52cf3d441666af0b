//! Eigenvalues of a symmetric tridiagonal matrix, with as much of the eigenvectors as is wanted.
//!
//! Quadrature reads only the eigenvectors' first entries, which cost O(k²). A general routine
//! forms all of them, in O(k³), and does so for every probe.

use crate::LinalgError;

/// The decomposition T = V Λ Vᵀ, in no particular order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    /// The leading `rows` entries of each eigenvector, one vector after another.
    vectors: Vec<f64>,
    rows: usize,
    coupling: Vec<f64>,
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
        self.vectors.clear();
        self.vectors.resize(k * self.rows, 0.0);
        self.vectors.iter_mut().step_by(self.rows + 1).take(self.rows).for_each(|one| *one = 1.0);

        let (mut last, mut sweeps) = (k.saturating_sub(1), 0);
        while last > 0 {
            let negligible = |i: &usize| {
                self.coupling[*i].abs()
                    <= f64::EPSILON * (self.values[*i].abs() + self.values[i + 1].abs()) + 1e-100
            };
            let first = (0..last).rev().find(negligible).map_or(0, |i| i + 1);
            if first == last {
                last -= 1;
            } else if sweeps == 50 * k {
                return Err(LinalgError::NotFinite { what: "the spectrum of the Lanczos matrix" });
            } else {
                self.sweep(first, last);
                sweeps += 1;
            }
        }
        self.values.iter_mut().for_each(|value| *value *= scale);
        Ok(())
    }

    /// Chases one shifted rotation down the unreduced block `first..=last`.
    fn sweep(&mut self, first: usize, last: usize) {
        let (d, e) = (&mut self.values, &mut self.coupling);
        let (gap, corner) = (0.5 * (d[last - 1] - d[last]), e[last - 1].powi(2));
        let shift = d[last] - corner / (gap + (gap * gap + corner).sqrt().copysign(gap));
        let (mut lead, mut bulge) = (d[first] - shift, e[first]);
        for i in first..last {
            let radius = (lead * lead + bulge * bulge).sqrt();
            let (cos, sin) =
                if radius > 0.0 { (lead / radius, bulge / radius) } else { (1.0, 0.0) };
            if i > first {
                e[i - 1] = radius;
            }
            let mixed = (d[i + 1] - d[i]) * sin + 2.0 * cos * e[i];
            d[i] += sin * mixed;
            d[i + 1] -= sin * mixed;
            e[i] = cos * mixed - e[i];
            if i + 1 < last {
                (lead, bulge) = (e[i], sin * e[i + 1]);
                e[i + 1] *= cos;
            }
            let (left, right) =
                self.vectors[i * self.rows..][..2 * self.rows].split_at_mut(self.rows);
            for (a, b) in left.iter_mut().zip(right) {
                (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
            }
        }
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

fn evaluate(function: &(dyn Fn(f64) -> f64 + Sync), eigenvalue: f64) -> Result<f64, LinalgError> {
    match function(eigenvalue) {
        value if value.is_finite() => Ok(value),
        _ if eigenvalue <= 0.0 => Err(LinalgError::NotPositiveDefinite { at_most: eigenvalue }),
        _ => Err(LinalgError::NotFinite { what: "the function of an eigenvalue" }),
    }
}
