//! A file as a header over rows.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::cells::{is_missing, is_quantity, is_value, key};
use super::records::{Record, Records};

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
        // Under a lone name there is nothing to separate, and a comma can only be a decimal mark.
        let lone_name = matches!(expected, [name] if text.lines().next().is_some_and(|line| key(line.trim_matches('"')) == key(name)));
        let delimiter = if lone_name {
            b';'
        } else {
            let top = text.match_indices('\n').nth(200).map_or(text, |(end, _)| &text[..=end]);
            // A bare title would count against the true delimiter.
            let first = top.find([',', ';', '\t', '|']).and_then(|at| top[..at].rfind('\n'));
            let top = &top[first.map_or(0, |end| end + 1)..];
            csv_nose::Sniffer::new().sniff_bytes(top.as_bytes())?.dialect.delimiter
        };
        let mut records = Records::split(text, delimiter)?;
        ensure!(!records.is_empty(), "the file is empty");
        let titles = find_header(&records, expected);
        let header = records.get(titles).line;
        let width = records.get(titles).extent();
        let names: Vec<String> =
            records.get(titles).cells().take(width).map(str::to_owned).collect();
        let mut position = 0..;
        records.retain(|_| position.next() > Some(titles));
        if titles > 0 {
            eprintln!(
                "note: {}: the header is on line {}, and the lines above it are skipped",
                path.display(),
                header
            );
        }
        // In a table of one column, a quoted empty cell is a row. Elsewhere it is a blank line.
        records.retain(|record| record.extent() > 0 || (width == 1 && record.width() == 1));
        ensure!(!records.is_empty(), "there are no rows under the header on line {}", header);

        let is_index =
            |(column, name): (usize, &String)| name.is_empty() || *name == column.to_string();
        let over_values: Vec<&String> = names
            .iter()
            .zip(records.get(0).cells())
            .filter(|(_, below)| is_value(below))
            .map(|(name, _)| name)
            .collect();
        let is_data = !over_values.is_empty()
            && over_values.iter().all(|name| is_missing(name) || is_value(name));
        if expected.is_empty() && is_data && !names.iter().enumerate().all(is_index) {
            bail!(
                "line {} holds values, not names; add a header line or, if it is one, name a column with --target",
                header
            );
        }
        let has_gap = |(a, b): &(Record<'_>, Record<'_>)| {
            b.line > a.line + 1 && !a.cells().any(|cell| cell.contains('\n'))
        };
        if let Some((before, _)) = records.iter().zip(records.iter().skip(1)).find(has_gap) {
            eprintln!(
                "note: {}: blank lines are not rows, and are skipped; the first is line {}",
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
                char::from(delimiter),
            );
        }
        Ok(Self { path: path.to_owned(), delimiter, names, records })
    }

    /// The column with this name: exactly if there is one, and otherwise in any letter case.
    pub fn find(&self, name: &str) -> Result<usize> {
        let matching = |same: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|&c| same(&self.names[c])).collect::<Vec<_>>()
        };
        let exact = matching(&|own| own == name);
        match if exact.is_empty() { matching(&|own| key(own) == key(name)) } else { exact }[..] {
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

/// The header's index, past any titles. It is the first line as wide as the table, unless that is
/// a phrase with its own commas, and another line of names stands below it.
fn find_header(records: &Records, expected: &[&str]) -> usize {
    let top: Vec<Record<'_>> = records.iter().take(100).collect();
    let holds_names = |record: &Record| {
        expected.iter().all(|name| record.cells().any(|cell| key(cell) == key(name)))
    };
    let mut extents: Vec<usize> = records.iter().rev().take(100).map(Record::extent).collect();
    extents.sort_unstable();
    let usual = extents[extents.len() / 2];
    let is_wide = |record: &Record| record.extent() >= usual;
    if let Some(header) =
        top.iter().position(|record| !expected.is_empty() && holds_names(record) && is_wide(record))
    {
        return header;
    }
    let first = top.iter().position(is_wide).unwrap_or(0);
    let is_name = |(column, cell): (usize, &str)| {
        !is_missing(cell)
            && !is_value(cell)
            && !is_quantity(cell)
            && records.iter().skip(first + 2).all(|record| record.cell(column) != cell)
    };
    let is_title = top.len() > first + 2
        && top[first].cells().any(|cell| cell.contains(' '))
        && top[first + 1].cells().take(usual).enumerate().all(is_name);
    first + usize::from(is_title)
}
