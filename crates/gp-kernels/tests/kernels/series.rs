//! The kernels for time series against their formulas, and state-space forms against closed forms.

use std::f64::consts::TAU;

use gp_kernels::faer::{Mat, mat};
use gp_kernels::*;

use crate::{assert_same, uniform};

fn oscillation(quality: f64, lag: f64) -> f64 {
    let ratio = 0.5 / quality;
    let root = (1.0 - ratio * ratio).abs().sqrt();
    let shape = match ratio {
        1.0 => 1.0 + lag,
        ..1.0 => (root * lag).cos() + ratio / root * (root * lag).sin(),
        _ => (root * lag).cosh() + ratio / root * (root * lag).sinh(),
    };
    (-ratio * lag).exp() * shape
}

#[test]
fn an_oscillator_matches_its_formula_at_any_damping() {
    let x = 4.0 * uniform(131, 1, 0);
    for width in VectorWidth::available() {
        for quality in [0.1, 0.49, 0.5, 0.5 + 1e-9, 0.7, 30.0] {
            let kernel = Oscillator::new().with_period(1.7).with_quality(quality);
            let lag = |i: usize, j: usize| TAU / 1.7 * (x[(i, 0)] - x[(j, 0)]).abs();
            let truth = Mat::from_fn(131, 131, |i, j| oscillation(quality, lag(i, j)));
            assert_same(&width.install(|| kernel.gram(x.as_ref())).unwrap(), &truth, 1e-13);
            assert_eq!(check_gradient(&kernel, x.subrows(0, 9)), Ok(()));
        }
    }
}

#[test]
fn walks_are_pinned_at_a_given_origin_and_independent_on_its_two_sides() {
    let x = mat![[1.0], [3.0], [4.0], [-1.0]];
    let once = RandomWalk::new().with_variance(2.0).with_origin(1.0);
    let truth = mat![[0., 0., 0., 0.], [0., 4., 4., 0.], [0., 4., 6., 0.], [0., 0., 0., 4.]];
    assert_same(&once.gram(x.as_ref()).unwrap(), &truth, 1e-15);
    let twice = IntegratedRandomWalk::new().with_variance(6.0).with_origin(1.0);
    let truth = mat![[0., 0., 0., 0.], [0., 16., 28., 0.], [0., 28., 54., 0.], [0., 0., 0., 16.]];
    assert_same(&twice.gram(x.as_ref()).unwrap(), &truth, 1e-15);
}

#[test]
fn an_automatic_origin_leaves_the_level_and_the_slope_open() {
    let x = mat![[1e9], [1e9 + 1.0], [1e9 + 3.0]];
    let mut kernel = IntegratedRandomWalk::new().with_variance(1.0);
    kernel.start(Start::new(x.as_ref(), x.col(0), 14.0 / 9.0, 0)).unwrap();
    // The targets are given the times' variance. So it is 3³/3 for the level, (3 + 1) t² for the slope and
    // t³/3 for the walk, on either side.
    let variances = kernel.diagonal(mat![[1e9], [1e9 + 3.0], [1e9 - 3.0]].as_ref()).unwrap();
    assert_same(&Mat::from_fn(3, 1, |i, _| variances[i]), &mat![[9.0], [54.0], [54.0]], 1e-13);
}

#[test]
fn they_refuse_several_columns() {
    let error = Oscillator::new().gram(uniform(3, 2, 0).as_ref()).unwrap_err();
    assert_eq!(error, KernelError::NotASeries { kernel: "oscillator", found: 2 });
    assert!(RandomWalk::new().gram(uniform(3, 2, 0).as_ref()).is_err());
}

/// Over a tiny gap Δ, the value gains the variance q Δ²ᵖ⁻¹ / ((2p − 1) (p − 1)!²), where q is the driving noise's.
#[test]
fn a_short_step_keeps_its_digits() {
    let gap = 1e-9;
    let cases: [(&dyn Kernel, f64); 4] = [
        (&Matern12::ard(), 2.0 * gap),
        (&Matern32::ard().with_lengthscale(3f64.sqrt()), 4.0 * gap.powi(3) / 3.0),
        (&Matern52::ard().with_lengthscale(5f64.sqrt()), 16.0 / 3.0 * gap.powi(5) / 20.0),
        (&Oscillator::new().with_period(TAU).with_quality(4.0), 0.5 * gap.powi(3) / 3.0),
    ];
    for (kernel, truth) in cases {
        let [_, disturbances] = kernel.state_space(&[0.0]).unwrap().motion(&[0.0], &[gap]);
        assert!((disturbances[(0, 0)] / truth - 1.0).abs() < 1e-8, "{kernel}");
    }
}

#[test]
fn the_periodic_series_meets_its_tolerance_or_is_refused() {
    let x = uniform(40, 1, 0);
    for lengthscale in [0.04, 0.3, 1.0, 1e3] {
        let kernel = Periodic::new().with_period(0.7).with_lengthscale(lengthscale);
        let features = kernel.state_space(&[0.3]).unwrap().loadings(x.as_ref());
        assert_same(&(&features * features.transpose()), &kernel.gram(x.as_ref()).unwrap(), 5e-14);
    }
    assert!(Periodic::new().with_lengthscale(0.01).state_space(&[0.0]).is_err());
}
