//! The choices that depend on the parameters: inducing points, and whether to take neighbours.

use super::Model;
use crate::data::Data;
use crate::error::GpError;
use crate::inference::sparse::InducingPoints;
use crate::inference::{Profile, Regression, Solver, Task, neighbours};
use crate::watch::Watch;

impl Model<'_> {
    /// Makes those choices at the parameters as they now are, except that it keeps inducing points that
    /// were trained with. Returns the profile that it then has.
    pub fn settle_solver(&mut self, data: &Data, watch: &Watch) -> Result<Profile, GpError> {
        self.weigh_neighbours(data, watch)?;
        self.settle_inducing(data, watch)
    }

    /// The part of that which concerns inducing points.
    pub fn settle_inducing(&mut self, data: &Data, watch: &Watch) -> Result<Profile, GpError> {
        if self.profile(data)?.inducing.is_none() {
            self.inducing = None;
        } else if self.inducing.as_ref().is_none_or(|points| points.given) {
            let falls_short = self.place_inducing(data, watch)?;
            self.weigh_neighbours_against_inducing(data, falls_short, watch)?;
        }
        self.profile(data)
    }

    /// With Gaussian noise, the automatic choice takes neighbours if they beat the exact solver.
    pub fn weigh_neighbours(&mut self, data: &Data, watch: &Watch) -> Result<(), GpError> {
        if self.may_take_neighbours(data) && self.likelihood().is_none() {
            let task = Task { takes_neighbours: false, ..self.task(data) };
            let rival = self.solver.build(task)?.profile();
            self.takes_neighbours =
                rival.has_neighbours || self.neighbours_beat(rival.work, data, watch)?;
        }
        Ok(())
    }

    /// Under a likelihood, it takes them if they beat the inducing points that have just been placed. If those
    /// fall short, the rival is the exact solver, and without one they are taken whatever their error.
    pub fn weigh_neighbours_against_inducing(
        &mut self,
        data: &Data,
        falls_short: bool,
        watch: &Watch,
    ) -> Result<(), GpError> {
        if !self.may_take_neighbours(data) {
            return Ok(());
        }
        let task = self.task(data);
        let rival = if falls_short { Solver::exact_if_affordable(task) } else { Some(self.solver) };
        self.takes_neighbours = match rival {
            Some(rival) => self.neighbours_beat(rival.build(task)?.profile().work, data, watch)?,
            None => true,
        };
        self.inducing.take_if(|_| self.takes_neighbours);
        Ok(())
    }

    pub fn may_take_neighbours(&self, data: &Data) -> bool {
        let has_given_points = self.inducing.as_ref().is_some_and(|points| points.given);
        self.solver == Solver::default() && !has_given_points && self.task(data).allows_neighbours()
    }

    fn neighbours_beat(&self, rival: f64, data: &Data, watch: &Watch) -> Result<bool, GpError> {
        let regression = self.guessed_regression(data)?;
        let problem = regression.problem(self.common(data.x.as_ref(), 0.0, watch), 0);
        neighbours::beats(rival, self.task(data), problem)
    }

    fn guessed_regression(&self, data: &Data) -> Result<Regression, GpError> {
        self.regression(data, self.guessed_sites(data).as_ref())
    }

    /// Chooses the inducing points for the kernel as it now is, unless the user gave them. Returns
    /// whether more would have helped.
    pub fn place_inducing(&mut self, data: &Data, watch: &Watch) -> Result<bool, GpError> {
        let Some(settings) = self.profile(data)?.inducing else { return Ok(false) };
        let (mut points, falls_short) = match &self.inducing {
            Some(points) if points.given => (points.clone(), false),
            _ => {
                let noise = self.guessed_regression(data)?.noise;
                let precision = noise.map(|variance| variance.recip()).sum() / data.rows() as f64;
                InducingPoints::choose(self.task(data), settings, precision, watch)?
            }
        };
        points.learn = settings.learn;
        self.inducing = Some(points);
        Ok(falls_short)
    }
}
