//! The cosines of many angles.

use std::f64::consts::TAU;

use super::{Pack, ROUNDER, Real, VectorWidth, vectorised};

/// This many terms of the sine's series reach rounding on a quarter turn.
const TERMS: usize = 11;

/// Replaces each angle by its cosine. The error is about the rounding in the angle, or in 1 if that is larger.
pub(crate) fn cos_in_place(angles: &mut [f64]) {
    vectorised! {
        fn of_all<'a, S>(simd, angles: &'a mut [f64]) -> () {
            let whole = angles.len() - angles.len() % Pack::<S, 4>::LEN;
            for at in (0..whole).step_by(Pack::<S, 4>::LEN) {
                cos(Pack::<S, 4>::load(simd, angles, at)).store(angles, at);
            }
            angles[whole..].iter_mut().for_each(|angle| *angle = angle.cos());
        }
    }
    of_all(VectorWidth::default().0, angles);
}

/// cos 2πt = sin 2π(¼ − d), where d is the distance from t to the nearest integer.
#[inline(always)]
fn cos<R: Real>(angle: R) -> R {
    let turns = angle * angle.constant(TAU.recip());
    let nearest = turns + angle.constant(ROUNDER) - angle.constant(ROUNDER);
    // The limit matters only to angles so large that no fraction of a turn is left.
    let distance = (turns - nearest).max(nearest - turns).min(angle.constant(0.5));
    let x = (angle.constant(0.25) - distance) * angle.constant(TAU);
    let square = x * x;
    let mut series = angle.constant(1.0);
    for k in (1..TERMS).rev() {
        let ratio = angle.constant(-1.0 / (2 * k * (2 * k + 1)) as f64);
        series = series.mul_add(square * ratio, angle.constant(1.0));
    }
    x * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cosines_are_as_exact_as_their_angles_and_never_far_out_of_range() {
        let near = (0..10_001).map(|k| f64::from(k - 5000) / 300.0);
        let far = (0..3000).map(|k| (-1.25f64).powi(k));
        let angles: Vec<f64> = near.chain(far).collect();
        for width in VectorWidth::available() {
            let mut values = angles.clone();
            width.install(|| cos_in_place(&mut values));
            for (angle, value) in angles.iter().zip(values) {
                let allowed = 4.0 * f64::EPSILON * angle.abs().max(1.0);
                assert!((value - angle.cos()).abs() <= allowed && value.abs() < 1.001, "{angle}");
            }
        }
    }
}
