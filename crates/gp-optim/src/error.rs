/// Why a minimisation failed. `E` is the objective's own error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the fields")]
#[non_exhaustive]
pub enum OptimError<E> {
    /// The objective failed at a point that the method could not back away from.
    #[error("at step {step}: {source}")]
    Objective { step: usize, source: E },
    /// The value, the gradient or the update held NaN or an infinity.
    #[error(
        "at step {step}, the objective or its update was not finite; try a smaller rate, or clipping"
    )]
    NotFinite { step: usize },
    /// A setting is out of range.
    #[error("invalid optimiser setting: {0}")]
    Setting(&'static str),
}

/// `Ok` if `holds`, and otherwise the requirement that was broken.
pub(crate) fn require(holds: bool, requirement: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(requirement) }
}
