use faer::MatRef;

/// Why a computation gave no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum LinalgError {
    /// Two sizes that must agree do not.
    #[error("{what}: expected {expected}, found {found}")]
    Shape { what: &'static str, expected: usize, found: usize },
    /// An input or an intermediate result holds NaN or an infinity.
    #[error("{what} is not finite")]
    NotFinite { what: &'static str },
    /// A setting is out of range.
    #[error("the setting `{name}` = {value} must be {requirement}")]
    Setting { name: &'static str, value: f64, requirement: &'static str },
    /// A Cholesky pivot was negative, or lost in rounding.
    #[error(
        "the matrix is not positive definite to working precision: its factorisation failed at row {row}"
    )]
    Pivot { row: usize },
    /// An iteration met a direction in which the operator is not positive.
    #[error("the operator is not positive definite: it has an eigenvalue of {at_most:e} or less")]
    NotPositiveDefinite { at_most: f64 },
    /// An iteration ran out of steps, or stopped making progress.
    #[error(
        "{what} reached {reached:.3e} after {iterations} iterations, but {wanted:.3e} was asked for"
    )]
    NotConverged { what: &'static str, iterations: usize, reached: f64, wanted: f64 },
    /// The system refused the memory for a matrix.
    #[error("there is no memory for a {rows} × {columns} matrix")]
    OutOfMemory { rows: usize, columns: usize },
    /// A progress callback asked to stop.
    #[error("the computation was interrupted")]
    Interrupted,
}

pub(crate) fn check_size(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), LinalgError> {
    if expected == found { Ok(()) } else { Err(LinalgError::Shape { what, expected, found }) }
}

/// Checks that `vectors` has finite columns of length `size`.
pub(crate) fn check_vectors(
    what: &'static str,
    size: usize,
    vectors: MatRef<'_, f64>,
) -> Result<(), LinalgError> {
    check_size(what, size, vectors.nrows())?;
    if vectors.is_all_finite() { Ok(()) } else { Err(LinalgError::NotFinite { what }) }
}

pub(crate) fn finite(what: &'static str, value: f64) -> Result<f64, LinalgError> {
    if value.is_finite() { Ok(value) } else { Err(LinalgError::NotFinite { what }) }
}

pub(crate) fn check_positive(name: &'static str, value: f64) -> Result<(), LinalgError> {
    let requirement = "positive and finite";
    if value > 0.0 && value.is_finite() {
        Ok(())
    } else {
        Err(LinalgError::Setting { name, value, requirement })
    }
}

/// One probe has no scatter to take a standard error from.
pub(crate) fn check_probe_count(count: usize) -> Result<(), LinalgError> {
    let requirement = "at least 2, to give a standard error";
    if count >= 2 {
        Ok(())
    } else {
        Err(LinalgError::Setting { name: "probes", value: count as f64, requirement })
    }
}
