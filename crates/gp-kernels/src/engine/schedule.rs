//! Sharing tiles among threads, without locks or per-thread copies.
//!
//! A tile adds to the outputs of both its blocks. Halving the ranges recursively, and running
//! together only quadrants that share no block, fixes the order of every addition. The result
//! has the same bits on any number of threads, and the recursion keeps its operands in cache.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use crate::KernelError;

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

/// How a pass over the tiles runs.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub threads: bool,
    /// Once it is set, the remaining tiles are skipped.
    pub stop: &'a AtomicBool,
}

impl Pass<'_> {
    pub fn outcome(self) -> Result<(), KernelError> {
        if self.stop.load(Ordering::Relaxed) { Err(KernelError::Interrupted) } else { Ok(()) }
    }

    /// The same pass, for a part of it that has this many tiles.
    fn over(self, tiles: usize) -> Self {
        Self { threads: self.threads && tiles > GRAIN, ..self }
    }

    fn join(self, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
        if self.outcome().is_err() {
            return;
        }
        if self.threads {
            rayon::join(first, second);
        } else {
            first();
            second();
        }
    }
}

/// Visits each tile on or below the diagonal.
pub(super) fn triangle<T: Send>(blocks: &mut Blocks<'_, T>, pass: Pass<'_>, visit: &Visit<'_, T>) {
    match blocks.count() {
        0 => {}
        1 => visit(blocks.first, blocks.first, blocks.items, None),
        count => {
            let pass = pass.over(count.saturating_mul(count).div_ceil(2));
            let [mut low, mut high] = blocks.halves();
            pass.join(|| triangle(&mut low, pass, visit), || triangle(&mut high, pass, visit));
            rectangle(&mut high, &mut low, pass, visit);
        }
    }
}

/// Visits each tile between two sets of blocks.
pub(super) fn rectangle<T: Send>(
    rows: &mut Blocks<'_, T>,
    columns: &mut Blocks<'_, T>,
    pass: Pass<'_>,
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
    let pass = pass.over(rows.count().saturating_mul(columns.count()));
    let [mut top, mut bottom] = rows.halves();
    let [mut left, mut right] = columns.halves();
    let quadrant = |rows: &mut Blocks<'_, T>, columns: &mut Blocks<'_, T>| {
        rectangle(rows, columns, pass, visit)
    };
    pass.join(|| quadrant(&mut top, &mut left), || quadrant(&mut bottom, &mut right));
    pass.join(|| quadrant(&mut top, &mut right), || quadrant(&mut bottom, &mut left));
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
