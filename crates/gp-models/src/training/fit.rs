use gp_kernels::Kernel;

use super::network::{check_weights, free_weights, has_network};
use super::{Depth, Stages, Training};
use crate::data::Data;
use crate::solver::unwatched;
use crate::{AsMatrix, Gp, GpError, Posterior, Report};

impl<K: Kernel + Clone> Gp<K> {
    /// Trains the parameters, and conditions on the data. `x` and `y` have a row for each point.
    ///
    /// Several starts are tried on samples of the rows, and the best is refined on all of them. A
    /// kernel with a network is trained as [`NetworkTraining`](crate::NetworkTraining) says.
    pub fn fit(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        self.fit_with(x, y, Training::default())
    }

    /// [`Self::fit`], with other settings, an optimiser of your choice or a progress callback.
    pub fn fit_with<'a>(
        &self,
        x: impl AsMatrix,
        y: impl AsMatrix,
        training: impl Into<Training<'a>>,
    ) -> Result<Posterior<K>, GpError> {
        check_weights(self, free_weights(self) as f64)?;
        let (mut model, data) = self.prepare(x, y)?;
        model.erased().method(data.rows())?;
        let mut stages = Stages::new(training.into());
        if let Some(report) = stages.run_own_minimiser(&mut model, &data) {
            return stages.condition(model, data, report?);
        }
        let distinct = model.erased().distinct_rows(&data);
        let rows = distinct.as_ref().unwrap_or(&data);
        let (model, report) = if has_network(&model) {
            with_network(model, rows, &mut stages)
        } else {
            stages.search(self, rows, Depth::Full)
        }?;
        let copies = data.rows() - rows.rows();
        stages.condition(model, data, Report { copies, ..report })
    }

    /// Conditions on the data at the current parameters, without training. Automatic parameters
    /// take their starting values.
    pub fn condition(&self, x: impl AsMatrix, y: impl AsMatrix) -> Result<Posterior<K>, GpError> {
        let (model, data) = self.prepare_as_is(x, y)?;
        Posterior::new(model, data, Report::default(), &mut unwatched)
    }
}

fn with_network<K: Kernel>(
    mut model: Gp<K>,
    data: &Data,
    stages: &mut Stages<'_>,
) -> Result<(Gp<K>, Report), GpError> {
    let Some(rows) = stages.network.hold_out(&model, data)? else {
        return Ok((model, Report::default()));
    };
    let report = stages.train_network(&mut model, &rows, &mut |_, _| {})?;
    stages.calibrate(&mut model, &rows).map(|()| (model, report))
}
