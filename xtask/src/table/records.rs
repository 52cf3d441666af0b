//! Delimited text, split into cells.

use std::ops::Range;

use anyhow::Result;

/// As delimiters, these stand for any run of spaces, and for a run of two or more.
pub const SPACES: u8 = b' ';
pub const ALIGNED: u8 = 0x1f;

/// All the cells in one string, since an allocation for each record would cost more than parsing.
#[derive(Default)]
pub struct Records {
    text: String,
    /// Where each cell starts, and the last one ends.
    bounds: Vec<usize>,
    /// Each record's line, and its cells.
    spans: Vec<(usize, Range<usize>)>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// In the file, counted from 1.
    pub line: usize,
    text: &'a str,
    bounds: &'a [usize],
}

impl<'a> Record<'a> {
    pub fn cell(self, column: usize) -> &'a str {
        self.bounds
            .get(column..column + 2)
            .map_or("", |bounds| self.text[bounds[0]..bounds[1]].trim())
    }

    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.width()).map(move |column| self.cell(column))
    }

    pub fn width(self) -> usize {
        self.bounds.len() - 1
    }

    /// How many cells there are up to the last that holds something.
    pub fn extent(self) -> usize {
        (0..self.width()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

impl Records {
    /// Every record that is not blank. A lone quoted empty cell is not.
    pub fn split(text: &str, delimiter: u8) -> Result<Self> {
        let marked;
        let text = if delimiter == ALIGNED {
            marked = text.replace("  ", &char::from(ALIGNED).to_string());
            &marked
        } else {
            text
        };
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut all =
            Self { text: String::with_capacity(text.len()), bounds: vec![0], spans: Vec::new() };
        let mut cells = csv::StringRecord::new();
        let mut latest = 0;
        while reader.read_record(&mut cells)? {
            // The reader's position stops short of the blank lines before a record.
            let (byte, line) =
                cells.position().map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
            let blanks = text[byte..].bytes().take_while(|byte| b"\r\n".contains(byte));
            let line = line + blanks.filter(|&byte| byte == b'\n').count();
            // It counts only line feeds, which some files do without.
            latest = line.max(latest + 1);
            if [SPACES, ALIGNED].contains(&delimiter) {
                // A header is often written as a comment, as in `# x y`.
                let words = cells.iter().map(|cell| cell.trim().trim_start_matches("# "));
                let mut words = words.filter(|cell| !cell.is_empty()).peekable();
                words.next_if_eq(&"#");
                cells = words.map(|word| word.trim_matches('"')).collect();
            }
            let start = all.text.len();
            let first = all.bounds.len() - 1;
            all.text.push_str(cells.as_slice());
            let ends = (0..cells.len()).filter_map(|k| Some(start + cells.range(k)?.end));
            all.bounds.extend(ends);
            if cells.len() == 1 || !cells.as_slice().trim_start().is_empty() {
                all.spans.push((latest, first..all.bounds.len()));
            }
        }
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The median of some size over the last records, which are no titles.
    pub fn usual<'a>(&'a self, size: fn(Record<'a>) -> usize) -> Option<usize> {
        const MOST: usize = 200;
        let mut sizes: Vec<usize> =
            self.iter().rev().take(self.len().div_ceil(2).min(MOST)).map(size).collect();
        sizes.sort_unstable();
        sizes.get(sizes.len() / 2).copied()
    }

    /// Whether any cell holds this character.
    pub fn contains(&self, character: char) -> bool {
        self.text.contains(character)
    }

    pub fn get(&self, index: usize) -> Record<'_> {
        let (line, cells) = self.spans[index].clone();
        Record { line, text: &self.text, bounds: &self.bounds[cells] }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Record<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Record<'_>) -> bool) {
        let Self { text, bounds, spans } = self;
        spans.retain(|(line, cells)| {
            keep(Record { line: *line, text, bounds: &bounds[cells.clone()] })
        });
    }
}
