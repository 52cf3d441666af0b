use faer::{ColRef, Mat, MatRef};

use super::motion::{Motion, add_products, add_row_products, identity, kronecker, repeated};
use super::{Features, Number, Process};

/// The product of some processes and some features.
#[derive(Clone, Debug)]
pub(super) struct Component {
    /// Its term of the kernel's outermost sum.
    pub term: usize,
    /// With none, each copy of the state is a constant. Where there are several, all are stationary.
    pub processes: Vec<Process>,
    pub features: Vec<Features>,
}

impl Component {
    pub fn times(&self, other: &Self) -> Option<Self> {
        let processes = [&self.processes[..], &other.processes].concat();
        let features = [&self.features[..], &other.features].concat();
        let is_markov = processes.len() < 2 || processes.iter().all(Process::is_stationary);
        is_markov.then_some(Self { term: 0, processes, features })
    }

    pub fn order(&self) -> usize {
        self.processes.iter().map(Process::order).product()
    }

    pub fn copies(&self) -> usize {
        self.features.iter().map(Features::len).product()
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut Number> {
        let of_features = self.features.iter_mut().flat_map(Features::numbers);
        self.processes.iter_mut().flat_map(Process::numbers).chain(of_features)
    }

    /// With P a process's stationary covariance, a product keeps (P₁ − Q₁) ⊗ (P₂ − Q₂) of P₁ ⊗ P₂. Its Q is
    /// written so that a short step loses no digits.
    pub fn motion(&self, from: &[f64], to: &[f64]) -> Motion {
        let own = |process: &Process| process.motion(from, to);
        self.combine(to.len(), own, |[left, right], [left_prior, right_prior]| Motion {
            transition: kronecker(&left.transition, &right.transition),
            disturbance: kronecker(&left.disturbance, right_prior)
                + kronecker(&(left_prior - &left.disturbance), &right.disturbance),
        })
    }

    /// F and W at these times, by the product rule.
    pub fn rates(&self, times: &[f64]) -> Motion {
        let own = |process: &Process| process.rates(times);
        let unit = |like: &Mat<f64>| identity(times.len(), like.ncols().isqrt());
        self.combine(times.len(), own, |[left, right], [left_prior, right_prior]| Motion {
            transition: kronecker(&left.transition, &unit(right_prior))
                + kronecker(&unit(left_prior), &right.transition),
            disturbance: kronecker(&left.disturbance, right_prior)
                + kronecker(left_prior, &right.disturbance),
        })
    }

    /// Joins the processes' own matrices, two at a time and given their stationary covariances.
    fn combine(
        &self,
        steps: usize,
        own: impl Fn(&Process) -> Motion,
        join: impl Fn([Motion; 2], [&Mat<f64>; 2]) -> Motion,
    ) -> Motion {
        let mut whole = own(self.processes.first().unwrap_or(&Process::Constant));
        for (index, process) in self.processes.iter().enumerate().skip(1) {
            let priors =
                [0..index, index..index + 1].map(|some| prior(&self.processes[some], steps));
            whole = join([whole, own(process)], priors.each_ref());
        }
        whole
    }

    /// Only stationary processes have parameters, and P does not depend on them. Since Q = P − A P Aᵀ, each
    /// then acts through A alone, whose whole derivative is by A − 2 (by Q) A P.
    pub fn pull_back_motion(
        &self,
        [from, to]: [&[f64]; 2],
        [by_transition, by_disturbance]: [MatRef<'_, f64>; 2],
        gradient: &mut [f64],
    ) {
        if self.processes.is_empty() || !self.processes.iter().all(Process::is_stationary) {
            return;
        }
        let steps = to.len();
        let own: Vec<_> = self.processes.iter().map(|process| process.slopes(from, to)).collect();
        // The whole A, or its derivative if that of one process's A stands in for it.
        let product = |replaced: Option<(usize, &Mat<f64>)>| {
            let factor = |k: usize| replaced.filter(|(at, _)| *at == k).map_or(&own[k].0, |r| r.1);
            (1..own.len()).fold(factor(0).clone(), |whole, k| kronecker(&whole, factor(k)))
        };
        let mut kept = Mat::zeros(steps, by_transition.ncols());
        add_products(
            &mut kept,
            1.0,
            [product(None).as_ref(), prior(&self.processes, steps).as_ref()],
        );
        let mut whole = by_transition.to_owned();
        add_products(&mut whole, -2.0, [by_disturbance, kept.as_ref()]);

        for (k, (_, slopes)) in own.iter().enumerate() {
            for (index, slope) in slopes {
                let mut by_step = vec![0.0; steps];
                add_row_products(&mut by_step, whole.as_ref(), product(Some((k, slope))).as_ref());
                gradient[*index] += ColRef::from_slice(&by_step).sum();
            }
        }
    }
}

/// The stationary covariance of a product, at each step.
fn prior(processes: &[Process], steps: usize) -> Mat<f64> {
    let own = processes.iter().map(|process| repeated(steps, &process.stationary_covariance()));
    own.reduce(|whole, next| kronecker(&whole, &next)).expect("there is a process")
}
