//! Standard output and standard error, either of which may be closed or full.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// Writes a line to standard output.
pub fn print(line: impl Display) -> Result<()> {
    printed(writeln!(io::stdout(), "{line}"))
}

/// The outcome of a write to standard output. A reader such as `head` may leave early.
pub fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

macro_rules! note {
    ($($text:tt)*) => {
        $crate::output::tell(format_args!("note: {}", format_args!($($text)*)))
    };
}
pub(crate) use note;
