//! Schedules and update rules against paths that Optax computed, in `data/optimisers.json`, and
//! L-BFGS against known minima.

use std::convert::Infallible;
use std::ops::ControlFlow;

use gp_optim::{Adam, Clip, Lbfgs, Minimiser, OptimError, Schedule, Sgd, Stop, Update};
use serde_json::Value;

const START: [f64; 4] = [-1.2, 1.0, 0.5, -0.3];
const SCHEDULE: Schedule = Schedule::WarmupCosine { peak: 0.01, warmup: 75, steps: 700 };

fn reference<T: serde::de::DeserializeOwned>(pointer: &str) -> T {
    let all: Value = serde_json::from_str(include_str!("data/optimisers.json")).unwrap();
    serde_json::from_value(all.pointer(pointer).unwrap().clone()).unwrap()
}

fn rosenbrock(x: &[f64], gradient: &mut [f64]) -> Result<f64, Infallible> {
    gradient.fill(0.0);
    let mut value = 0.0;
    for i in 0..x.len() - 1 {
        let bend = x[i + 1] - x[i] * x[i];
        value += 100.0 * bend * bend + (1.0 - x[i]).powi(2);
        gradient[i] += -400.0 * x[i] * bend - 2.0 * (1.0 - x[i]);
        gradient[i + 1] += 200.0 * bend;
    }
    Ok(value)
}

fn assert_follows(name: &str, rule: impl Update) {
    let path: Vec<[f64; 4]> = reference(&format!("/rosenbrock_paths/{name}"));
    let report = rule.steps(120).minimise_with(&mut { START }, &mut rosenbrock, &mut |progress| {
        for (ours, theirs) in progress.x.iter().zip(path[progress.step]) {
            assert!((ours - theirs).abs() < 1e-10, "{name} at step {}", progress.step);
        }
        ControlFlow::Continue(())
    });
    assert_eq!(
        report.map(|report| (report.history.len(), report.stop)),
        Ok((120, Stop::StepLimit))
    );
}

/// Inside an optimiser, Optax counts steps in an int32, which makes JAX evaluate the schedule in
/// float32. The path can match to 1e-10 only with the rates rounded as they were there.
struct SinglePrecisionRate;

impl Update for SinglePrecisionRate {
    fn update(&mut self, step: usize, _: &[f64], direction: &mut [f64]) {
        let rate = if step < 75 {
            0.01 - 0.01 * (1.0 - step as f32 / 75.0)
        } else {
            SCHEDULE.rate(step) as f32
        };
        direction.iter_mut().for_each(|entry| *entry *= f64::from(rate));
    }
}

#[test]
fn a_scheduled_rule_is_the_unit_rule_times_the_rate() {
    let mut scheduled = Adam::new(SCHEDULE).with_weight_decay(0.1);
    let mut unit = Adam::new(1.0).with_weight_decay(0.1);
    for step in 0..120 {
        let [mut ours, mut truth] = [START.map(|x| (x * step as f64).cos()); 2];
        scheduled.update(step, &START, &mut ours);
        unit.update(step, &START, &mut truth);
        assert!(
            ours.iter()
                .zip(truth)
                .all(|(ours, unit)| (ours - SCHEDULE.rate(step) * unit).abs() < 1e-16)
        );
    }
}

#[test]
fn rules_follow_optax() {
    assert_follows("adam(0.05)", Adam::new(0.05));
    assert_follows("adamw(0.05, weight_decay 0.1)", Adam::new(0.05).with_weight_decay(0.1));
    assert_follows(
        "clip(1) > adamw(warmup_cosine)",
        Clip::Entries(1.0).then(Adam::new(1.0).with_weight_decay(1e-4)).then(SinglePrecisionRate),
    );
    assert_follows(
        "clip_by_global_norm(1) > sgd(0.01, momentum 0.9)",
        Clip::Norm(1.0).then(Sgd::new(0.01).with_momentum(0.9)),
    );
}

#[test]
fn schedules_match_optax_and_their_formulas() {
    let rates: Vec<f64> = reference("/warmup_cosine(0, 0.01, warmup 75, decay 700, 0)");
    assert!(
        rates.iter().enumerate().all(|(step, rate)| (SCHEDULE.rate(step) - rate).abs() < 1e-15)
    );
    let at =
        |schedule: Schedule| [0, 5, 10, 20].map(|step| (schedule.rate(step) * 1e12).round() / 1e12);
    assert_eq!(at(0.5.into()), [0.5; 4]);
    assert_eq!(at(Schedule::Linear { start: 1.0, end: 0.2, steps: 10 }), [1.0, 0.6, 0.2, 0.2]);
    assert_eq!(
        at(Schedule::Exponential { start: 2.0, factor: 0.25, steps: 10 }),
        [2.0, 1.0, 0.5, 0.125]
    );
    assert_eq!(at(Schedule::Cosine { start: 2.0, steps: 10 }), [2.0, 1.0, 0.0, 0.0]);
}

