use faer::{ColRef, MatRef};

/// What a kernel may look at to choose its starting values.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The inputs, a row for each point.
    pub x: MatRef<'a, f64>,
    /// The variance that this kernel should explain.
    pub variance: f64,
}

impl<'a> Start<'a> {
    /// A start for a kernel that should explain `variance` over the inputs `x`.
    pub fn new(x: MatRef<'a, f64>, variance: f64) -> Self {
        Self { x, variance }
    }

    /// The same start, for a kernel that sees other inputs.
    #[must_use]
    pub fn on<'b>(self, x: MatRef<'b, f64>) -> Start<'b>
    where
        'a: 'b,
    {
        Start { x, ..self }
    }

    /// The standard deviation of each column of the inputs, and zero for a constant one.
    pub fn spreads(&self) -> Vec<f64> {
        self.x.col_iter().map(|column| mean_and_spread(column).1).collect()
    }
}

/// The mean and the standard deviation (divisor n), free of overflow and of cancellation.
pub fn mean_and_spread(values: ColRef<'_, f64>) -> (f64, f64) {
    let Some(&first) = values.iter().next() else { return (0.0, 0.0) };
    let n = values.nrows() as f64;
    let mean = first + values.iter().map(|v| (v - first) / n).sum::<f64>();
    let largest = values.iter().fold(0.0, |largest: f64, v| largest.max((v - mean).abs()));
    if largest == 0.0 {
        return (mean, 0.0);
    }
    (
        mean,
        largest * (values.iter().map(|v| ((v - mean) / largest).powi(2)).sum::<f64>() / n).sqrt(),
    )
}
