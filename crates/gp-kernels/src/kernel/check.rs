use faer::{Mat, MatRef, unzip, zip};

use crate::params::Entry;
use crate::{Kernel, KernelError, Weights, mean_and_spread};

/// Tests a kernel's derivatives against central differences on the rows of `x`, of which a dozen
/// are plenty. It covers each parameter that is not fixed, and each input.
///
/// The error names the first derivative that is off by more than 1 part in 10⁵.
pub fn check_gradient<K: Kernel + Clone>(
    kernel: &K,
    x: MatRef<'_, f64>,
) -> Result<(), KernelError> {
    const STEP: f64 = 1e-6;
    // Uneven and unsymmetric weights, so that errors cannot cancel.
    let weights = Mat::from_fn(x.nrows(), x.nrows(), |i, j| ((1 + 3 * i + 7 * j * j) as f64).sin());
    let total = |kernel: &K, x: MatRef<'_, f64>| {
        let gram = kernel.gram(x)?;
        Ok(zip!(&gram, &weights).map(|unzip!(k, w)| k * w).sum())
    };
    let rounding = 1e-8 * kernel.gram(x)?.norm_l1();
    let compare = |by: String, analytic: f64, at: &dyn Fn(f64) -> Result<f64, KernelError>| {
        let numeric = (at(STEP)? - at(-STEP)?) / (2.0 * STEP);
        let agree = (analytic - numeric).abs() <= 1e-5 * numeric.abs() + rounding;
        if agree { Ok(()) } else { Err(KernelError::WrongGradient { by, analytic, numeric }) }
    };

    let gradient = kernel.pullback(x, Weights::Dense(weights.as_ref()))?;
    let free = kernel.free_values();
    let mut slopes = free.clone();
    kernel.free_gradient(&free, &gradient.parameters, &mut slopes);
    let names = kernel
        .parameters()
        .into_iter()
        .flat_map(|(name, entry): (String, Entry<'_>)| vec![name; entry.free_len()]);
    for (index, (name, slope)) in names.zip(slopes).enumerate() {
        compare(format!("`{name}`"), slope, &|h| {
            let mut moved = kernel.clone();
            let mut free = free.clone();
            free[index] += h;
            moved.set_free_values(&free);
            total(&moved, x)
        })?;
    }
    for (k, column) in x.col_iter().enumerate() {
        let unit = Some(mean_and_spread(column).1).filter(|spread| *spread > 0.0).unwrap_or(1.0);
        for i in 0..x.nrows() {
            compare(
                format!("the input at row {i}, column {k}"),
                unit * gradient.inputs[(i, k)],
                &|h| {
                    let mut moved = x.to_owned();
                    moved[(i, k)] += unit * h;
                    total(kernel, moved.as_ref())
                },
            )?;
        }
    }
    Ok(())
}
