use faer::{ColRef, Mat, MatRef};

use super::motion::{Motion, add_inner, identity, kronecker, product, repeated};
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

    pub fn transition(&self, from: &[f64], to: &[f64]) -> Mat<f64> {
        let own = self.processes.iter().map(|process| process.transition(from, to));
        own.reduce(|whole, next| kronecker(&whole, &next))
            .unwrap_or_else(|| Process::Constant.transition(from, to))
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
        let transition = self.transition(from, to);
        let kept = product(transition.as_ref(), prior(&self.processes, to.len()).as_ref());
        let through_disturbance = product(by_disturbance, kept.as_ref());
        for (k, process) in self.processes.iter().enumerate() {
            for (index, own) in process.slopes(from, to) {
                // The other processes' A stand on either side of this one's derivative.
                let other = |process: &Process| process.transition(from, to);
                let before = self.processes[..k].iter().map(other);
                let after = self.processes[k + 1..].iter().map(other);
                let slope =
                    before.chain([own]).chain(after).reduce(|whole, next| kronecker(&whole, &next));
                let slope = slope.expect("it has its own factor");
                let mut by_step = vec![0.0; to.len()];
                add_inner(&mut by_step, 1.0, by_transition, slope.as_ref());
                add_inner(&mut by_step, -2.0, through_disturbance.as_ref(), slope.as_ref());
                gradient[index] += ColRef::from_slice(&by_step).sum();
            }
        }
    }
}

/// The stationary covariance of a product, at each step.
fn prior(processes: &[Process], steps: usize) -> Mat<f64> {
    let own = processes.iter().map(|process| repeated(steps, &process.stationary_covariance()));
    own.reduce(|whole, next| kronecker(&whole, &next)).expect("there is a process")
}
