use gp_optim::roots::{root, whole_root};

use super::{Latent, Likelihood};

/// The least y at which the predictive distribution reaches `share`.
pub(crate) fn quantile(likelihood: &dyn Likelihood, share: f64, f: Latent<'_>) -> Option<f64> {
    let (mean, variance) = likelihood.moments(f)?;
    let excess = |y: f64| Some(likelihood.predictive_cdf(y, f)? - share);
    // By Cantelli's inequality, this bracket holds it. An infinite variance needs a search.
    let reach = |odds: f64| 1.01 * (variance * odds).sqrt();
    let search = |side: f64| {
        let mut trials =
            (0..1000).map(|doublings| mean + side * f.variance[0].sqrt() * 2f64.powi(doublings));
        trials.find(|&y| excess(y).is_none_or(|excess| side * excess > 0.0))
    };
    let (low, high) = if variance.is_finite() {
        (mean - reach((1.0 - share) / share), mean + reach(share / (1.0 - share)))
    } else {
        (search(-1.0)?, search(1.0)?)
    };
    match (high - low).is_finite() {
        false => None,
        true if likelihood.is_discrete() => whole_root(excess, low.ceil() - 1.0, high.ceil()),
        true => root(excess, low, high, 1e-9 * share.min(1.0 - share)),
    }
}
