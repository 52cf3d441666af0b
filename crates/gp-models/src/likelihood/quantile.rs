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

/// Bisection in orders of magnitude, since the bracket of a log-normal rate can span hundreds.
fn whole_root(excess: impl Fn(f64) -> Option<f64>, mut low: f64, mut high: f64) -> Option<f64> {
    while high - low > 1.0 + 1e-12 * high.abs() {
        let middle =
            (0.5 * (low.asinh() + high.asinh())).sinh().round().max(low + 1.0).min(high - 1.0);
        *if excess(middle)? >= 0.0 { &mut high } else { &mut low } = middle;
    }
    // Adding zero turns −0 into 0.
    Some(high + 0.0)
}

/// Ridders's method, which at least halves the bracket, and is at home in an exponential tail.
fn root(excess: impl Fn(f64) -> Option<f64>, low: f64, high: f64, tolerance: f64) -> Option<f64> {
    let mut ends = [(low, excess(low)?), (high, excess(high)?)];
    for _ in 0..500 {
        let [(low, below), (high, above)] = ends;
        let middle = 0.5 * (low + high);
        if high - low <= 1e-13 * middle.abs() || below >= 0.0 || above <= 0.0 {
            break;
        }
        let at_middle = excess(middle)?;
        let guess =
            middle - (middle - low) * at_middle / (at_middle * at_middle - below * above).sqrt();
        let at_guess = excess(guess)?;
        if at_guess.abs() < tolerance {
            return Some(guess);
        }
        for (y, value) in [(middle, at_middle), (guess, at_guess)] {
            if (ends[0].0..=ends[1].0).contains(&y) {
                ends[usize::from(value >= 0.0)] = (y, value);
            }
        }
    }
    Some(ends[usize::from(ends[0].1 < 0.0)].0)
}