#[test]
fn an_interrupted_descent_resumes_through_serde_to_the_same_bits() {
    let mut whole = START;
    let mut resumed = START;
    Adam::new(SCHEDULE).steps(100).minimise(&mut whole, rosenbrock).unwrap();
    let mut first = Adam::new(SCHEDULE).steps(100);
    let mut stop_at_40 = |progress: gp_optim::Progress<'_>| {
        if progress.step == 40 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert_eq!(
        first.minimise_with(&mut resumed, &mut rosenbrock, &mut stop_at_40).unwrap().stop,
        Stop::Interrupted
    );
    let mut second: gp_optim::Descent<Adam> =
        serde_json::from_str(&serde_json::to_string(&first).unwrap()).unwrap();
    assert_eq!(second.minimise(&mut resumed, rosenbrock).unwrap().history.len(), 60);
    assert_eq!(resumed, whole);
}

#[test]
fn masked_entries_do_not_decay() {
    let mut x = [1.0, 1.0];
    let rule = Adam::new(0.1).with_weight_decay(0.5).with_decay_mask(vec![true, false]);
    let flat = |_: &[f64], gradient: &mut [f64]| {
        gradient.fill(0.0);
        Ok::<_, Infallible>(0.0)
    };
    rule.steps(1).minimise(&mut x, flat).unwrap();
    assert_eq!(x, [0.95, 1.0]);
}

#[test]
fn divergence_and_bad_settings_are_errors() {
    let mut x = START;
    assert!(matches!(
        Sgd::new(10.0).steps(100).minimise(&mut x, rosenbrock),
        Err(OptimError::NotFinite { .. })
    ));
    assert!(x.iter().all(|x| x.is_finite()));
    assert!(matches!(
        Adam::new(-1.0).steps(1).minimise(&mut x, rosenbrock),
        Err(OptimError::Setting(_))
    ));
    assert!(matches!(
        Lbfgs { memory: 0, ..Lbfgs::default() }.minimise(&mut x, rosenbrock),
        Err(OptimError::Setting(_))
    ));
}

#[test]
fn lbfgs_finds_the_minimum_with_about_one_evaluation_a_step() {
    let mut x = START;
    let report = Lbfgs::default().minimise(&mut x, rosenbrock).unwrap();
    assert_eq!(report.stop, Stop::Converged);
    assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-5), "{x:?}");
    assert!(report.history.is_sorted_by(|a, b| a > b));
    assert!(2 * report.evaluations < 3 * report.history.len(), "{report:?}");
}

#[test]
fn lbfgs_backs_off_from_errors_and_from_nan() {
    for beyond in [Err("failed"), Ok(f64::NAN), Ok(f64::INFINITY)] {
        let walled = |x: &[f64], gradient: &mut [f64]| {
            gradient[0] = 1.0 - 0.01 / x[0];
            if x[0] > 0.0 { Ok(x[0] - 0.01 * x[0].ln()) } else { beyond }
        };
        let mut x = [7.3];
        assert_eq!(Lbfgs::default().minimise(&mut x, walled).unwrap().stop, Stop::Converged);
        assert!((x[0] - 0.01).abs() < 1e-6);
        assert!(Lbfgs::default().minimise(&mut [-1.0], walled).is_err());
    }
}

#[test]
fn lbfgs_does_not_search_below_the_error_of_its_values() {
    // The gradient leads to 1, and the value is least a little short of that.
    let inexact = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = 2.0 * (x[0] - 1.0);
        Ok::<_, Infallible>((x[0] - 0.9).powi(2))
    };
    let [patient, aware] = [0.0, 0.01].map(|value_error| {
        let mut x = [-0.1];
        let report = Lbfgs { value_error, ..Lbfgs::default() }.minimise(&mut x, inexact).unwrap();
        assert!((x[0] - 0.9).abs() < 0.01, "{x:?}");
        report.evaluations
    });
    assert!(3 * aware < patient, "{aware} against {patient}");
}

#[test]
fn gradients_that_are_not_finite_are_no_convergence() {
    let broken = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = if x[0] == 0.0 { -1.0 } else { f64::NAN };
        Ok::<_, Infallible>(-x[0])
    };
    let report = Lbfgs { value_error: 0.01, ..Lbfgs::default() }.minimise(&mut [0.0], broken);
    assert_eq!(report.unwrap().stop, gp_optim::Stop::Stalled);
}
