//! Sharing tiles among threads, without locks or per-thread copies.
//!
//! A tile adds to the outputs of both its blocks. Halving the ranges recursively, and running
//! together only quadrants that share no block, fixes the order of every addition. The result
//! has the same bits on any number of threads, and the recursion keeps its operands in cache.

use rayon::prelude::*;

/// Below this many tiles, a task is not split further among threads.
const GRAIN: usize = 4;

/// The outputs of consecutive blocks, each `len` items long.
pub(super) struct Blocks<'a, T> {
    first: usize,
    len: usize,
    items: &'a mut [T],
}

impl<'a, T> Blocks<'a, T> {
    pub fn new(items: &'a mut [T], len: usize) -> Self {
        Self { first: 0, len, items }
    }

    fn count(&self) -> usize {
        self.items.len().checked_div(self.len).unwrap_or(0)
    }

    fn halves(&mut self) -> [Blocks<'_, T>; 2] {
        let first = self.first;
        let len = self.len;
        let half = self.count() / 2;
        let (low, high) = self.items.split_at_mut(half * len);
        [Blocks { first, len, items: low }, Blocks { first: first + half, len, items: high }]
    }
}

/// Visits tile (i, j) with the outputs of block i and, unless it is the same block, of block j.
pub(super) type Visit<'a, T> = dyn Fn(usize, usize, &mut [T], Option<&mut [T]>) + Sync + 'a;

fn join(threads: bool, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if threads {
        rayon::join(first, second);
    } else {
        first();
        second();
    }
}

/// Visits each tile on or below the diagonal.
pub(super) fn triangle<T: Send>(blocks: &mut Blocks<'_, T>, threads: bool, visit: &Visit<'_, T>) {
    match blocks.count() {
        0 => {}
        1 => visit(blocks.first, blocks.first, blocks.items, None),
        count => {
            let threads = threads && count * count > 2 * GRAIN;
            let [mut low, mut high] = blocks.halves();
            join(
                threads,
                || triangle(&mut low, threads, visit),
                || triangle(&mut high, threads, visit),
            );
            rectangle(&mut high, &mut low, threads, visit);
        }
    }
}

/// Visits each tile between two sets of blocks.
pub(super) fn rectangle<T: Send>(
    rows: &mut Blocks<'_, T>,
    columns: &mut Blocks<'_, T>,
    threads: bool,
    visit: &Visit<'_, T>,
) {
    if rows.count() <= 1 || columns.count() <= 1 {
        for (i, row) in rows.items.chunks_mut(rows.len.max(1)).enumerate() {
            for (j, column) in columns.items.chunks_mut(columns.len.max(1)).enumerate() {
                visit(rows.first + i, columns.first + j, row, Some(column));
            }
        }
        return;
    }
    let threads = threads && rows.count() * columns.count() > GRAIN;
    let [mut top, mut bottom] = rows.halves();
    let [mut left, mut right] = columns.halves();
    let quadrant = |rows: &mut Blocks<'_, T>, columns: &mut Blocks<'_, T>| {
        rectangle(rows, columns, threads, visit)
    };
    join(threads, || quadrant(&mut top, &mut left), || quadrant(&mut bottom, &mut right));
    join(threads, || quadrant(&mut top, &mut right), || quadrant(&mut bottom, &mut left));
}

/// Runs jobs that share no output, each with its position.
pub(super) fn independent<T: Send>(
    jobs: impl Iterator<Item = T>,
    threads: bool,
    run: impl Fn(usize, T) + Sync,
) {
    if threads {
        let jobs: Vec<T> = jobs.collect();
        jobs.into_par_iter().enumerate().with_max_len(1).for_each(|(index, job)| run(index, job));
    } else {
        jobs.enumerate().for_each(|(index, job)| run(index, job));
    }
}
