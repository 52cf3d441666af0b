//! From a delimited text file to matrices. Whatever cannot be read for certain is an error that
//! names the line, the column and the remedy.

mod cells;
mod dates;
mod delimiter;
mod file;
mod header;
mod kinds;
mod labels;
mod numbers;
mod records;
mod rows;
mod schema;
mod times;
mod values;

pub use dates::DateOrder;
pub use file::Table;
pub use numbers::Decimal;
pub use rows::Rows;
pub use schema::{Roles, Schema, Target};

/// Answers to what a file can leave open.
#[derive(Clone, Copy, Default, clap::Args, serde::Serialize, serde::Deserialize)]
pub struct Conventions {
    /// The decimal mark, where a file leaves it open (1,234)
    #[arg(long)]
    pub decimal: Option<Decimal>,
    /// The order of day and month, where a file leaves it open (01/02/2024)
    #[arg(long)]
    pub dates: Option<DateOrder>,
}
