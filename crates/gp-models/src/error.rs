use std::io::ErrorKind;
use std::path::PathBuf;

use gp_kernels::KernelError;
use gp_linalg::LinalgError;
use gp_nn::NnError;
use gp_optim::OptimError;

/// Why a model could not be fitted, or could not predict.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum GpError {
    /// The data has no rows, or no columns.
    #[error("{what} is empty: it has {rows} rows and {columns} columns")]
    Empty { what: &'static str, rows: usize, columns: usize },
    /// A value, a shape or a parameter is unusable.
    #[error(transparent)]
    Input(#[from] KernelError),
    /// A factorisation or an iteration failed.
    #[error(transparent)]
    Linalg(#[from] LinalgError),
    /// A network could not be built or run.
    #[error(transparent)]
    Network(#[from] NnError),
    /// Training reached values that are not finite.
    #[error("training diverged at step {step}; try a smaller rate, or clipping")]
    Diverged { step: usize },
    /// A setting is out of range, or does not go with another.
    #[error("invalid setting: {0}")]
    Setting(&'static str),
    /// The operation needs a Cholesky factor, which this solver does not have.
    #[error("{0} needs the Cholesky solver")]
    NeedsCholesky(&'static str),
    /// The work would not fit the memory budget. Both sizes are in bytes.
    #[error(
        "{what} would need {} of memory, but the budget is {}; raise the budget, or {remedy}",
        size(*needed), size(*budget)
    )]
    TooLarge { what: &'static str, needed: u64, budget: u64, remedy: &'static str },
    /// The work fits the budget, but the system refused this many bytes.
    #[error("{what} would need {} of memory, which the system will not give", size(*needed))]
    OutOfMemory { what: &'static str, needed: u64 },
    /// One of several targets is constant, so it says nothing about a kernel that they share.
    #[error(
        "target column {column} is constant; leave it out, since it would shrink the other targets' variances"
    )]
    ConstantTarget { column: usize },
    /// One of several correlated targets is missing in every row.
    #[error("target column {column} has no value in any row; leave it out")]
    MissingTarget { column: usize },
    /// A target is not one that the likelihood or the transform can take. Rows count from zero.
    #[error("y has {} at row {row}, but a target must be {expected}", format!("{value:?}").trim_end_matches(".0"))]
    InvalidTarget { row: usize, value: f64, expected: &'static str },
    /// A row's exposure or number of trials is unusable. Rows count from zero.
    #[error("the size at row {row} is {value}, but it must be {expected}")]
    InvalidSize { row: usize, value: f64, expected: &'static str },
    /// The likelihood does not define what was asked for.
    #[error("this likelihood does not give {0}")]
    NotOffered(&'static str),
    /// A file could not be written or loaded. If its contents are at fault, `kind` is `InvalidData`
    /// or `UnexpectedEof`.
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, kind: ErrorKind, cause: String },
    /// A saved model is not what was written.
    #[error("{0}")]
    Altered(&'static str),
}

impl GpError {
    /// Whether a computation ended because it was asked to.
    pub(crate) fn is_interruption(&self) -> bool {
        *self == Self::Linalg(LinalgError::Interrupted)
    }

    /// What was usable at the start, and is not after some steps, was moved there by training.
    pub(crate) fn at_step(self, step: usize) -> Self {
        match self {
            Self::Input(KernelError::NotFinite { .. } | KernelError::InvalidParameter { .. })
            | Self::Linalg(LinalgError::NotFinite { .. })
                if step > 0 =>
            {
                Self::Diverged { step }
            }
            other => other,
        }
    }
}

impl From<OptimError<GpError>> for GpError {
    fn from(error: OptimError<GpError>) -> Self {
        match error {
            OptimError::Objective { step, source } => source.at_step(step),
            OptimError::NotFinite { step } => Self::Diverged { step },
            OptimError::Setting(requirement) => Self::Setting(requirement),
            _ => Self::Setting("the optimiser failed"),
        }
    }
}

fn size(bytes: u64) -> String {
    let (unit, name) = [(1e9, "GB"), (1e6, "MB")]
        .into_iter()
        .find(|(unit, _)| bytes as f64 >= *unit)
        .unwrap_or((1e3, "kB"));
    format!("{:.2} {name}", bytes as f64 / unit)
}

/// `Ok` if `holds`, and otherwise the requirement that was broken.
pub(crate) fn require(holds: bool, requirement: &'static str) -> Result<(), GpError> {
    if holds { Ok(()) } else { Err(GpError::Setting(requirement)) }
}

pub(crate) fn checked_level(level: f64) -> Result<f64, GpError> {
    let requirement = "an interval's level must be from 0 to below 1, such as 0.95";
    require((0.0..1.0).contains(&level), requirement).map(|()| level)
}

/// The error for the first entry of `y` that `check` refuses, saying what it must be.
pub(crate) fn check_each(
    y: faer::MatRef<'_, f64>,
    check: impl Fn(f64) -> Result<(), &'static str>,
) -> Result<(), GpError> {
    let mut entries = y.col_iter().flat_map(|column| column.iter().enumerate());
    entries.try_for_each(|(row, &value)| {
        check(value).map_err(|expected| GpError::InvalidTarget { row, value, expected })
    })
}
