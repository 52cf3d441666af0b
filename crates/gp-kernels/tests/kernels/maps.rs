use gp_kernels::faer::{Mat, mat};
use gp_kernels::*;

use crate::{assert_same, uniform};

#[test]
fn a_matern_of_any_smoothness_matches_the_bessel_form() {
    // From SciPy's `kv`, at the distances 0.001, 0.7 and 4.
    let references: [(f64, [f64; 3]); 5] = [
        (0.05, [0.5584207037670874, 0.15279172599149698, 0.02930504767361489]),
        (0.3, [0.9870254237200056, 0.4083851619468625, 0.023945560890209727]),
        (1.0, [0.9999928228848138, 0.6061478437438632, 0.011070734099161842]),
        (7.7, [0.9999994253733282, 0.7594929110341999, 0.001624601575819705]),
        (30.0, [0.9999994827587585, 0.7769997069523974, 0.0006256764088121668]),
    ];
    for (smoothness, truth) in references {
        let kernel = Matern::isotropic().with_smoothness(smoothness);
        let ours =
            kernel.cross_covariance(mat![[1e-3], [0.7], [4.0]].as_ref(), mat![[0.0]].as_ref());
        assert_same(&ours.unwrap(), &Mat::from_fn(3, 1, |i, _| truth[i]), 1e-13);
    }
}

#[test]
fn half_integers_give_the_closed_forms_at_every_width() {
    // Distances from 10⁻¹² to 100, and zero.
    let x = Mat::from_fn(140, 1, |i, _| 10f64.powf(i as f64 / 10.0 - 12.0));
    let closed: [&dyn Kernel; 3] = [&Matern12::ard(), &Matern32::ard(), &Matern52::ard()];
    for width in VectorWidth::available() {
        for (smoothness, closed) in [0.5, 1.5, 2.5].into_iter().zip(closed) {
            let ours = width.install(|| Matern::ard().with_smoothness(smoothness).gram(x.as_ref()));
            assert_same(&ours.unwrap(), &closed.gram(x.as_ref()).unwrap(), 1e-13);
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    let x = uniform(70, 2, 0);
    for smoothness in [0.1, 0.8, 3.3, 25.0] {
        let kernel = Matern::ard().with_lengthscales([0.4, 1.1]).with_smoothness(smoothness);
        check_gradient(&kernel.with_variance(1.7), x.as_ref()).unwrap();
    }
    let inner =
        Matern32::ard().with_lengthscales([0.4, 1.1]) + Linear::ard().with_variances([0.3, 2.0]);
    check_gradient(&Rotated::new(inner).with_angle(-50.0), x.as_ref()).unwrap();
    let sphere = Sphere::new(Matern52::isotropic().with_lengthscale(4000.0));
    check_gradient(&sphere, (80.0 * x).as_ref()).unwrap();
}

#[test]
fn a_quarter_turn_swaps_the_lengthscales() {
    let x = uniform(20, 2, 1);
    let turned = Rotated::new(Rbf::ard().with_lengthscales([0.3, 2.0])).with_angle(90.0);
    let swapped = Rbf::ard().with_lengthscales([2.0, 0.3]);
    assert_same(&turned.gram(x.as_ref()).unwrap(), &swapped.gram(x.as_ref()).unwrap(), 1e-14);
}

#[test]
fn distances_on_the_sphere_are_chords() {
    let x = Mat::from_fn(30, 2, |i, k| uniform(30, 2, 2)[(i, k)] * [360.0, 90.0][k]);
    let by_haversine = Mat::from_fn(30, 30, |i, j| {
        let half_sine = |k: usize| (0.5 * (x[(i, k)] - x[(j, k)])).to_radians().sin();
        let cosines = x[(i, 1)].to_radians().cos() * x[(j, 1)].to_radians().cos();
        let chord = 2.0 * 6371.0 * (half_sine(1).powi(2) + cosines * half_sine(0).powi(2)).sqrt();
        (-chord / 5000.0).exp()
    });
    let kernel = Sphere::new(Matern12::isotropic().with_lengthscale(5000.0));
    assert_same(&kernel.gram(x.as_ref()).unwrap(), &by_haversine, 1e-13);
}

#[test]
fn bad_input_is_named() {
    let message =
        |kernel: &dyn Kernel, x: Mat<f64>| kernel.gram(x.as_ref()).unwrap_err().to_string();
    let sphere = Sphere::new(Rbf::isotropic());
    assert!(message(&sphere, mat![[48.0, 122.0]]).contains("longitude comes first"));
    assert!(message(&sphere, mat![[5e5, 10.0]]).contains("is no place on the sphere"));
    assert!(message(&Rotated::new(Rbf::ard()), mat![[1.0]]).contains("takes 2 input columns"));
    let [x, y] = [mat![[1.0, 2.0]], mat![[0.0]]];
    let start = || gp_kernels::Start::new(x.as_ref(), y.col(0), 1.0, 0);
    let refusal = Err(gp_kernels::KernelError::RotatedSphere);
    assert_eq!(Rotated::new(Sphere::new(Rbf::ard())).start(start()), refusal);
    assert_eq!(Sphere::new(Rotated::new(Rbf::ard())).start(start()), refusal);
    assert!(message(&Matern::ard().with_smoothness(99.0), mat![[1.0]]).contains("smoothness"));
}

#[test]
fn a_negligible_term_does_not_decide_what_is_near() {
    let x = mat![[0.0, 0.0], [1.0, 1.0]];
    let extents = |variance: f64| {
        let short = Rbf::isotropic().with_lengthscale(0.1).with_variance(variance);
        let kernel = Rbf::isotropic().on([0]) + short.on([1]);
        let coordinates = Points::new(&kernel, x.as_ref()).unwrap().coordinates();
        coordinates.row(1) - coordinates.row(0)
    };
    assert!(extents(0.05)[1] > 9.0 * extents(0.05)[0]);
    assert!(extents(1e-8)[1] < 0.1 * extents(1e-8)[0]);
}
