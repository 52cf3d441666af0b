//! A file as a header over rows.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::cells::name_key;
use super::records::{ALIGNED, Record, Records};
use super::{delimiter, header};
use crate::output::note;

/// A file's cells, as text, under its header.
pub struct Table {
    pub path: PathBuf,
    pub delimiter: u8,
    pub names: Vec<String>,
    pub records: Records,
}

impl Table {
    /// Reads a file. If some line holds all the `expected` names, that line is the header.
    pub fn read(path: &Path, expected: &[&str]) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Self::parse(path, &text, expected).with_context(|| path.display().to_string())
    }

    fn parse(path: &Path, text: &str, expected: &[&str]) -> Result<Self> {
        ensure!(!text.contains('\0'), "this is not a text file; export the table as CSV");
        ensure!(!text.trim().is_empty(), "the file is empty");
        let delimiter = delimiter::find(text, expected);
        let mut records = Records::split(text, delimiter)?;
        ensure!(records.iter().any(|record| record.extent() > 0), "the file is empty");
        let titles = header::find(&records, expected)?;
        let header = records.get(titles).line;
        let width = records.get(titles).extent();
        let names = records.get(titles).cells().take(width).map(str::to_owned).collect();
        let mut position = 0..;
        records.retain(|_| position.next() > Some(titles));
        if titles > 0 {
            note!(
                "{}: the header is on line {header}, and the lines above it are skipped",
                path.display()
            );
        }
        // In a table of one column, a quoted empty cell is a row. Elsewhere it is a blank line.
        records.retain(|record| record.extent() > 0 || (width == 1 && record.width() == 1));
        ensure!(!records.is_empty(), "there are no rows under the header on line {header}");
        let table = Self { path: path.to_owned(), delimiter, names, records };
        table.check_rows(header).map(|()| table)
    }

    /// Each row must be as wide as the header, which is on this line.
    fn check_rows(&self, header: usize) -> Result<()> {
        let Self { path, delimiter, names, records } = self;
        let width = names.len();
        let has_gap = |(a, b): &(Record<'_>, Record<'_>)| {
            b.line > a.line + 1 && !a.cells().any(|cell| cell.contains('\n'))
        };
        if let Some((before, _)) = records.iter().zip(records.iter().skip(1)).find(has_gap) {
            note!(
                "{}: blank lines are not rows, and are skipped; the first is line {}",
                path.display(),
                before.line + 1
            );
        }
        for record in records.iter() {
            let found =
                if record.extent() > width { record.extent() } else { record.width().min(width) };
            let line = record.line;
            ensure!(
                found == width,
                "line {line} has {found} cell(s), but the header on line {} has {width}; remove the line if it is a note, \
                 close any open quote, and put quotes around any cell that contains {:?}",
                header,
                if *delimiter == ALIGNED { ' ' } else { char::from(*delimiter) },
            );
        }
        Ok(())
    }

    /// The column with this name: exactly if there is one, and otherwise in any letter case.
    pub fn find(&self, name: &str) -> Result<usize> {
        let matching = |same: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|&c| same(&self.names[c])).collect::<Vec<_>>()
        };
        let exact = matching(&|own| own == name);
        match if exact.is_empty() {
            matching(&|own| name_key(own) == name_key(name))
        } else {
            exact
        }[..]
        {
            [column] => Ok(column),
            [] => bail!(
                "{}: there is no column {name:?}; the columns are {:?}",
                self.path.display(),
                self.names
            ),
            _ => bail!(
                "{}: several columns are named {name:?}; rename all but one",
                self.path.display()
            ),
        }
    }

    /// The start of a message about one cell.
    pub fn locate(&self, record: Record<'_>, column: usize) -> String {
        format!(
            "{}, line {}, column {:?}: {:?}",
            self.path.display(),
            record.line,
            self.names[column],
            record.cell(column)
        )
    }
}
