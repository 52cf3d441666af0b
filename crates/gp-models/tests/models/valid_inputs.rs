//! Generated calls with valid inputs, which must succeed.

use gp_models::likelihood::AnyLikelihood;
use gp_models::prelude::*;

use crate::generator::run;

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
                Solver::neighbours(),
                Solver::sparse(),
            ]));
        let brief = || Training::default().with_starts(2).with_max_steps(5);

        let y: Vec<f64> = signal.iter().map(|y| scale * y).collect();
        let mut fit = model.fit_with(&x, &y, brief()).unwrap();
        assert!(fit.predict(&x).unwrap().nlpd(&y).unwrap().is_finite());
        fit.covariance(&x).unwrap();
        fit.sample(&x, 2, &mut g.0).unwrap();
        fit.append(&x, &y).unwrap();

        let three =
            Mat::from_fn(
                rows,
                3,
                |i, j| if i > 1 && i % 4 == j { f64::NAN } else { y[(i + j) % rows] },
            );
        let noise = g.pick(&[Noise::learned(), Noise::varying()]);
        let rich = model.clone().with_noise(noise).with_transform(TargetTransform::power());
        assert!(
            rich.fit_with(&x, &y, brief())
                .unwrap()
                .predict(&x)
                .unwrap()
                .nlpd(&y)
                .unwrap()
                .is_finite()
        );
        let fit = rich.with_correlated_outputs().fit_with(&x, &three, brief()).unwrap();
        assert!(fit.predict(&x).unwrap().nlpd(&three).unwrap().is_finite());

        let (likelihood, classes) = g.pick(&[
            (AnyLikelihood::Bernoulli(Bernoulli), 2.0),
            (AnyLikelihood::Softmax(Softmax::new(3)), 3.0),
            (AnyLikelihood::Poisson(Poisson), 100.0),
            (AnyLikelihood::NegativeBinomial(NegativeBinomial::default()), 100.0),
            (AnyLikelihood::Binomial(Binomial { trials: Some(3) }), 4.0),
            (AnyLikelihood::StudentT(StudentT::default()), 100.0),
        ]);
        let y: Vec<f64> = signal.iter().map(|y| (3.0 * y).abs().floor() % classes).collect();
        let fit = model.with_likelihood(likelihood).fit_with(&x, &y, brief()).unwrap();
        assert!(fit.predict(&x).unwrap().nlpd(&y).unwrap().is_finite());
        1
    });
}
