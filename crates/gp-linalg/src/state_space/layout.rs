//! The shape of a state, and the two ways in which its steps are stored.

use faer::Mat;

use crate::LinalgError;
use crate::error::check_size;

/// A state of up to this many coordinates is treated as one dense block, by loops that are unrolled.
pub(super) const MOST_UNROLLED: usize = 6;

/// A larger one is padded with zeros to a multiple of this, which is a whole number of any machine's vectors.
pub(super) const PADDING: usize = 8;

/// Steps are packed this many at a time, which stay in the nearest cache.
const TILE_ROWS: usize = 64;

/// A part of the state that moves independently of the rest: some copies of one small process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// How many coordinates the process has. Only its first is observed.
    pub order: usize,
    /// How many independent copies there are. They share A and Q, and each has its own entry of h.
    pub copies: usize,
}

/// A block in its place. Coordinate a of copy f is entry `state + a · copies + f` of the state.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub order: usize,
    pub copies: usize,

    pub state: usize,
    /// Where its A and its Q start among those of all the blocks.
    pub entry: usize,
}

impl Placed {
    pub const fn dense(order: usize) -> Self {
        Self { order, copies: 1, state: 0, entry: 0 }
    }

    #[inline(always)]
    pub fn coordinate(self, a: usize, copy: usize) -> usize {
        self.state + a * self.copies + copy
    }
}

/// A matrix of the [`Steps`], one of its columns, and a place in a packed row that this column fills.
type Place = (usize, usize, usize);

/// The blocks of a state, in order.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) blocks: Vec<Placed>,
    pub(super) size: usize,
    /// How many numbers A takes in a packed row, as Q does.
    pub(super) entries: usize,
    /// How many columns each matrix of the [`Steps`] has.
    widths: [usize; 3],
    places: Vec<Place>,
}

/// The steps of some rows, or derivatives by them. Each matrix has a row for each step.
#[derive(Clone, Debug)]
pub struct Steps {
    /// A, block after block. A block has order² columns, which hold its matrix row after row.
    pub transitions: Mat<f64>,
    /// Q, laid out in the same way.
    pub disturbances: Mat<f64>,
    /// h, block after block, with a column for each copy.
    pub loadings: Mat<f64>,
}

impl Steps {
    /// Room for this many steps.
    pub fn zeros(layout: &Layout, rows: usize) -> Self {
        let [transitions, disturbances, loadings] =
            layout.widths.map(|width| Mat::zeros(rows, width));
        Self { transitions, disturbances, loadings }
    }

    /// A, Q and h, in that order.
    pub fn matrices(&self) -> [&Mat<f64>; 3] {
        [&self.transitions, &self.disturbances, &self.loadings]
    }
}

impl Layout {
    /// A state that is made of these blocks.
    pub fn new(blocks: &[Block]) -> Self {
        let size: usize = blocks.iter().map(|block| block.order * block.copies).sum();
        let columns: usize = blocks.iter().map(|block| block.order * block.order).sum();
        let is_dense = size <= MOST_UNROLLED;
        let size = if is_dense { size } else { size.next_multiple_of(PADDING) };
        let entries = if is_dense { size * size } else { columns };
        let mut placed = Vec::new();
        let mut places = Vec::new();
        let [mut state, mut entry, mut loadings] = [0; 3];
        for &Block { order, copies } in blocks {
            let block = Placed { order, copies, state, entry };
            for own in 0..order * order {
                let in_dense = |copy| {
                    block.coordinate(own / order, copy) * size + block.coordinate(own % order, copy)
                };
                let own_places =
                    if is_dense { (0..copies).map(in_dense).collect() } else { vec![entry + own] };
                for place in own_places {
                    places.extend([(0, entry + own, place), (1, entry + own, entries + place)]);
                }
            }
            places.extend((0..copies).map(|copy| (2, loadings + copy, 2 * entries + state + copy)));
            placed.push(block);
            state += order * copies;
            entry += order * order;
            loadings += copies;
        }
        let blocks = if is_dense { vec![Placed::dense(size)] } else { placed };
        Self { blocks, size, entries, widths: [columns, columns, loadings], places }
    }

    /// How many coordinates the state is stored in, which may be a few more than it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How many numbers a packed row holds: A, then Q, then h.
    pub(super) fn row_len(&self) -> usize {
        2 * self.entries + self.size
    }

    /// Stores each step's numbers together, as the recursions read them. `matrices` are those of
    /// [`Steps`], or the first few. `packed` must be empty, or have been packed by this layout.
    pub(super) fn pack(
        &self,
        matrices: &[&Mat<f64>],
        packed: &mut Vec<f64>,
    ) -> Result<usize, LinalgError> {
        let rows = matrices[0].nrows();
        for (matrix, width) in matrices.iter().zip(self.widths) {
            check_size("rows of the steps", rows, matrix.nrows())?;
            check_size("columns of the steps", width, matrix.ncols())?;
        }
        packed.resize(rows * self.row_len(), 0.0);
        let column =
            |&(matrix, column, place): &Place| (matrices[matrix].col_as_slice(column), place);
        let columns: Vec<(&[f64], usize)> =
            self.places.iter().filter(|place| place.0 < matrices.len()).map(column).collect();
        for (tile, packed) in packed.chunks_mut(TILE_ROWS * self.row_len()).enumerate() {
            for &(values, place) in &columns {
                let rows = packed.chunks_exact_mut(self.row_len());
                rows.zip(&values[tile * TILE_ROWS..]).for_each(|(row, value)| row[place] = *value);
            }
        }
        Ok(rows)
    }

    /// The reverse of [`Self::pack`], for derivatives.
    pub(super) fn unpack(&self, packed: &[f64], rows: usize) -> Steps {
        let mut steps = Steps::zeros(self, rows);
        let matrices = [&mut steps.transitions, &mut steps.disturbances, &mut steps.loadings];
        for (tile, packed) in packed.chunks(TILE_ROWS * self.row_len()).enumerate() {
            for &(matrix, column, place) in &self.places {
                let sums = &mut matrices[matrix].col_as_slice_mut(column)[tile * TILE_ROWS..];
                let rows = packed.chunks_exact(self.row_len());
                rows.zip(sums).for_each(|(row, sum)| *sum += row[place]);
            }
        }
        steps
    }
}
