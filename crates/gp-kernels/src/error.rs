use faer::MatRef;

/// Why a kernel could not be evaluated.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum KernelError {
    /// A parameter's value, bounds or prior make no sense.
    #[error("parameter `{name}` = {value} {problem}")]
    InvalidParameter { name: String, value: f64, problem: &'static str },
    /// No parameter has this name.
    #[error("there is no parameter `{name}`; the names are: {}", known.join(", "))]
    UnknownParameter { name: String, known: Vec<String> },
    /// A matrix holds NaN or an infinity. Rows and columns count from zero.
    #[error("{what} has {value} at row {row}, column {column}; every value must be finite")]
    NotFinite { what: &'static str, row: usize, column: usize, value: f64 },
    /// Two sizes that must agree do not.
    #[error("{what}: expected {expected}, found {found}")]
    Shape { what: &'static str, expected: usize, found: usize },
    /// The system refused the memory for a matrix.
    #[error("there is no memory for a {rows} × {columns} matrix; `gram_product` works without one")]
    TooLarge { rows: usize, columns: usize },
    /// The kernel has no [`Points::gram_factor`](crate::Points::gram_factor).
    #[error("the kernel is not a sum of linear and constant terms, so it has no finite factor")]
    NoFactor,
    /// The kernel has no [`StateSpace`](crate::StateSpace), for this reason.
    #[error("the kernel has no state-space form: {0}")]
    NoStateSpace(&'static str),
    /// A function was to be drawn from a kernel whose random features are not known.
    #[error("a whole function cannot be drawn from a custom kernel; use `sample` at given points")]
    NoRandomFeatures,
    /// An active column is not in the inputs.
    #[error(
        "the kernel acts on column {column}, but the inputs have only {columns} (counted from 0)"
    )]
    ColumnOutOfRange { column: usize, columns: usize },
    /// A kernel for maps was not given two columns.
    #[error(
        "`{kernel}` takes 2 input columns, and was given {found}; pick two, as in `{kernel}(matern32)[0, 1]`"
    )]
    NotAMap { kernel: &'static str, found: usize },
    /// A kernel for a time series was not given one column.
    #[error(
        "`{kernel}` takes 1 input column, and was given {found}; pick one, as in `{kernel}[0]`"
    )]
    NotASeries { kernel: &'static str, found: usize },
    /// A row is no longitude and latitude.
    #[error(
        "({longitude}, {latitude}) is no place on the sphere; the longitude comes first, from −360 to 360 degrees, and then the latitude, from −90 to 90"
    )]
    NotAPlace { longitude: f64, latitude: f64 },
    /// One of [`Rotated`](crate::Rotated) and [`Sphere`](crate::Sphere) is inside the other.
    #[error(
        "`rotated` turns a flat map, so it cannot be combined with `sphere`; project the places onto a plane first"
    )]
    RotatedSphere,
    /// Two sets of points were encoded apart, so their features cannot be compared.
    #[error(
        "the two sets of points are unrelated; make the second with `Points::others` and the same kernel"
    )]
    UnrelatedPoints,
    /// A pass over the pairs was asked to stop, and its output is incomplete.
    #[error("the computation was interrupted")]
    Interrupted,
    /// [`check_gradient`](crate::check_gradient) found a wrong derivative.
    #[error("the derivative by {by} is {analytic:e}, but finite differences give {numeric:e}")]
    WrongGradient { by: String, analytic: f64, numeric: f64 },
}

impl KernelError {
    /// A variance stays a variance, whatever transform the user gave it.
    pub(crate) fn check_sign(name: &str, value: f64) -> Result<f64, Self> {
        let problem = "must not be negative";
        if value >= 0.0 {
            Ok(value)
        } else {
            Err(Self::InvalidParameter { name: name.into(), value, problem })
        }
    }

    pub(crate) fn check_series(kernel: &'static str, x: MatRef<'_, f64>) -> Result<(), Self> {
        if x.ncols() == 1 { Ok(()) } else { Err(Self::NotASeries { kernel, found: x.ncols() }) }
    }

    pub(crate) fn check_map(kernel: &'static str, x: MatRef<'_, f64>) -> Result<(), Self> {
        if x.ncols() == 2 { Ok(()) } else { Err(Self::NotAMap { kernel, found: x.ncols() }) }
    }

    /// `Ok` if the two sizes agree, and otherwise [`KernelError::Shape`].
    #[doc(hidden)]
    pub fn check_size(what: &'static str, expected: usize, found: usize) -> Result<(), Self> {
        if expected == found { Ok(()) } else { Err(Self::Shape { what, expected, found }) }
    }

    /// `Ok` if every value is finite, and otherwise an error that points at the first that is not.
    #[doc(hidden)]
    pub fn check_finite(what: &'static str, values: MatRef<'_, f64>) -> Result<(), KernelError> {
        // With no early exit, the loop over a column is vectorised.
        let is_finite =
            |column: &[f64]| column.iter().fold(true, |all, value| all & value.is_finite());
        let is_all_finite = match values.try_as_col_major() {
            Some(values) => values.col_iter().all(|column| is_finite(column.as_slice())),
            None => values.is_all_finite(),
        };
        if is_all_finite {
            return Ok(());
        }
        for (row, entries) in values.row_iter().enumerate() {
            if let Some((column, &value)) = entries.iter().enumerate().find(|(_, v)| !v.is_finite())
            {
                return Err(KernelError::NotFinite { what, row, column, value });
            }
        }
        Ok(())
    }
}
