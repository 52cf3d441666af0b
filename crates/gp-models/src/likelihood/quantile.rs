use gp_optim::roots::{root, whole_root};

/// The least y at which `cdf` reaches `share`, for a distribution with this mean and variance. If the
/// variance is infinite, the search starts from `scale`.
pub(crate) fn quantile(
    cdf: impl Fn(f64) -> Option<f64>,
    share: f64,
    (mean, variance): (f64, f64),
    scale: f64,
    is_discrete: bool,
) -> Option<f64> {
    let excess = |y: f64| Some(cdf(y)? - share);
    // By Cantelli's inequality, this bracket holds it. An infinite variance needs a search.
    let reach = |odds: f64| 1.01 * (variance * odds).sqrt();
    let search = |side: f64| {
        let mut trials = (0..1000).map(|doublings| mean + side * scale * 2f64.powi(doublings));
        trials.find(|&y| excess(y).is_none_or(|excess| side * excess > 0.0))
    };
    let (low, high) = if variance.is_finite() {
        (mean - reach((1.0 - share) / share), mean + reach(share / (1.0 - share)))
    } else {
        (search(-1.0)?, search(1.0)?)
    };
    match (high - low).is_finite() {
        false => None,
        true if is_discrete => whole_root(excess, low.ceil() - 1.0, high.ceil()),
        true => root(excess, low, high, 1e-9 * share.min(1.0 - share)),
    }
}
