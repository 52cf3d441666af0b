//! Generated calls. Those with valid inputs must succeed. Those with extreme shapes and values may
//! fail with an error, but none may panic, hang or return NaN.
//!
//! `GP_CASES` sets how many cases each test runs. A failure prints the seed that repeats it.

use gp_models::kernels::Weights;
use gp_models::likelihood::{AnyLikelihood, Gaussian};
use gp_models::linalg::{
    Cg, Extreme, Iterative, MatrixFunction, PivotedCholesky, Probes, Quadrature, Steps,
    TraceEstimator,
};
use gp_models::optim::Minimiser;
use gp_models::prelude::*;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

struct Generator(Xoshiro256PlusPlus);

const EXTREMES: [f64; 14] = [
    0.0,
    -0.0,
    -1.0,
    5e-324,
    1e-300,
    1e-150,
    1e-17,
    1e17,
    1e150,
    1e300,
    f64::MAX,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

impl Generator {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.0).unwrap().clone()
    }

    fn rarely(&mut self) -> bool {
        self.0.random_bool(0.08)
    }

    /// Mostly ordinary, so that calls get past the checks and into the numerics.
    fn number(&mut self) -> f64 {
        if self.rarely() { self.pick(&EXTREMES) } else { self.0.random_range(-3.0..3.0f64).exp() }
    }

    fn size(&mut self, usual: usize) -> usize {
        if self.rarely() { self.pick(&[0, 1, 2, 65]) } else { usual }
    }

    fn matrix(&mut self, rows: usize, columns: usize) -> Mat<f64> {
        let mut matrix = Probes::Normal.draw(self.size(rows), self.size(columns), &mut self.0);
        for column in matrix.col_iter_mut() {
            let scale = self.number();
            let shift = self.number() - 1.0;
            let coarse = self.rarely();
            column.iter_mut().for_each(|value| {
                *value = shift + scale * if coarse { value.round() } else { *value }
            });
        }
        if self.rarely() && matrix.nrows() * matrix.ncols() > 0 {
            matrix[(0, 0)] = self.pick(&EXTREMES);
        }
        matrix
    }

    fn kernel_text(&mut self, depth: usize) -> String {
        if depth > 0 && self.0.random_bool(0.4) {
            return format!(
                "({} {} {})",
                self.kernel_text(depth - 1),
                self.pick(&["+", "*"]),
                self.kernel_text(depth - 1)
            );
        }
        let radial = ["rbf", "matern12", "matern32", "matern52"].map(|name| (name, "lengthscale"));
        let others = [
            ("rational_quadratic", "alpha"),
            ("powered_exponential", "power"),
            ("periodic", "period"),
            ("linear", "variance"),
        ];
        let (name, setting) = self.pick(
            &[
                &radial[..],
                &others,
                &[("polynomial", "shift"), ("constant", "variance"), ("white", "variance")],
            ]
            .concat(),
        );
        match self.0.random_range(0..8) {
            0 => "spectral_mixture(components=2)".into(),
            1 => format!("{name}[{}]", self.pick(&[0, 0, 1, 9])),
            2 => format!("{name}({setting}={:e})", self.number()),
            3 => format!("{name}({setting}=fixed({:e}))", self.number()),
            _ => name.into(),
        }
    }

    fn model(&mut self, rows: usize, columns: usize) -> Option<Gp<AnyKernel>> {
        let mut kernel: AnyKernel = self.kernel_text(2).parse().ok()?;
        if self.rarely() {
            kernel = Deep::new(
                Mlp::new(&[self.size(columns), 8, 2], Activation::Relu, &mut self.0).ok()?,
                kernel,
            )
            .into();
        }
        let a = self.number();
        let b = self.number();
        let c = self.number();
        let bounded = Param::automatic()
            .bounded(a, a + b)
            .with_prior(Prior::LogNormal { median: c, sigma: b });
        let noise = self.pick(&[
            Noise::learned(),
            Noise::learned(),
            a.into(),
            Noise::fixed(a),
            Noise::fixed(0.0),
            Noise::per_row(vec![b; rows]),
            bounded.into(),
        ]);
        let mean =
            self.pick(&[Mean::constant(), Mean::zero(), Mean::linear(), Mean::linear_with(b, [c])]);
        let iterative = Iterative {
            tolerance: 1e-2 * c,
            rank: self.pick(&[None, Some(0), Some(usize::MAX)]),
            max_iterations: 50,
            ..Iterative::default()
        };
        let lanczos = Solver::Lanczos {
            probes: self.pick(&[0, 4, 4, usize::MAX]),
            steps: self.pick(&[Steps::default(), Steps::Fixed(0), Steps::Fixed(usize::MAX)]),
        };
        let sparse = Solver::Sparse(Sparse {
            inducing: self.pick(&[0, 3, 3, usize::MAX]),
            learn: self.0.random(),
        });
        let solver = self.pick(&[
            Solver::Auto,
            Solver::Auto,
            Solver::Auto,
            Solver::Iterative(iterative),
            lanczos,
            sparse,
        ]);
        let objective = if self.rarely() { Objective::LeaveOneOut } else { Objective::default() };
        let jitter = if self.rarely() { self.number() } else { 0.0 };
        Some(
            Gp::new(kernel)
                .with_noise(noise)
                .with_mean(mean)
                .with_solver(solver)
                .with_objective(objective)
                .with_jitter(jitter),
        )
    }

    fn training(&mut self) -> Training<'static> {
        let network = NetworkTraining {
            steps: Some(self.size(3)),
            rate: 0.01 * self.number(),
            ..NetworkTraining::default()
        };
        if self.rarely() {
            Adam::new(self.number()).steps(3).into()
        } else {
            Training::default().with_starts(2).with_max_steps(3).with_network(network)
        }
    }
}

