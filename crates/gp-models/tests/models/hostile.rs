//! Generated calls with extreme shapes and values. They may fail with an error, but none may panic,
//! hang or return NaN.

use gp_models::kernels::Weights;
use gp_models::likelihood::{AnyLikelihood, Gaussian};
use gp_models::linalg::{Cg, Extreme, MatrixFunction, PivotedCholesky, Quadrature, TraceEstimator};
use gp_models::optim::Minimiser;
use gp_models::prelude::*;
use serde_json::{Value, json};

use crate::generator::*;

/// Counts a call, and checks that it gave an error or no NaN.
#[track_caller]
fn sound<T: std::fmt::Debug, E>(result: &Result<T, E>) -> usize {
    let text = result.as_ref().map(|value| format!("{value:?}")).unwrap_or_default();
    assert!(!text.contains("NaN"), "{text:.300}");
    1
}

fn query(posterior: &Posterior<AnyKernel>, g: &mut Generator) -> usize {
    let x = g.matrix(3, posterior.data().0.ncols());
    let y = g.matrix(3, posterior.data().1.ncols());
    let prediction = posterior.predict(&x);
    let scores = prediction
        .iter()
        .map(|p| sound(&p.nlpd(&y)) + sound(&p.rmse(&y)) + sound(&p.interval(0.1 * g.number())))
        .sum::<usize>();
    assert!(prediction.iter().flat_map(|p| &p.latent_variance).all(|variance| *variance >= 0.0));
    let count = g.pick(&[0, 2, 2, 2, usize::MAX]);
    let joint = sound(&posterior.covariance(&x))
        + sound(&posterior.sample(&x, count, &mut g.0))
        + sound(&posterior.leave_one_out());
    let others = sound(&posterior.predict_terms(&x))
        + sound(&posterior.input_gradients(&x))
        + sound(&Ok::<_, ()>(posterior.to_string()));
    let mut grown = posterior.clone();
    sound(&prediction)
        + scores
        + joint
        + others
        + sound(&grown.append(&x, &y).and_then(|()| grown.predict_mean(&x)))
}

#[test]
fn regression_models() {
    run(1500, |g| {
        let rows = if g.0.random_bool(0.02) { 101 } else { g.pick(&[1, 2, 5, 12]) };
        let columns = g.pick(&[1, 2, 4]);
        let targets = g.pick(&[1, 1, 1, 2]);
        let x = g.matrix(rows, columns);
        let y = g.matrix(rows, targets);
        let Some(model) = g.model(rows, columns) else { return 1 };
        let calls = 1
            + sound(&model.log_marginal_likelihood(&x, &y))
            + sound(&model.sample(&x, 1, &mut g.0));
        let posterior = match g.0.random_range(0..10) {
            0 => DeepRecipe {
                plain: model,
                hidden: Some(vec![g.size(4), 4]),
                spectral_bound: Some(g.number()),
                ..DeepRecipe::default()
            }
            .fit_with(&x, &y, g.training()),
            1..5 => model.condition(&x, &y),
            _ => model.fit_with(&x, &y, g.training()),
        };
        calls + posterior.map_or(0, |posterior| query(&posterior, g))
    });
}

