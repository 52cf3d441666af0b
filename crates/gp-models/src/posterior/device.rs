use gp_kernels::{Device, Kernel};

use super::{Posterior, Solved, State};
use crate::error::GpError;
use crate::model::{Gp, Observed};

impl<K: Kernel, L: Observed> Posterior<K, L> {
    /// Moves its matrix-free work to `device`, with no new solve. A posterior keeps the
    /// [device of its fit](Gp::with_device), and one that was loaded is on the CPU. After an error it still
    /// gives the same answers.
    pub fn move_to(&mut self, device: Device) -> Result<(), GpError> {
        device.name()?;
        let members = self.members.iter_mut().map(|member| (&mut member.model, &mut member.state));
        let mut all = members.chain([(&mut self.model, &mut self.state)]);
        all.try_for_each(|(model, state)| state.move_to(model, device))
    }
}

impl State {
    fn move_to<K: Kernel, L: Observed>(
        &mut self,
        model: &mut Gp<K, L>,
        device: Device,
    ) -> Result<(), GpError> {
        let before = std::mem::replace(&mut model.0.device, device);
        let is_affected = before != device && self.report.solver.is_matrix_free();
        if let Some(solved) = self.solved.get().filter(|_| is_affected) {
            let (sites, solution) = (solved.sites.clone(), solved.solution());
            let moved =
                Solved::restore(&model.0, &self.data, &self.report, sites, solution.as_ref());
            self.solved = moved.inspect_err(|_| model.0.device = before)?.into();
        }
        Ok(())
    }
}
