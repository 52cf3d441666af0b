use faer::Mat;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

/// Random vectors z with E[z zᵀ] = I, so that zᵀA z estimates the trace of A.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Probes {
    /// Entries of ±1. Their estimates scatter least, and not at all from A's diagonal.
    #[default]
    Signs,
    /// Standard normal entries.
    Normal,
}

impl Probes {
    /// Draws `count` probes of length `size`, as columns.
    pub fn draw(self, size: usize, count: usize, rng: &mut (impl Rng + ?Sized)) -> Mat<f64> {
        let mut probes = Mat::zeros(size, count);
        for column in 0..count {
            for chunk in probes.col_as_slice_mut(column).chunks_mut(64) {
                match self {
                    Self::Normal => chunk.fill_with(|| rng.sample(StandardNormal)),
                    Self::Signs => {
                        let bits = rng.next_u64();
                        for (bit, entry) in chunk.iter_mut().enumerate() {
                            *entry = f64::from_bits(1f64.to_bits() | (bits >> bit << 63));
                        }
                    }
                }
            }
        }
        probes
    }
}
