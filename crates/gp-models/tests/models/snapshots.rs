//! Fitted outputs, rounded, and the same at every vector width and thread count.

use gp_models::AsMatrix;
use gp_models::kernels::VectorWidth;
use gp_models::kernels::params::Entry;
use gp_models::prelude::*;

use crate::{normal, regression, sawtooth};

/// The text that `describe` gives, which must not depend on the vector width or the threads.
pub fn stable(describe: impl Fn() -> String + Sync) -> String {
    let mut first = None;
    let settings = VectorWidth::available().into_iter().flat_map(|width| [(width, 1), (width, 2)]);
    for (width, threads) in settings {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let text = pool.install(|| width.install(&describe));
        assert_eq!(
            &text,
            first.get_or_insert_with(|| text.clone()),
            "{} lanes, {threads} threads",
            width.lanes()
        );
    }
    first.unwrap()
}

pub fn describe_parameters(model: &impl Parameters, report: &gp_models::Report) -> Vec<String> {
    let line = |(name, entry): (String, Entry<'_>)| match entry {
        Entry::Param(param) => format!("{name} = {:.2e}", param.value()),
        Entry::Block { values, .. } => format!("|{name}| = {:.2}", values.as_matrix().norm_l2()),
    };
    model
        .parameters()
        .into_iter()
        .map(line)
        .chain([format!("log marginal likelihood = {:.1}", report.log_marginal_likelihood)])
        .collect()
}

/// The parameters and some predictions, to three significant digits.
pub fn describe<K: Kernel>(fit: &Posterior<K>, queries: impl AsMatrix) -> String {
    let mut lines = describe_parameters(fit.model(), fit.report());
    let prediction = fit.predict(queries).unwrap();
    lines.extend(
        prediction
            .mean
            .iter()
            .zip(prediction.variance)
            .map(|(mean, variance)| format!("{mean:.2} ± {:.2}", variance.sqrt())),
    );
    lines.join("\n")
}

#[test]
fn a_converged_plain_fit() {
    let (x, y) = regression(120, 2, 0);
    insta::assert_snapshot!(stable(|| describe(
        &Gp::default().fit(&x, &y).unwrap(),
        normal(6, 2, 1)
    )));
}

/// The whole recipe is chaotic after about 200 steps, so only its start can be pinned.
#[test]
fn the_first_hundred_steps_on_the_sawtooth() {
    let (x, y) = sawtooth::data();
    let fit =
        || sawtooth::model("initial").fit_with(&x, &y, sawtooth::optimiser().steps(100)).unwrap();
    insta::assert_snapshot!(stable(|| describe(&fit(), [-1.7, -0.9, -0.1, 0.4, 1.2, 1.9])));
}

#[test]
fn the_whole_sawtooth_recipe_beats_a_plain_gp() {
    let (x, y) = sawtooth::data();
    let fit =
        sawtooth::model("initial").fit_with(&x, &y, sawtooth::optimiser().steps(800)).unwrap();
    let grid = sawtooth::numbers(&sawtooth::REFERENCE["x_test"]);
    let errors = grid
        .iter()
        .zip(fit.predict(&grid).unwrap().mean)
        .map(|(x, mean)| mean - (2.0 * x.rem_euclid(1.0) - 1.0));
    // GPJax's plain Matérn-5/2 fit to this data has a loss of 125.6 and an RMSE of 0.162.
    assert!(fit.report().history[799] < 100.0);
    assert!((errors.map(|error| error * error).sum::<f64>() / 500.0).sqrt() < 0.162);
}
