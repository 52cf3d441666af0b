//! Roots of an increasing function of one number. If the function gives `None`, so does the search.

/// The least whole number above `low`, and at most `high`, at which `excess` is not negative.
///
/// It bisects in orders of magnitude, so a bracket may span hundreds of them.
pub fn whole_root(excess: impl Fn(f64) -> Option<f64>, mut low: f64, mut high: f64) -> Option<f64> {
    while high - low > 1.0 + 1e-12 * high.abs() {
        let middle =
            (0.5 * (low.asinh() + high.asinh())).sinh().round().max(low + 1.0).min(high - 1.0);
        *if excess(middle)? >= 0.0 { &mut high } else { &mut low } = middle;
    }
    // Adding zero turns −0 into 0.
    Some(high + 0.0)
}

/// A point from `low` to `high` at which `excess` is within `tolerance` of zero.
///
/// This is Ridders's method, which at least halves the bracket, and is at home in an exponential tail.
///
/// ```
/// let root = gp_optim::roots::root(|x| Some(x * x - 2.0), 0.0, 2.0, 1e-14);
/// assert!((root.unwrap() - 2f64.sqrt()).abs() < 1e-13);
/// ```
pub fn root(
    excess: impl Fn(f64) -> Option<f64>,
    low: f64,
    high: f64,
    tolerance: f64,
) -> Option<f64> {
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
