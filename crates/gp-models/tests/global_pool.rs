//! Nothing reads faer's global parallelism, which a program may disable. That is a setting of the
//! whole process, so this test has a binary of its own.

use gp_models::linalg::{Extreme, MatrixFunction, Probes, Steps, TraceEstimator};
use gp_models::prelude::*;

#[test]
fn everything_runs_with_faers_global_parallelism_disabled() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let x = Probes::Normal.draw(80, 2, &mut rng);
    let y: Vec<f64> = x.col(0).iter().map(|x| x.sin()).collect();
    let classes: Vec<f64> = y.iter().map(|y| (1.5 + y).floor()).collect();
    let matrix = &x * x.transpose();
    gp_models::faer::disable_global_parallelism();

    let brief = || Training::default().with_max_steps(3);
    let lanczos = Solver::Lanczos { probes: 4, steps: Steps::default() };
    for solver in
        [Solver::Cholesky, Solver::FiniteRank, Solver::iterative(), lanczos, Solver::sparse()]
    {
        let kernel = if solver == Solver::FiniteRank { "linear" } else { "matern52 + linear" };
        let model = Gp::new(kernel.parse::<AnyKernel>().unwrap())
            .with_mean(Mean::linear())
            .with_solver(solver);
        let mut fit = model.with_noise(Noise::fixed(0.1)).fit_with(&x, &y, brief()).unwrap();
        fit.append(&x, &y).unwrap();
        assert!(fit.predict(&x).unwrap().rmse(&y).unwrap() < 0.5);
        fit.covariance(&x).unwrap();
        fit.sample(&x, 2, &mut rng).unwrap();
        fit.predict_terms(&x).unwrap();
        fit.input_gradients(&x).unwrap();
    }
    let classifier = Gp::default().with_likelihood(Softmax::default());
    for model in [classifier.clone(), classifier.with_training(BatchTraining::default())] {
        model.fit_with(&x, &classes, brief()).unwrap().predict(&x).unwrap().classes().unwrap();
    }
    let network = NetworkTraining { steps: Some(3), ..NetworkTraining::default() };
    let recipe = DeepRecipe { spectral_bound: Some(2.0), ..DeepRecipe::default() };
    recipe.fit_with(&x, &y, Training::default().with_network(network)).unwrap();

    TraceEstimator::XTrace.diagonal(&matrix, x.as_ref()).unwrap();
    MatrixFunction::default().exp(&matrix, x.as_ref()).unwrap();
    Extreme::default().largest(&matrix, 1, &mut rng).unwrap();
}
