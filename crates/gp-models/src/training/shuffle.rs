use rand::seq::SliceRandom;

use crate::data::{Data, random_stream};

/// The batches of any step, which follow from the seed alone.
pub(crate) struct Batches<'a> {
    data: &'a Data,
    size: usize,
    /// How many a step takes.
    count: usize,
    /// The pass that `order` is shuffled for.
    pass: Option<usize>,
    order: Vec<usize>,
}

impl<'a> Batches<'a> {
    pub fn new(data: &'a Data, size: usize, count: usize) -> Self {
        Self { data, size: size.min(data.rows()), count, pass: None, order: Vec::new() }
    }

    pub fn steps_in_a_pass(&self) -> usize {
        (self.data.rows() / (self.count * self.size)).max(1)
    }

    pub fn at(&mut self, seed: u64, step: usize) -> Vec<Data> {
        let pass = step / self.steps_in_a_pass();
        let within = step % self.steps_in_a_pass();
        if self.pass.replace(pass) != Some(pass) {
            self.order = (0..self.data.rows()).collect();
            self.order.shuffle(&mut random_stream(seed, 1 + pass as u64));
        }
        self.order
            .chunks_exact(self.size)
            .skip(within * self.count)
            .take(self.count)
            .map(|rows| self.data.select(rows))
            .collect()
    }
}
