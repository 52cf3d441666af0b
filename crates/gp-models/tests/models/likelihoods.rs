//! The likelihoods for counts and for positive numbers, and the gradient checker.

use gp_models::kernels::parameters;
use gp_models::likelihood::{Gaussian, Likelihood, Univariate, check_gradient};
use gp_models::prelude::*;

use crate::{assert_close, normal, rng};

#[test]
fn a_negative_binomial_sums_to_its_moments_and_its_distribution() {
    for (dispersion, mean, tolerance) in
        [(2.0, 3.0, 1e-9), (0.05, 40.0, 1e-9), (1e-4, 3000.0, 1e-5)]
    {
        let likelihood = NegativeBinomial { dispersion: dispersion.into() };
        let f = f64::ln(mean);
        let mut sums = [0.0; 3];
        for y in (0..5000).map(f64::from) {
            let chance = likelihood.log_density(y, f).exp();
            sums = [sums[0] + chance, sums[1] + y * chance, sums[2] + (y - mean).powi(2) * chance];
            assert!(
                (likelihood.cdf(y, f).unwrap() - sums[0]).abs() < tolerance,
                "{dispersion}, {y}"
            );
        }
        let (own_mean, variance) = likelihood.conditional_moments(f).unwrap();
        assert_close(&sums, &[1.0, mean, mean + dispersion * mean * mean], 1e-9);
        assert_close(&[own_mean, variance], &sums[1..], 1e-9);
    }
}

#[test]
fn a_gamma_of_shape_two_has_its_closed_forms() {
    let likelihood = Gamma { shape: 2.0.into() };
    for y in [0.01, 1.0, 9.0] {
        // With a mean of 4, its rate is ½.
        let ours =
            [likelihood.log_density(y, 4f64.ln()).exp(), likelihood.cdf(y, 4f64.ln()).unwrap()];
        let decay = (-0.5 * y).exp();
        assert_close(&ours, &[0.25 * y * decay, 1.0 - (1.0 + 0.5 * y) * decay], 1e-10);
    }
}

#[test]
fn the_checker_passes_every_built_in_likelihood() {
    let counts = [0.0, 3.0, 1.0, 40.0, 40.0];
    let sizes = [2e5, 3e4, 7e5];
    check_gradient(&Poisson, &counts).unwrap();
    check_gradient(&NegativeBinomial::default(), &counts).unwrap();
    check_gradient(&Gamma::default(), &sizes).unwrap();
    check_gradient(&Gaussian::default(), &sizes).unwrap();
    check_gradient(&StudentT::default(), &sizes).unwrap();
    check_gradient(&Binomial { trials: Some(40) }, &counts).unwrap();
    check_gradient(&Exposed::new(NegativeBinomial::default()), &counts).unwrap();
    check_gradient(&Bernoulli, &[0.0, 1.0]).unwrap();
    check_gradient(&Softmax::default(), &[0.0, 2.0, 1.0]).unwrap();
}

#[test]
fn the_checker_names_a_wrong_derivative() {
    #[derive(Clone)]
    struct Forgetful {
        weight: Param,
        factor: f64,
    }
    parameters!(Forgetful { weight });
    impl Univariate for Forgetful {
        fn log_density(&self, y: f64, f: f64) -> f64 {
            -self.weight.value() * (y - f).powi(2)
        }

        fn slope(&self, y: f64, f: f64, _: &mut [f64]) -> f64 {
            self.factor * self.weight.value() * (y - f)
        }
    }
    let message = |factor| {
        check_gradient(&Forgetful { weight: 1.0.into(), factor }, &[1.0, 2.0])
            .unwrap_err()
            .to_string()
    };
    assert!(message(1.0).contains("the mean of latent function 0"));
    assert!(message(2.0).contains("weight"));
}

/// A Gamma draw of a whole shape and unit mean.
fn gamma_draw(shape: u32, rng: &mut Xoshiro256PlusPlus) -> f64 {
    -(0..shape).map(|_| rng.random::<f64>().ln()).sum::<f64>() / f64::from(shape)
}

