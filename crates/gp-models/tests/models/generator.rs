//! Seeded inputs, models and settings, ordinary and extreme.
//!
//! `GP_CASES` sets how many cases each test runs. A failure prints the seed that repeats it.

use gp_models::linalg::{Iterative, Probes, Steps};
use gp_models::prelude::*;
use rand::seq::IndexedRandom;

pub struct Generator(pub Xoshiro256PlusPlus);

pub const EXTREMES: [f64; 14] = [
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
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.0).unwrap().clone()
    }

    pub fn rarely(&mut self) -> bool {
        self.0.random_bool(0.08)
    }

    /// Mostly ordinary, so that calls get past the checks and into the numerics.
    pub fn number(&mut self) -> f64 {
        if self.rarely() { self.pick(&EXTREMES) } else { self.0.random_range(-3.0..3.0f64).exp() }
    }

    pub fn size(&mut self, usual: usize) -> usize {
        if self.rarely() { self.pick(&[0, 1, 2, 65]) } else { usual }
    }

    pub fn matrix(&mut self, rows: usize, columns: usize) -> Mat<f64> {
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

    pub fn kernel_text(&mut self, depth: usize) -> String {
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
            ("matern", "smoothness"),
            ("periodic", "period"),
            ("linear", "variance"),
            ("oscillator", "quality"),
            ("seasonal", "period"),
            ("random_walk", "origin"),
            ("integrated_random_walk", "variance"),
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

    pub fn model(&mut self, rows: usize, columns: usize) -> Option<Gp<AnyKernel>> {
        let mut kernel: AnyKernel = self.kernel_text(2).parse().ok()?;
        if self.rarely() {
            kernel = Deep::new(
                Mlp::new(&[self.size(columns), 8, 2], Activation::Relu, &mut self.0).ok()?,
                kernel,
            )
            .into();
        }
        if self.rarely() {
            kernel = Correlated::new(kernel).into();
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
            Noise::varying(),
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
            Solver::neighbours(),
            Solver::StateSpace,
            lanczos,
            sparse,
        ]);
        let objective = if self.rarely() { Objective::LeaveOneOut } else { Objective::default() };
        let jitter = if self.rarely() { self.number() } else { 0.0 };
        let model = match self.0.random_range(0..8) {
            0 => Gp::new(kernel).with_transform(TargetTransform::log()),
            1 => Gp::new(kernel).with_transform(TargetTransform::power()),
            _ => Gp::new(kernel),
        };
        Some(
            model
                .with_noise(noise)
                .with_mean(mean)
                .with_solver(solver)
                .with_objective(objective)
                .with_jitter(jitter),
        )
    }

    pub fn training(&mut self) -> Training<'static> {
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
pub fn run(usual: u64, case: impl Fn(&mut Generator) -> usize) {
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
