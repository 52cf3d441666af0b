use faer::{Col, ColRef, Mat, MatRef};
use rand::Rng;

use crate::error::check_positive;
use crate::krylov::checkpoints;
use crate::operator::checked_size;
use crate::{Lanczos, LinalgError, Operator, Probes, Threads, operator};

/// The eigenpairs at one end of the spectrum, by Lanczos.
///
/// One run sees each eigenvalue once, however often it is repeated. So runs are added, away from
/// the vectors already found, until one finds nothing further out.
///
/// ```
/// use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use gp_linalg::{Extreme, faer::Mat};
///
/// let matrix = Mat::from_fn(50, 50, |i, j| if i == j { (i / 2) as f64 } else { 0.0 });
/// let top = Extreme::default().largest(&matrix, 3, &mut Xoshiro256PlusPlus::seed_from_u64(0))?;
/// assert_eq!(top.values.iter().map(|value| value.round()).collect::<Vec<_>>(), [24.0, 24.0, 23.0]);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extreme {
    /// The residual |A v − λ v| to reach, relative to the operator's norm. Default: 1e-10.
    pub tolerance: f64,
    /// A run that needs more is an error. Each step keeps a vector. Default: 2,000.
    pub max_steps: usize,
}

impl Default for Extreme {
    fn default() -> Self {
        Self { tolerance: 1e-10, max_steps: 2000 }
    }
}

/// Eigenvalues, the most extreme first, with their vectors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigenpairs {
    /// The eigenvalues.
    pub values: Vec<f64>,
    /// A unit column for each.
    pub vectors: Mat<f64>,
}

type Pair = (f64, Col<f64>);

impl Extreme {
    /// The `count` algebraically smallest eigenvalues.
    pub fn smallest(
        &self,
        matrix: &dyn Operator,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Eigenpairs, LinalgError> {
        let negated = operator(checked_size(matrix)?, |mut out, v| {
            matrix.apply(out.as_mut(), v);
            out *= -1.0;
        });
        let Eigenpairs { values, vectors } = self.largest(&negated, count, rng)?;
        Ok(Eigenpairs { values: values.into_iter().map(|value| -value).collect(), vectors })
    }

    /// The `count` algebraically largest eigenvalues, or all of them if there are fewer.
    pub fn largest(
        &self,
        matrix: &dyn Operator,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Eigenpairs, LinalgError> {
        check_positive("tolerance", self.tolerance)?;
        let n = checked_size(matrix)?;
        let mut found = Vec::<Pair>::new();
        let mut norm = 0.0;
        let as_matrix = |pairs: &[Pair]| Mat::from_fn(n, pairs.len(), |i, k| pairs[k].1[i]);
        while count > 0 && found.len() < n {
            // The vectors already found are moved below the whole spectrum.
            let known = as_matrix(&found);
            let below = -2.0 * norm;
            let along = |v: MatRef<'_, f64>| {
                let threads = Threads::all();
                threads.product(known.as_ref(), threads.product(known.transpose(), v).as_ref())
            };
            let deflated = operator(n, |mut out, v| {
                let part = along(v);
                matrix.apply(out.as_mut(), (v - &part).as_ref());
                out += below * part - along(out.as_ref());
            });
            let start = Probes::Normal.draw(n, 1, rng);
            let wanted = count.saturating_sub(found.len()).clamp(1, n - found.len());
            let (pairs, seen) =
                self.run(&deflated, (&start - along(start.as_ref())).as_ref(), wanted, norm)?;
            norm = if found.is_empty() { seen } else { norm };
            if found.get(count - 1).is_some_and(|last| pairs[0].0 <= last.0 + self.tolerance * norm)
            {
                break;
            }
            // A run that outlasts its subspace strays into the vectors that were moved.
            let before = found.len();
            let is_new = |pair: &Pair| along(pair.1.as_mat()).norm_l2() < 0.5;
            found.extend(pairs.into_iter().filter(is_new));
            if found.len() == before {
                return Err(LinalgError::NotConverged {
                    what: "the count of eigenpairs",
                    iterations: 0,
                    reached: before as f64,
                    wanted: count as f64,
                });
            }
            found.sort_by(|a, b| b.0.total_cmp(&a.0));
        }
        found.truncate(count);
        Ok(Eigenpairs {
            values: found.iter().map(|pair| pair.0).collect(),
            vectors: as_matrix(&found),
        })
    }

    /// Up to `count` of the largest Ritz pairs, once they have converged, and the operator's norm.
    fn run(
        &self,
        operator: &dyn Operator,
        start: MatRef<'_, f64>,
        count: usize,
        norm: f64,
    ) -> Result<(Vec<Pair>, f64), LinalgError> {
        let mut lanczos = Lanczos::new(start)?;
        let mut reached = f64::INFINITY;
        for steps in checkpoints(self.max_steps).filter(|&steps| steps >= count) {
            lanczos.advance(operator, steps)?;
            let spectrum = lanczos.spectrum(0)?;
            let norm = spectrum
                .values
                .iter()
                .fold(norm.max(f64::MIN_POSITIVE), |norm, value| norm.max(value.abs()));
            let mut top: Vec<usize> = (0..spectrum.values.len()).collect();
            top.sort_by(|&a, &b| spectrum.values[b].total_cmp(&spectrum.values[a]));
            top.truncate(count);
            let last_entry =
                |&k: &usize| spectrum.vector(k).last().map_or(0.0, |entry| entry.abs());
            reached = lanczos.leftover(0) * top.iter().map(last_entry).fold(0.0, f64::max) / norm;
            if reached <= self.tolerance {
                let pair = |k: usize| {
                    let weights = ColRef::from_slice(spectrum.vector(k)).as_mat();
                    let vector = Threads::all().product(lanczos.basis(0), weights);
                    (spectrum.values[k], vector.col(0).to_owned())
                };
                return Ok((top.into_iter().map(pair).collect(), norm));
            }
        }
        Err(LinalgError::NotConverged {
            what: "an eigenpair's residual",
            iterations: self.max_steps,
            reached,
            wanted: self.tolerance,
        })
    }
}