#[test]
fn fits_find_the_noise_that_made_the_targets() {
    let mut rng = rng(0);
    let x: Vec<f64> = (0..1500).map(f64::from).collect();
    let sizes: Vec<f64> =
        x.iter().map(|x| (3.0 + (x / 100.0).sin()).exp() * gamma_draw(4, &mut rng)).collect();
    // A Poisson count whose rate is a Gamma draw is a negative binomial one.
    let arrivals = |&size: &f64| {
        let mut left = size;
        std::iter::from_fn(|| {
            left -= gamma_draw(1, &mut rng);
            (left > 0.0).then_some(1.0)
        })
        .sum::<f64>()
    };
    let counts: Vec<f64> = sizes.iter().map(arrivals).collect();

    let fit = Gp::default().with_likelihood(Gamma::default()).fit(&x, &sizes).unwrap();
    assert_close(&[fit.model().likelihood().shape.value()], &[4.0], 0.12);
    assert_close(&[fit.leave_one_out().unwrap().coverage(&sizes, 0.9).unwrap()], &[0.9], 0.03);
    let fit = Gp::default().with_likelihood(NegativeBinomial::default()).fit(&x, &counts).unwrap();
    assert_close(&[fit.model().likelihood().dispersion.value()], &[0.25], 0.15);
    assert_close(&[fit.leave_one_out().unwrap().coverage(&counts, 0.9).unwrap()], &[0.91], 0.03);
}

#[test]
fn a_binomial_sums_to_its_distribution() {
    for (trials, tolerance) in [(1, 1e-12), (30, 1e-10), (20_000, 1e-5)] {
        let likelihood = Binomial { trials: Some(trials) };
        let mut sums = [0.0; 2];
        for y in (0..=trials).map(|y| y as f64) {
            let chance = likelihood.log_density(y, 3f64.ln()).exp();
            sums = [sums[0] + chance, sums[1] + y * chance];
            assert!(
                (likelihood.cdf(y, 3f64.ln()).unwrap() - sums[0]).abs() < tolerance,
                "{trials}, {y}"
            );
        }
        assert_close(&sums, &[1.0, 0.75 * trials as f64], 1e-9);
    }
}

/// A row of some size has the likelihood, up to a constant, of that many rows of size 1 at its input.
#[test]
fn sizes_agree_with_rows_that_are_split_up() {
    fn check<Whole, Split>(sized: Whole, split: Split)
    where
        Whole: Likelihood + Clone + serde::Serialize + serde::de::DeserializeOwned,
        Split: Likelihood + Clone,
    {
        let x = [0.0, 1.0, 2.0, 3.5, 4.0];
        let y = [[1.0, 4.0], [2.0, 3.0], [1.0, 7.0], [5.0, 6.0], [3.0, 5.0]];
        let rows = |(x, [count, size]): (f64, [f64; 2])| {
            (0..size as u32).map(move |k| (x, f64::from(f64::from(k) < count)))
        };
        let (split_x, split_y): (Vec<f64>, Vec<f64>) = x.into_iter().zip(y).flat_map(rows).unzip();
        let kernel = Matern32::ard().with_lengthscale(1.5).with_variance(0.8);
        let model = Gp::new(kernel).with_mean(Mean::constant_at(-0.3));
        let (sized, split) = (model.clone().with_likelihood(sized), model.with_likelihood(split));
        assert_close(
            &sized.elbo(x, y).unwrap().gradient,
            &split.elbo(&split_x, &split_y).unwrap().gradient,
            1e-5,
        );

        let fit = sized.condition(x, y).unwrap();
        let fit: Posterior<Matern32, Whole> =
            serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
        let truth = split.condition(&split_x, &split_y).unwrap();
        let rates = truth.predict(x).unwrap().mean;
        assert_close(&fit.predict(x).unwrap().mean, &rates, 1e-3);
        let sizes = y.map(|[_, size]| size);
        let prediction = fit.predict(x).unwrap().with_sizes(&sizes).unwrap();
        assert_close(&prediction.mean, &[0, 1, 2, 3, 4].map(|i| rates[i] * sizes[i]), 1e-3);
        assert_eq!(prediction.scores(y.map(|[count, _]| count)), fit.predict(x).unwrap().scores(y));
        assert!(fit.predict(x).unwrap().scores([1.0; 5]).is_err());
        assert!(matches!(
            sized.fit([0.0, 1.0], [[1.0, 2.0], [0.0, 0.0]]),
            Err(GpError::InvalidSize { row: 1, .. })
        ));
    }
    check(Binomial::default(), Binomial { trials: Some(1) });
    check(Exposed::new(Poisson), Poisson);
}

