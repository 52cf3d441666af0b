use std::cell::Cell;

use gp_linalg::faer::{Mat, MatMut, MatRef};
use gp_linalg::{Cg, LinalgError, Operator, operator};

use crate::{geometric, normal, with_spectrum};

#[test]
fn each_column_meets_the_tolerance_by_its_true_residual() {
    let matrix = with_spectrum(geometric(120, 1e5));
    // Ten easy columns, a hard and tiny one, and a zero one.
    let mut b = with_spectrum((0..120).map(|i| f64::from(i == 119))) * normal(120, 12, 0);
    b.col_mut(4).copy_from(1e-200 * normal(120, 1, 1).col(0));
    b.col_mut(7).fill(0.0);
    let solution = Cg::default().solve(&matrix, b.as_ref()).unwrap();
    let residuals = &matrix * &solution.x - &b;
    assert!(residuals.col_iter().zip(b.col_iter()).all(|(r, b)| r.norm_l2() <= 1e-8 * b.norm_l2()));
    assert!(solution.residual <= 1e-8 && solution.iterations > 100);
}

#[test]
fn too_few_iterations_or_too_fine_a_tolerance_is_an_error_with_the_residual() {
    let matrix = with_spectrum(geometric(100, 1e6));
    let b = normal(100, 1, 0);
    let capped = Cg { max_iterations: 5, ..Cg::default() }.solve(&matrix, b.as_ref());
    assert!(
        matches!(capped, Err(LinalgError::NotConverged { iterations: 5, reached, .. }) if reached > 0.1)
    );
    let beyond_rounding =
        Cg { tolerance: 1e-15, max_iterations: 1_000_000 }.solve(&matrix, b.as_ref());
    assert!(matches!(beyond_rounding, Err(LinalgError::NotConverged { iterations: ..50_000, .. })));
}

#[test]
fn bad_operators_are_errors() {
    let solve = |operator: &dyn gp_linalg::Operator| {
        Cg::default().solve(operator, normal(40, 1, 0).as_ref()).unwrap_err()
    };
    assert!(matches!(
        solve(&with_spectrum(geometric(39, 10.0).chain([-1.0]))),
        LinalgError::NotPositiveDefinite { .. }
    ));
    assert!(matches!(
        solve(&operator(40, |mut out, _| out.fill(f64::NAN))),
        LinalgError::NotFinite { .. }
    ));
    assert!(matches!(solve(&Mat::<f64>::zeros(40, 3)), LinalgError::Shape { .. }));
    assert!(matches!(solve(&Mat::<f64>::identity(3, 3)), LinalgError::Shape { .. }));
}

#[test]
fn a_huge_right_hand_side_gives_no_nan() {
    let matrix = Mat::<f64>::identity(1, 1);
    let b = Mat::full(1, 1, 1e300);
    let loose = Cg { tolerance: 2.0, ..Cg::default() };
    assert_eq!(loose.solve(&matrix, b.as_ref()).unwrap().quadratic, [0.0]);
    assert!(Cg::default().solve(&(1e-100 * matrix), b.as_ref()).is_err());
}

/// A matrix whose rough products are off by `first` of their size the first time, and then by `later`.
struct Rough {
    matrix: Mat<f64>,
    first: f64,
    later: f64,
    calls: Cell<usize>,
}

impl Operator for Rough {
    fn size(&self) -> usize {
        self.matrix.size()
    }

    fn apply(&self, out: MatMut<'_, f64>, v: MatRef<'_, f64>) {
        self.matrix.apply(out, v);
    }

    fn apply_roughly(&self, mut out: MatMut<'_, f64>, v: MatRef<'_, f64>) -> bool {
        let is_first = self.calls.replace(self.calls.get() + 1) == 0;
        self.apply(out.as_mut(), v);
        out *= 1.0 + if is_first { self.first } else { self.later };
        true
    }
}

#[test]
fn rough_products_are_used_only_as_far_as_the_true_residual_allows() {
    let b = normal(120, 3, 0);
    let rough_calls = |first, later| {
        let matrix = with_spectrum(geometric(120, 100.0));
        let rough = Rough { matrix, first, later, calls: Cell::new(0) };
        let solution = Cg::default().solve(&rough, b.as_ref()).unwrap();
        assert!((&rough.matrix * &solution.x - &b).norm_l2() <= 1e-8 * b.norm_l2());
        (rough.calls.get() as f64 - 1.0) / solution.iterations as f64
    };
    assert!(rough_calls(1e-13, 1e-13) > 0.9);
    assert!((0.2..0.8).contains(&rough_calls(1e-7, 1e-7)));
    assert_eq!(rough_calls(f64::NAN, f64::NAN), 0.0);
    // One that flatters itself at first is found out.
    assert!(rough_calls(1e-13, 1e-3) < 0.7);
}
