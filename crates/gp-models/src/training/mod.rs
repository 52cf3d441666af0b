//! The default search for a model's parameters. It has these stages, and `policy` holds their sizes.
//!
//! 1. **Screening** (`restarts`): every start is trained on a small random sample.
//! 2. **Shortlist** (`restarts`): the best few results, on a larger sample.
//!    Then **detail** (`detail`): starts from the scales that are left in the winner's residuals.
//!    Correlated outputs may then get more terms (`outputs`), and the noise a pattern (`noise`).
//! 3. The winner is then taken to the optimum on all the rows, as the solver's profile suits:
//!    - **Direct**, where a step is cheap and smooth: L-BFGS on the objective itself.
//!    - **Blocks** and **corrections**, where it is costly or noisy: L-BFGS on blocks of neighbours,
//!      corrected by a few true gradients.
//!    - **Blocks** and **inducing points**, where the objective is a bound: the blocks find the
//!      scales, the points are chosen to suit them, and L-BFGS runs on the bound.

mod blocks;
mod corrections;
mod detail;
mod neighbours;
mod noise;
mod outputs;
pub(crate) mod policy;
mod restarts;
mod run;
mod search;
mod shuffle;

pub(crate) use blocks::{Blocks, long_patches, neighbourhoods, trial_blocks};
pub use run::Progress;
pub(crate) use run::{AnyMinimiser, Run};
use search::is_uninformative;
pub(crate) use shuffle::Batches;