#[test]
fn poisson_reports_the_dispersion_that_made_the_counts() {
    let x: Vec<f64> = (0..400).map(f64::from).collect();
    let noise = normal(400, 1, 0);
    for dispersion in [1.0, 3.0] {
        let rates = x.iter().map(|x| 200.0 + 100.0 * (x / 50.0).sin());
        let count =
            |(rate, noise): (f64, &f64)| (rate + (dispersion * rate).sqrt() * noise).round();
        let y: Vec<f64> = rates.zip(noise.col(0).iter()).map(count).collect();
        // A free lengthscale would shorten, and take some of the scatter for signal.
        let kernel = Matern52::ard().with_lengthscale(Param::fixed(100.0));
        let fit = Gp::new(kernel).with_likelihood(Poisson).fit(&x, &y).unwrap();
        assert_close(&[fit.dispersion().unwrap().unwrap()], &[dispersion], 0.2);
        assert_eq!(fit.to_string().contains("use the negative binomial"), dispersion > 1.0);
    }
}

#[test]
fn student_t_survives_runs_and_many_scattered_outliers() {
    let x: Vec<f64> = (0..500).map(|i| f64::from(i) / 50.0).collect();
    let truth: Vec<f64> = x.iter().map(|x| x.sin()).collect();
    let noise = normal(500, 2, 0);
    let mut draws = rng(1);
    let is_scattered: Vec<bool> = (0..500).map(|_| draws.random_bool(0.3)).collect();
    type Damage<'a> = &'a dyn Fn(usize) -> Option<f64>;
    let damages: [(Damage<'_>, f64); 5] = [
        (&|i| (200..260).contains(&i).then_some(-9999.0), 0.08),
        (&|i| (200..230).contains(&i).then_some(20.0 + noise[(i, 1)]), 0.05),
        (&|i| is_scattered[i].then_some(-9999.0), 0.04),
        (&|i| is_scattered[i].then_some(10.0 * noise[(i, 1)]), 0.04),
        (&|i| is_scattered[i].then_some(5.0 + 3.0 * noise[(i, 1)].abs()), 0.04),
    ];
    for (case, (damage, most)) in damages.into_iter().enumerate() {
        let y: Vec<f64> =
            (0..500).map(|i| damage(i).unwrap_or(truth[i] + 0.1 * noise[(i, 0)])).collect();
        let fit = Gp::default().with_likelihood(StudentT::default()).fit(&x, &y).unwrap();
        let rmse = fit.predict(&x).unwrap().rmse(&truth).unwrap();
        assert!(
            rmse < most && fit.to_string().contains("hardly move it"),
            "case {case}: {rmse}\n{fit}"
        );
        let has_variance = fit.model().likelihood().degrees_of_freedom.value() > 2.0;
        assert!(has_variance || case >= 2, "case {case}");
    }
}

#[test]
fn student_t_counts_no_ordinary_row_as_an_outlier() {
    let x: Vec<f64> = (0..300).map(|i| f64::from(i) / 50.0).collect();
    let noise = normal(300, 1, 0);
    let mut y: Vec<f64> = (0..300).map(|i| x[i].sin() + 0.1 * noise[(i, 0)]).collect();
    y[50] = -9999.0;
    let fit = Gp::default().with_likelihood(StudentT::default()).fit(&x, &y).unwrap();
    assert!(fit.to_string().contains("outliers  1 row lies"), "{fit}");
}