#[test]
fn variational_models() {
    run(500, |g| {
        let rows = g.pick(&[1, 2, 9]);
        let columns = g.pick(&[1, 3]);
        let x = g.matrix(rows, columns);
        let queries = g.matrix(rows, columns);
        let mut y = g.matrix(rows, 1);
        let student = AnyLikelihood::StudentT(StudentT {
            degrees_of_freedom: g.number().into(),
            ..StudentT::default()
        });
        let softmax = AnyLikelihood::Softmax(Softmax::new(g.pick(&[0, 1, 3])));
        let kinds = [
            (AnyLikelihood::Gaussian(Gaussian::default()), 0.0),
            (student, 0.0),
            (AnyLikelihood::Bernoulli(Bernoulli), 2.0),
            (softmax, 3.0),
        ];
        let (likelihood, wrap) =
            g.pick(&[&kinds[..], &[(AnyLikelihood::Poisson(Poisson), 1e15)]].concat());
        if wrap > 0.0 && !g.rarely() {
            y = y.map(|y| y.abs().floor() % wrap);
        }
        let Some(prior) = g.model(rows, columns) else { return 1 };
        let training = BatchTraining {
            batch_size: g.size(4),
            steps: Some(g.size(3)),
            rate: 0.05 * g.number(),
        };
        let model = prior.with_likelihood(likelihood).with_training(training);
        let calls = 1 + sound(&model.elbo(&x, &y));
        let Ok(fit) = model.fit_with(&x, &y, Training::default().with_starts(1)) else {
            return calls;
        };
        let prediction = fit.predict(&queries);
        let summaries = |p: &gp_models::VariationalPrediction<'_>| {
            let intervals =
                if g.rarely() { sound(&p.interval(0.9)) } else { sound(&p.latent_interval(0.9)) };
            intervals
                + sound(&p.mean())
                + sound(&p.std())
                + sound(&p.probabilities())
                + sound(&p.nlpd(&y))
                + sound(&p.coverage(&y, 0.5))
        };
        calls + sound(&prediction) + prediction.iter().map(summaries).sum::<usize>()
    });
}

#[test]
fn linear_algebra() {
    run(1000, |g| {
        let n = g.pick(&[1, 2, 7]);
        let rank = g.pick(&[1, n, n]);
        let half = g.matrix(n, rank);
        let v = g.matrix(n, 3);
        let matrix = g.pick(&[1.0, 1.0, 1.0, -1.0]) * (&half * half.transpose());
        let tolerance = 1e-8 * g.number();
        let count = g.pick(&[0, 2, usize::MAX]);
        sound(&Cg { tolerance, max_iterations: 100 }.solve(&matrix, v.as_ref()))
            + sound(&Quadrature::default().trace(&matrix, f64::ln, v.as_ref()))
            + sound(&MatrixFunction { tolerance, max_steps: 50 }.exp(&matrix, v.as_ref()))
            + sound(
                &g.pick(&[TraceEstimator::Hutchinson, TraceEstimator::XTrace])
                    .diagonal(&matrix, v.as_ref()),
            )
            + sound(&Extreme { tolerance, max_steps: 50 }.largest(&matrix, count, &mut g.0))
            + sound(&PivotedCholesky::random(&matrix, count, tolerance, &mut g.0))
            + sound(
                &gp_models::linalg::Cholesky::new(matrix)
                    .and_then(|cholesky| cholesky.solve(v.as_ref())),
            )
    });
}

#[test]
fn kernels_alone() {
    run(1000, |g| {
        let Ok(kernel) = g.kernel_text(2).parse::<AnyKernel>() else { return 1 };
        let x = g.matrix(5, 2);
        let others = g.matrix(3, 2);
        let v = g.matrix(5, 5);
        let x = x.as_ref();
        let v = v.as_ref();
        let weights = g.pick(&[Weights::Dense(v), Weights::Symmetric(v), Weights::LowRank(v, v)]);
        sound(&kernel.gram(x))
            + sound(&kernel.cross_covariance(x, others.as_ref()))
            + sound(&kernel.diagonal(x))
            + sound(&kernel.gram_product(x, v))
            + sound(&kernel.pullback(x, weights))
    });
}

