//! The shape of a state, and the two ways in which its steps are stored.

use faer::Mat;

use crate::LinalgError;
use crate::error::check_size;

/// A state of up to this many coordinates is treated as one dense block, by loops that are unrolled.
pub(super) const MOST_UNROLLED: usize = 6;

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
    /// How many of its first coordinates h may load.
    pub observed: usize,
    pub state: usize,
    /// Where its A and its Q start among those of all the blocks.
    pub entry: usize,
}

impl Placed {
    pub const fn dense(order: usize) -> Self {
        Self { order, copies: 1, observed: order, state: 0, entry: 0 }
    }

    #[inline(always)]
    pub fn coordinate(self, a: usize, copy: usize) -> usize {
        self.state + a * self.copies + copy
    }
}

/// The blocks of a state, in order.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) blocks: Vec<Placed>,
    pub(super) size: usize,
    /// How many numbers A takes in a packed row, as Q does.
    pub(super) entries: usize,
    /// Each column of the transitions, with its places in a packed A; and the place in h of each loading.
    entry_places: Vec<Vec<usize>>,
    loading_places: Vec<usize>,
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
        Self {
            transitions: Mat::zeros(rows, layout.entry_places.len()),
            disturbances: Mat::zeros(rows, layout.entry_places.len()),
            loadings: Mat::zeros(rows, layout.loading_places.len()),
        }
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
        let is_dense = size <= MOST_UNROLLED;
        let mut placed = Vec::new();
        let mut entry_places = Vec::new();
        let mut loading_places = Vec::new();
        let mut state = 0;
        for &Block { order, copies } in blocks {
            let block =
                Placed { order, copies, observed: copies, state, entry: entry_places.len() };
            for entry in 0..order * order {
                let place = |copy| {
                    block.coordinate(entry / order, copy) * size
                        + block.coordinate(entry % order, copy)
                };
                entry_places.push(match is_dense {
                    true => (0..copies).map(place).collect(),
                    false => vec![block.entry + entry],
                });
            }
            loading_places.extend((state..).take(copies));
            placed.push(block);
            state += order * copies;
        }
        Self {
            blocks: if is_dense { vec![Placed::dense(size)] } else { placed },
            size,
            entries: if is_dense { size * size } else { entry_places.len() },
            entry_places,
            loading_places,
        }
    }

    /// How many coordinates the state has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How many numbers a packed row holds: A, then Q, then h.
    pub(super) fn row_len(&self) -> usize {
        2 * self.entries + self.size
    }

    /// Each place in a packed row that a step fills, after the matrix and the column that it comes from.
    fn places(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let of_matrix = move |matrix: usize| {
            self.entry_places.iter().enumerate().flat_map(move |(column, places)| {
                places.iter().map(move |place| (matrix, column, matrix * self.entries + place))
            })
        };
        let loadings = self.loading_places.iter().enumerate();
        let loadings = loadings.map(|(column, place)| (2, column, 2 * self.entries + place));
        of_matrix(0).chain(of_matrix(1)).chain(loadings)
    }

    /// Stores each step's numbers together, as the recursions read them. `packed` must be empty, or
    /// have been packed by this layout.
    pub(super) fn pack(
        &self,
        matrices: [&Mat<f64>; 3],
        packed: &mut Vec<f64>,
    ) -> Result<usize, LinalgError> {
        let widths = [self.entry_places.len(), self.entry_places.len(), self.loading_places.len()];
        let rows = matrices[0].nrows();
        for (matrix, width) in matrices.into_iter().zip(widths) {
            check_size("rows of the steps", rows, matrix.nrows())?;
            check_size("columns of the steps", width, matrix.ncols())?;
        }
        packed.resize(rows * self.row_len(), 0.0);
        for (matrix, column, place) in self.places() {
            let values = matrices[matrix].col_as_slice(column);
            for (row, value) in packed.chunks_exact_mut(self.row_len()).zip(values) {
                row[place] = *value;
            }
        }
        Ok(rows)
    }

    /// The reverse of [`Self::pack`], for derivatives.
    pub(super) fn unpack(&self, packed: &[f64], rows: usize) -> Steps {
        let mut steps = Steps::zeros(self, rows);
        let matrices = [&mut steps.transitions, &mut steps.disturbances, &mut steps.loadings];
        for (matrix, column, place) in self.places() {
            let sums = matrices[matrix].col_as_slice_mut(column);
            for (sum, row) in sums.iter_mut().zip(packed.chunks_exact(self.row_len())) {
                *sum += row[place];
            }
        }
        steps
    }
}
