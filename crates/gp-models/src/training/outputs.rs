//! Whether correlated outputs can share one term's lengthscales.

use gp_kernels::Parameters;

use super::{Blocks, Run};
use crate::data::Data;
use crate::error::GpError;
use crate::model::{Components, Spec};

/// A short, a middling and a long term can be mixed to suit most outputs.
const MOST_COPIES: usize = 3;

/// What each further parameter must gain, beyond what its prior takes.
const NATS_A_PARAMETER: f64 = 0.5;

impl Run<'_> {
    /// The `single` start that was found for `unstarted`, or a better one with copies of its only term.
    pub(super) fn try_copies<C: Components + Clone>(
        &mut self,
        unstarted: &Spec<C>,
        single: Spec<C>,
        data: &Data,
    ) -> Result<Spec<C>, GpError> {
        let copies = unstarted.observation.targets().min(MOST_COPIES);
        let mut repeated = unstarted.clone();
        repeated.forget();
        if copies == 1 || self.interrupted || !repeated.components.both_mut().0.repeat_term(copies)
        {
            return Ok(single);
        }
        if repeated.check_solver(data).is_err() {
            return Ok(single);
        }
        let repeated = self.find_start(&repeated, data)?;
        self.begin("comparing one term with several");
        let mut blocks = Blocks::for_trials(&repeated, data)?;
        let mut score = |model: &Spec<C>| {
            let loss = self.optimum_on(&mut model.clone(), &mut blocks).unwrap_or(f64::INFINITY);
            loss + NATS_A_PARAMETER * model.free_values().len() as f64
        };
        Ok(if score(&repeated) < score(&single) { repeated } else { single })
    }
}