#[test]
fn networks_and_optimisers() {
    run(1000, |g| {
        let widths = [g.size(2), g.pick(&[3, 3, 3, usize::MAX]), g.size(1)];
        let x = g.matrix(4, 2);
        let activation = g.pick(&[Activation::Relu, Activation::Tanh, Activation::Gelu]);
        let network = Mlp::new(&widths, activation, &mut g.0).and_then(|mut network| {
            network.bound_spectral_norms(g.number());
            network.predict(x.as_ref())
        });

        let curvature = g.number();
        let wall = g.number();
        let start = vec![g.number().min(f64::MAX); g.size(2)];
        let bowl = |x: &[f64], gradient: &mut [f64]| {
            gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = 2.0 * curvature * x);
            let value = x.iter().map(|x| curvature * x * x).sum::<f64>();
            if value < wall { Err(()) } else { Ok(value) }
        };
        let rate = Schedule::WarmupCosine { peak: g.number(), warmup: g.size(2), steps: g.size(5) };
        let mut lbfgs = Lbfgs { memory: g.size(3), longest_step: g.number(), ..Lbfgs::default() };
        let mut adam =
            Clip::Norm(g.number()).then(Adam::new(rate).with_weight_decay(g.number())).steps(5);
        let mut sgd = Sgd::new(rate).with_momentum(0.1 * g.number()).steps(5);
        let [mut a, mut b, mut c] = [(); 3].map(|()| start.clone());
        sound(&network)
            + sound(&lbfgs.minimise(&mut a, bowl).map(|report| (report, a)))
            + sound(&adam.minimise(&mut b, bowl).map(|report| (report, b)))
            + sound(&sgd.minimise(&mut c, bowl).map(|report| (report, c)))
    });
}

#[test]
fn kernel_text() {
    run(5000, |g| {
        let mut text: Vec<char> = g.kernel_text(3).chars().collect();
        for _ in 0..g.0.random_range(0..3) {
            let at = g.0.random_range(0..text.len());
            text.splice(
                at..at + g.0.random_range(0..2),
                g.pick(&[
                    "(",
                    ")",
                    "[",
                    "]",
                    "=",
                    ",",
                    " ",
                    "+",
                    "e9",
                    "é",
                    "\0",
                    "99999999999999999999",
                ])
                .chars(),
            );
        }
        // Whatever parses must print as something that parses to the same text.
        if let Ok(kernel) = String::from_iter(text).parse::<AnyKernel>() {
            assert_eq!(
                kernel.to_string().parse::<AnyKernel>().unwrap().to_string(),
                kernel.to_string()
            );
        }
        1
    });
}

/// Replaces, drops or doubles one random node.
fn damage(node: &mut Value, g: &mut Generator) {
    let children: Vec<&mut Value> = match node {
        Value::Array(items) if !g.rarely() => items.iter_mut().collect(),
        Value::Object(fields) if !g.rarely() => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() {
        let index = g.0.random_range(0..children.len());
        return damage(children.into_iter().nth(index).unwrap(), g);
    }
    match node {
        Value::Array(items) if g.0.random() => drop(items.pop()),
        Value::Array(items) => items.extend(items.clone()),
        Value::Bool(flag) => *flag ^= true,
        _ => {
            *node = g.pick(&[
                json!(0),
                json!(1),
                json!(-1.5),
                json!(1e308),
                json!(u64::MAX),
                json!(null),
                json!([]),
                json!("sparse"),
                json!("iterative"),
            ])
        }
    }
}

#[test]
fn saved_models() {
    let (x, y) = crate::regression(6, 2, 0);
    let model =
        Gp::new("matern52 + linear[0]".parse::<AnyKernel>().unwrap()).with_mean(Mean::linear());
    let [iterative, sparse] = [Solver::iterative(), Solver::sparse()]
        .map(|solver| json!(model.clone().with_solver(solver).condition(&x, &y).unwrap()));
    let variational = json!(
        model
            .with_likelihood(AnyLikelihood::Softmax(Softmax::new(3)))
            .condition(&x, [0.0, 1.0, 2.0, 0.0, 1.0, 2.0])
            .unwrap()
    );
    let files = [
        serde_json::from_str(include_str!("data/format-1.json")).unwrap(),
        iterative,
        sparse,
        variational,
    ];
    run(3000, |g| {
        let mut file = g.pick(&files);
        (0..g.0.random_range(1..3)).for_each(|_| damage(&mut file, g));
        let text = file.to_string();
        let gaussian = serde_json::from_str::<Posterior<AnyKernel>>(&text)
            .map(|posterior| query(&posterior, g));
        let variational =
            serde_json::from_str::<VariationalPosterior<AnyKernel, AnyLikelihood>>(&text);
        1 + gaussian.unwrap_or(0)
            + variational.map_or(0, |fit| {
                sound(&fit.predict(&x).and_then(|prediction| prediction.probabilities()))
            })
    });
}