/// Runs `case` on many seeds. It returns how many calls it made.
fn run(usual: u64, case: impl Fn(&mut Generator) -> usize) {
    let cases = std::env::var("GP_CASES").map_or(usual, |cases| cases.parse().unwrap());
    let mut calls = 0;
    let mut failed = Vec::new();
    for seed in 0..cases {
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            case(&mut Generator(crate::rng(seed)))
        })) {
            Ok(count) => calls += count,
            Err(_) => failed.push(seed),
        }
    }
    println!("{calls} calls");
    assert!(failed.is_empty() && calls > 0, "these seeds failed: {failed:?}");
}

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

/// Ordinary columns at any scale and offset, under any kernel, solver and likelihood.
#[test]
fn valid_inputs_succeed() {
    run(120, |g| {
        let rows = g.pick(&[2, 5, 12, 30]);
        let columns = g.pick(&[1, 2, 4]);
        let scale = g.pick(&[1e-4, 1.0, 1e5]);
        let offset = g.pick(&[0.0, 100.0]);
        let (x, signal) = crate::regression(rows, columns, g.0.random_range(0..1000));
        let x = x.map(|x| scale * (x + offset));
        let names = ["rbf", "matern12", "matern52", "rational_quadratic", "periodic", "linear"];
        let text = format!("{} {} {}", g.pick(&names), g.pick(&["+", "*"]), g.pick(&names));
        let model = Gp::new(text.parse::<AnyKernel>().unwrap())
            .with_mean(g.pick(&[Mean::constant(), Mean::linear()]))
            .with_solver(g.pick(&[
                Solver::Auto,
                Solver::Auto,
                Solver::iterative(),
                Solver::sparse(),
            ]));
        let brief = || Training::default().with_starts(2).with_max_steps(5);

        let y: Vec<f64> = signal.iter().map(|y| scale * y).collect();
        let mut fit = model.fit_with(&x, &y, brief()).unwrap();
        assert!(fit.predict(&x).unwrap().nlpd(&y).unwrap().is_finite());
        fit.covariance(&x).unwrap();
        fit.sample(&x, 2, &mut g.0).unwrap();
        fit.append(&x, &y).unwrap();

        let (likelihood, classes) = g.pick(&[
            (AnyLikelihood::Bernoulli(Bernoulli), 2.0),
            (AnyLikelihood::Softmax(Softmax::new(3)), 3.0),
            (AnyLikelihood::Poisson(Poisson), 100.0),
            (AnyLikelihood::StudentT(StudentT::default()), 100.0),
        ]);
        let y: Vec<f64> = signal.iter().map(|y| (3.0 * y).abs().floor() % classes).collect();
        let fit = model.with_likelihood(likelihood).fit_with(&x, &y, brief()).unwrap();
        assert!(fit.predict(&x).unwrap().nlpd(&y).unwrap().is_finite());
        1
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
