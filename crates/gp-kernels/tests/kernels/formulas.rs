use gp_kernels::faer::{Mat, mat};
use gp_kernels::{Kernel, KernelError, Matern12, Matern32, Matern52, Rbf, VectorWidth, Weights};

use crate::{assert_same, uniform};

type Correlation = fn(f64) -> f64;

fn radial(lengthscale: f64) -> [(Box<dyn Kernel>, Correlation); 4] {
    [
        (Box::new(Rbf::isotropic().with_lengthscale(lengthscale)), |r| (-0.5 * r * r).exp()),
        (Box::new(Matern12::isotropic().with_lengthscale(lengthscale)), |r| (-r).exp()),
        (Box::new(Matern32::isotropic().with_lengthscale(lengthscale)), |r| {
            (1.0 + 3f64.sqrt() * r) * (-(3f64.sqrt()) * r).exp()
        }),
        (Box::new(Matern52::isotropic().with_lengthscale(lengthscale)), |r| {
            (1.0 + 5f64.sqrt() * r + 5.0 * r * r / 3.0) * (-(5f64.sqrt()) * r).exp()
        }),
    ]
}

#[test]
fn radial_kernels_match_their_formulas_at_every_width() {
    let x = uniform(131, 3, 0);
    for width in VectorWidth::available() {
        for (kernel, correlation) in radial(0.4) {
            let truth =
                Mat::from_fn(131, 131, |i, j| correlation((x.row(i) - x.row(j)).norm_l2() / 0.4));
            assert_same(&width.install(|| kernel.gram(x.as_ref())).unwrap(), &truth, 1e-14);
        }
    }
}

#[test]
fn time_stamps_keep_their_digits() {
    let [small, stamps] = [0.0, 1.7e9].map(|start| Mat::from_fn(100, 1, |i, _| start + i as f64));
    for (kernel, _) in radial(3.0) {
        let gram = kernel.gram(small.as_ref()).unwrap();
        assert_same(&kernel.gram(stamps.as_ref()).unwrap(), &gram, 1e-14);
        assert_same(
            &kernel.cross_covariance(stamps.as_ref(), stamps.subrows(90, 7)).unwrap(),
            &gram.subcols(90, 7).to_owned(),
            1e-14,
        );
    }
}

#[test]
fn near_duplicates_and_vast_distances_have_finite_values_and_gradients() {
    let x = mat![
        [30.0, 30.0, 30.0],
        [30.0, 30.0 + 1e-8, 30.0],
        [30.0, 30.0, 30.0],
        [1e200, 0.0, -1e200]
    ];
    for (kernel, correlation) in radial(1.0) {
        let gram = kernel.gram(x.as_ref()).unwrap();
        assert!(
            (gram[(0, 1)] - correlation(1e-8)).abs() < 1e-14
                && gram[(0, 2)] == 1.0
                && gram[(0, 3)] == 0.0
        );
        let gradient =
            kernel.pullback(x.as_ref(), Weights::Dense(Mat::ones(4, 4).as_ref())).unwrap();
        assert!(gradient.inputs.is_all_finite() && gradient.inputs.norm_max() < 4.1);
        assert!(gradient.parameters[0].abs() < 1e-7, "{kernel}: {:?}", gradient.parameters);
    }
}

#[test]
fn active_columns_ignore_the_rest() {
    let (x, kernel) = (uniform(20, 4, 1), Matern32::ard().with_lengthscales([0.5, 2.0]));
    let picked = Mat::from_fn(20, 2, |i, k| x[(i, [3, 1][k])]);
    assert_eq!(kernel.clone().on([3, 1]).gram(x.as_ref()), kernel.gram(picked.as_ref()));
}

#[test]
fn bad_input_is_named() {
    let message =
        |kernel: &dyn Kernel, x: Mat<f64>| kernel.gram(x.as_ref()).unwrap_err().to_string();
    let x = || mat![[0.0, 1.0]];
    assert_eq!(
        message(&Rbf::ard(), mat![[0.0, 1.0], [2.0, f64::NAN]]),
        "x has NaN at row 1, column 1; every value must be finite"
    );
    assert_eq!(
        message(&Rbf::ard().with_lengthscales([1.0, -2.0]), x()),
        "parameter `rbf.lengthscale[1]` = -2 must be positive"
    );
    assert_eq!(
        message(&Rbf::ard().with_lengthscales([1.0; 3]), x()),
        "lengthscales: expected 2, found 3"
    );
    assert_eq!(
        Rbf::ard().on([2]).gram(x().as_ref()),
        Err(KernelError::ColumnOutOfRange { column: 2, columns: 2 })
    );
}
