/// Why a network could not be built or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages document the fields")]
pub enum NnError {
    /// The widths describe no network, or one too large to hold.
    #[error(
        "a network needs an input and an output width, none of them zero, and at most 2^28 parameters, but its widths are {widths:?}"
    )]
    Widths { widths: Vec<usize> },
    /// An input or a weight is NaN or infinite, or an output has overflowed. Rows count from zero.
    #[error("the network's output for row {row} is not finite; check that row, and the weights")]
    NotFinite { row: usize },
    /// Two sizes that must agree do not.
    #[error("{what}: expected {expected}, found {found}")]
    Shape { what: &'static str, expected: usize, found: usize },
}

pub(crate) fn check_size(what: &'static str, expected: usize, found: usize) -> Result<(), NnError> {
    if expected == found { Ok(()) } else { Err(NnError::Shape { what, expected, found }) }
}
