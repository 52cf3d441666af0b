//! Telling rows that were copied from rows that tie by chance. The rules are heuristics.
//!
//! A copy is no new observation. Counted as one it proves that there is no noise, and a few of them
//! drive the likelihood to interpolate every other row. A tie among counts, ratings or rounded
//! numbers is data, and leaving it out would bias the mean and the noise.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use faer::MatRef;
use gp_linalg::rows::replicates;

use crate::data::Data;

/// Targets are coarse if this share of the distinct rows repeat the target of another.
const COARSE: f64 = 0.1;

/// Replicates are real if they differ at least this share as often as unrelated rows do. They should
/// differ less often, since they have the function's value in common.
const DISAGREEMENT: f64 = 0.1;

/// A designed experiment has at most the first number of levels in each column, or up to the second if
/// each level is in two settings or more.
const MOST_LEVELS: [usize; 2] = [20, 50];

/// Among this many distinct rows, a common factor of their counts is no accident.
const FEWEST_FOR_FACTOR: usize = 20;

/// The rows of a table that has copies.
#[derive(Clone, Debug)]
pub(crate) struct Copies {
    pub all: Data,
    /// For each row, the place among the rows that count of the one that stands for it.
    pub sources: Vec<usize>,
}

impl Copies {
    /// The rows that count, and the whole table if those are not all of it.
    pub fn separate(data: Data) -> (Data, Option<Self>) {
        let Some(originals) = originals(&data) else { return (data, None) };
        let mut sources = Vec::new();
        let kept = number_rows(&originals, &mut sources);
        (data.select(&kept), Some(Self { all: data, sources }))
    }

    /// The [sources](Self::sources) of `more` rows after some that were separated before, and which stay as they
    /// were, and then those of the new rows that count.
    pub fn separate_more(
        counted: &Data,
        earlier: Option<&Self>,
        more: &Data,
    ) -> (Vec<usize>, Data) {
        let mut all = earlier.map_or(counted, |earlier| &earlier.all).clone();
        let old = all.rows();
        all.extend(more);
        let mut sources =
            earlier.map_or_else(|| (0..old).collect(), |earlier| earlier.sources.clone());
        let originals = originals(&all).unwrap_or_else(|| (0..all.rows()).collect());
        let kept = number_rows(&originals, &mut sources);
        (sources.split_off(old), all.select(&kept))
    }

    /// Notes `more` rows with these `sources`, of which so many were `kept` and now end the `counted` rows.
    pub fn note_more(
        copies: &mut Option<Self>,
        counted: &Data,
        more: &Data,
        sources: Vec<usize>,
        kept: usize,
    ) {
        if copies.is_none() && kept < more.rows() {
            let sources: Vec<usize> = (0..counted.rows() - kept).collect();
            *copies = Some(Self { all: counted.select(&sources), sources });
        }
        if let Some(copies) = copies {
            copies.all.extend(more);
            copies.sources.extend(sources);
        }
    }
}

/// A digest of each row, which tells at once that a new one is no copy.
#[derive(Clone, Debug)]
pub(crate) struct Digests(HashSet<u64>);

impl Digests {
    pub fn new(data: &Data) -> Self {
        let mut digests = Self(HashSet::with_capacity(data.rows()));
        digests.insert(data);
        digests
    }

    /// Adds these rows, and returns whether any may equal another.
    pub fn insert(&mut self, data: &Data) -> bool {
        let before = self.0.len();
        self.0.extend((0..data.rows()).map(|row| {
            let mut hasher = DefaultHasher::new();
            let values = data.x.row(row).iter().chain(data.y.row(row).iter());
            values.for_each(|value| hasher.write_u64(value.to_bits()));
            hasher.finish()
        }));
        self.0.len() < before + data.rows()
    }
}

/// Extends `sources` to all the rows, and returns those of the new ones that count.
fn number_rows(originals: &[usize], sources: &mut Vec<usize>) -> Vec<usize> {
    let counted = sources.iter().max().map_or(0, |last| last + 1);
    let mut kept = Vec::new();
    for (row, &original) in originals.iter().enumerate().skip(sources.len()) {
        if original == row {
            sources.push(counted + kept.len());
            kept.push(row);
        } else {
            sources.push(sources[original]);
        }
    }
    kept
}

/// For each row, the earlier row that it is a copy of, or itself. `None` if there are no copies.
fn originals(data: &Data) -> Option<Vec<usize>> {
    if levels(data.y.subcols(0, 1)) == data.rows() {
        return None;
    }
    let equal_rows = replicates(faer::concat![[data.x, data.y]].as_ref());
    if equal_rows.len() == data.rows() {
        return None;
    }
    // Of each group of equal rows, the first `len / factor` count, and at least one.
    let factor =
        if ties_are_data(data, &equal_rows) { times_copied(data, &equal_rows) } else { usize::MAX };
    let mut originals = vec![0; data.rows()];
    for rows in &equal_rows {
        let counted = (rows.len() / factor).max(1);
        rows.iter().enumerate().for_each(|(k, &row)| originals[row] = rows[k % counted]);
    }
    (factor > 1).then_some(originals)
}

fn ties_are_data(data: &Data, equal_rows: &[Vec<usize>]) -> bool {
    let firsts: Vec<usize> = equal_rows.iter().map(|rows| rows[0]).collect();
    let distinct = data.select(&firsts);
    if levels(distinct.y.as_ref()) as f64 > (1.0 - COARSE) * distinct.rows() as f64 {
        return false;
    }
    let inputs = replicates(distinct.x.as_ref()).len();
    let share = |rows: &Vec<usize>| rows.len() as f64 / data.rows() as f64;
    let chance_of_a_tie: f64 =
        replicates(data.y.as_ref()).iter().map(|rows| share(rows).powi(2)).sum();
    let unrelated_disagreements = (1.0 - chance_of_a_tie) * (data.rows() - inputs) as f64;
    let disagreements = (distinct.rows() - inputs) as f64;
    // An experiment that repeats its few settings may well find the same result each time.
    let most_levels = (inputs / 2).clamp(MOST_LEVELS[0], MOST_LEVELS[1]);
    let is_designed = data.rows() >= 2 * inputs
        && distinct.x.col_iter().all(|column| levels(column.as_mat()) <= most_levels);
    is_designed || disagreements >= DISAGREEMENT * unrelated_disagreements
}

/// How many times over a table with true ties was copied whole. Where replicates always agree, their
/// number is the design's.
fn times_copied(data: &Data, equal_rows: &[Vec<usize>]) -> usize {
    if equal_rows.len() < FEWEST_FOR_FACTOR || replicates(data.x.as_ref()).len() == equal_rows.len()
    {
        return 1;
    }
    let fewest = equal_rows.iter().map(Vec::len).min().unwrap_or(1);
    let divides_all = |factor: &usize| equal_rows.iter().all(|rows| rows.len() % factor == 0);
    (1..=fewest).rev().find(divides_all).unwrap_or(1)
}

/// How many distinct rows a matrix has.
fn levels(matrix: MatRef<'_, f64>) -> usize {
    if matrix.ncols() > 1 {
        return replicates(matrix).len();
    }
    let mut values: Vec<u64> = matrix.col(0).iter().map(|value| value.to_bits()).collect();
    values.sort_unstable();
    values.dedup();
    values.len()
}
