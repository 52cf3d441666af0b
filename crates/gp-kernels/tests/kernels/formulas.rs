use gp_kernels::faer::{Mat, mat};
use gp_kernels::*;

use crate::{assert_same, uniform};

type Correlation = fn(f64) -> f64;

fn radial(lengthscale: f64) -> [(Box<dyn Kernel>, Correlation); 6] {
    [
        (
            Box::new(RationalQuadratic::isotropic().with_lengthscale(lengthscale).with_alpha(2.0)),
            |r| (1.0 + r * r / 4.0).powi(-2),
        ),
        (
            Box::new(PoweredExponential::isotropic().with_lengthscale(lengthscale).with_power(1.5)),
            |r| (-r.powf(1.5)).exp(),
        ),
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
    let x = uniform(20, 4, 1);
    let kernel = Matern32::ard().with_lengthscales([0.5, 2.0]);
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

#[test]
fn a_spectral_mixture_matches_its_formula() {
    let x = uniform(9, 2, 0);
    let kernel = SpectralMixture::from_components([
        (Rbf::ard().with_variance(2.0), [0.3, -0.7]),
        (Rbf::ard().with_lengthscale(0.5), [1.1, 0.0]),
    ]);
    let truth = Mat::from_fn(9, 9, |i, j| {
        let d = x.row(i) - x.row(j);
        let wave = |cycles: f64| (std::f64::consts::TAU * cycles).cos();
        2.0 * (-0.5 * d.squared_norm_l2()).exp() * wave(0.3 * d[0] - 0.7 * d[1])
            + (-2.0 * d.squared_norm_l2()).exp() * wave(1.1 * d[0])
    });
    assert_same(&kernel.gram(x.as_ref()).unwrap(), &truth, 1e-14);
}

#[test]
fn a_periodic_kernel_on_a_grid_is_positive_semi_definite() {
    let grid = Mat::from_fn(16, 2, |i, k| [i / 4, i % 4][k] as f64);
    let gram = Periodic::new().with_period(2.5).with_lengthscale(0.4).gram(grid.as_ref()).unwrap();
    assert!(gram.self_adjoint_eigenvalues(faer::Side::Lower).unwrap()[0] > -1e-13);
}

#[test]
fn white_noise_belongs_to_rows_and_not_to_places() {
    let x = Mat::ones(70, 1);
    let white = White::new().with_variance(2.0);
    assert_eq!(white.gram(x.as_ref()).unwrap(), 2.0 * Mat::<f64>::identity(70, 70));
    assert_eq!(white.cross_covariance(x.as_ref(), x.as_ref()).unwrap(), Mat::<f64>::zeros(70, 70));
}

#[test]
fn the_gradient_checker_names_a_wrong_derivative() {
    #[derive(Clone)]
    struct Forgetful {
        variance: Param,
    }
    parameters!(Forgetful { variance });
    impl Pairwise for Forgetful {
        const NAME: &'static str = "forgetful";

        fn covariance(&self, a: &[f64], b: &[f64]) -> f64 {
            self.variance.value() * a[0] * b[0]
        }

        fn slopes(&self, _: &[f64], _: &[f64], _: Slopes<'_>) {}
    }
    let x = uniform(8, 1, 0);
    let check = |variance: Param| {
        check_gradient(&Custom(Forgetful { variance }), x.as_ref()).unwrap_err().to_string()
    };
    assert!(
        check(Param::new(1.0)).contains("`forgetful.variance`")
            && check(Param::fixed(1.0)).contains("row 0, column 0")
    );
    assert_eq!(check_gradient(&Custom(crate::own_kernel::Cauchy::default()), x.as_ref()), Ok(()));
}
