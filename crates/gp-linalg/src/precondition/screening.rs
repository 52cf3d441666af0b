//! How well a row's nearest neighbours screen it from the others (Stein, 2002).

use faer::Mat;

use super::Noisy;
use super::entries::checked_diagonal;
use crate::LinalgError;
use crate::neighbours::{Nearest, Remainder};

/// So many evenly spaced rows are looked at.
const SAMPLES: usize = 32;

/// Each is conditioned on the first number of its neighbours, and then on the second.
const FEW: usize = 32;
const MANY: usize = 256;

/// The mean fall in the logarithm of a row's variance, when it is given many neighbours and not a few. It is near zero
/// where a few are enough.
pub(crate) fn unscreened(covariance: Noisy<'_>) -> Result<f64, LinalgError> {
    let Noisy { matrix, noise } = covariance;
    let diagonal = checked_diagonal(matrix)?;
    let n = diagonal.len();
    let samples: Vec<usize> = (0..SAMPLES).map(|k| k * n / SAMPLES).collect();
    let mut cross = Mat::zeros(n, SAMPLES);
    matrix.block(&(0..n).collect::<Vec<_>>(), &samples, cross.as_mut());

    let remainder = Remainder { covariance, is_lenient: false };
    let fall = |(k, &row): (usize, &usize)| {
        let cross = cross.col_as_slice(k);
        let mut rows = Nearest::by_covariance(MANY, &diagonal, cross);
        rows.retain(|other| *other != row);
        let no_pivots = Mat::zeros(rows.len(), 0);
        let mut whitened = Mat::from_fn(rows.len(), 1, |i, _| cross[rows[i]]);
        remainder.factorise(&rows, no_pivots.as_ref()).ok()?.whiten(whitened.as_mut());
        let given = |count: usize| {
            let explained = whitened.subrows(0, count.min(rows.len())).squared_norm_l2();
            (diagonal[row] - explained).max(0.0) + noise[row]
        };
        Some((given(FEW) / given(MANY)).ln()).filter(|fall| fall.is_finite())
    };
    // Rows that rounding has made singular need all the help that they can get.
    let falls = samples.iter().enumerate().map(|sample| fall(sample).unwrap_or(f64::INFINITY));
    Ok(falls.sum::<f64>() / SAMPLES as f64)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::Probes;

    #[test]
    fn a_markov_process_is_screened_and_a_smooth_one_in_many_dimensions_is_not() {
        let of =
            |matrix: Mat<f64>| unscreened(Noisy { matrix: &matrix, noise: &[1e-6; 400] }).unwrap();
        let markov = Mat::from_fn(400, 400, |i, j| (-(i.abs_diff(j) as f64) / 50.0).exp());
        assert!(of(markov).abs() < 1e-9);
        let x = Probes::Normal.draw(400, 8, &mut Xoshiro256PlusPlus::seed_from_u64(0));
        let squared = |i: usize, j: usize| (x.row(i) - x.row(j)).squared_norm_l2();
        assert!(of(Mat::from_fn(400, 400, |i, j| (-squared(i, j) / 50.0).exp())) > 1.0);
    }
}
