//! Models on a GPU against the CPU. The tests that need one run with `--features cuda -- --ignored`.

#[allow(dead_code, reason = "its `main` is not run here")]
#[path = "../../gp-kernels/examples/own_kernel.rs"]
mod own_kernel;

use gp_models::kernels::Custom;
use gp_models::linalg::{Iterative, Probes};
use gp_models::prelude::*;
use gp_models::{AsMatrix, DeviceError, SolverKind};

fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

fn regression(rows: usize, seed: u64) -> (Mat<f64>, Vec<f64>) {
    let z = Probes::Normal.draw(rows, 4, &mut rng(seed));
    let target = |i: usize| (2.0 * z[(i, 0)]).sin() + z[(i, 1)] * z[(i, 2)].cos() + 0.1 * z[(i, 3)];
    (z.subcols(0, 3).to_owned(), (0..rows).map(target).collect())
}

#[track_caller]
fn assert_near(ours: impl AsMatrix, truth: impl AsMatrix, tolerance: f64) {
    let error = (ours.as_matrix() - truth.as_matrix()).norm_max() / truth.as_matrix().norm_max();
    assert!(error <= tolerance, "off by {error:e}");
}

#[test]
fn without_a_gpu_every_entry_point_says_so() {
    let (x, y) = regression(20, 0);
    let model = Gp::default().with_device(Device::Cuda);
    let mut posterior = Gp::default().condition(&x, &y).unwrap();
    let outcomes = [
        model.fit(&x, &y).err(),
        model.condition(&x, &y).err(),
        model.log_marginal_likelihood(&x, &y).err(),
        posterior.move_to(Device::Cuda).err(),
    ];
    let expected = Device::Cuda.name().err().map(GpError::Device);
    assert!(outcomes.iter().all(|outcome| *outcome == expected), "{outcomes:?}");
    posterior.predict(&x).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn a_deep_kernel_in_a_sum_gives_the_cpu_s_evidence_and_posterior() {
    let (x, y) = regression(1301, 0);
    let (queries, _) = regression(77, 1);
    let network = Mlp::new(&[3, 4, 2], Activation::Tanh, &mut rng(0)).unwrap();
    let kernel = Deep::new(network, Matern32::ard()) + Rbf::ard() * Linear::ard() + White::new();
    let sizes = Iterative { rank: Some(128), neighbours: Some(32), ..Iterative::default() };
    for solver in [Solver::Iterative(sizes), Solver::lanczos()] {
        let model = Gp::new(kernel.clone()).with_noise(0.3).with_solver(solver);
        // At equal sizes the probes are the same, so only rounding differs, which the iterations magnify.
        let [ours, truth] = [Device::Cuda, Device::Cpu].map(|device| {
            let model = model.clone().with_device(device);
            let evidence = model.log_marginal_likelihood(&x, &y).unwrap();
            let posterior = model.condition(&x, &y).unwrap();
            let draw = posterior.sample(&queries, 1, &mut rng(2)).unwrap();
            [
                vec![evidence.value],
                evidence.gradient,
                posterior.predict_mean(&queries).unwrap(),
                posterior.predict(&queries).unwrap().variance,
                draw.col_as_slice(0).to_vec(),
            ]
        });
        ours.iter().zip(&truth).for_each(|(ours, truth)| assert_near(ours, truth, 1e-4));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_fit_is_saved_for_the_cpu_and_moves_back() {
    let (x, y) = regression(6001, 0);
    let (queries, targets) = regression(500, 1);
    let model = Gp::default().with_solver(Solver::iterative()).with_device(Device::Cuda);
    let fit = model.fit(&x, &y).unwrap();
    assert_eq!(fit.report().solver, SolverKind::Iterative);
    let truth = fit.predict(&queries).unwrap();
    assert!(truth.rmse(&targets).unwrap() < 0.12);

    let mut loaded: Posterior<Matern52> =
        serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    for device in [Device::Cpu, Device::Cuda] {
        loaded.move_to(device).unwrap();
        assert_near(loaded.predict_mean(&queries).unwrap(), &truth.mean, 1e-8);
        assert_near(loaded.predict(&queries).unwrap().variance, &truth.variance, 1e-6);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_custom_kernel_is_refused() {
    let (x, y) = regression(50, 0);
    let model = Gp::new(Custom(own_kernel::Cauchy::default())).with_solver(Solver::iterative());
    let error = model.with_device(Device::Cuda).fit(&x, &y).unwrap_err();
    assert!(matches!(error, GpError::Device(DeviceError::CustomKernel { .. })), "{error}");
}
