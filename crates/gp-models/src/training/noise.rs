//! Learning noise that varies with the input.
//!
//! A row's leave-one-out error, squared and over its variance, is χ² with one degree of freedom if the model is right.
//! Times the noise's present factor at that row, it is a Gamma observation of what the factor should be (Smyth and
//! Verbyla, 1999). A second Gaussian process, the *field*, is fitted to those, and the two models take turns.

use faer::Mat;
use gp_kernels::{Matern52, Param, Parameters, Role};
use gp_linalg::Cholesky;

use super::blocks::{exact_groups, patches};
use super::policy::ROUGH_GAIN;
use super::{Blocks, Run, is_uninformative};
use crate::data::{AsMatrix, Data};
use crate::error::GpError;
use crate::inference::sparse::Sparse;
use crate::inference::{Solver, Task};
use crate::likelihood::{Gamma, Univariate};
use crate::memory::Budget;
use crate::model::{Components, Gp, Model, Priors, Spec};
use crate::objective::Evaluator;
use crate::observation::NoisePattern;
use crate::posterior::{Report, Solved, State};
use crate::watch::Watch;

/// The turns end after this many, or when one gains less than this many nats, and so many a row.
const MOST_TURNS: usize = 5;
const LEAST_NATS: f64 = 1.0;
const LEAST_GAIN: f64 = 5e-3;

/// The first field must beat a constant by this many nats, and so many more for each column that it could have
/// picked. A pattern that is there by chance costs far more than a faint one gains.
const DOUBT: f64 = 3.5;
const DOUBT_A_COLUMN: f64 = 0.3;

/// Errors are found among this many rows, and the field learns from a sample of them. That pins a region with a
/// tenth of the rows to 4% of its standard deviation.
const MOST_ROWS: usize = 50_000;
const FIELD_ROWS: usize = 3000;

/// The field's inducing points. Squared errors are too noisy to show finer detail than these can.
const KNOTS: usize = 48;

/// The field's starts, which are the usual one and a shorter one, and the most steps from each.
const ATTEMPTS: [usize; 2] = [0, 3];
const MOST_STEPS: usize = 40;

/// The Gamma's shape is ½ for one normal target. It may fall, so that heavy tails are not taken for a pattern.
const SHAPES: [f64; 2] = [0.1, 0.6];

/// Each observation gains this share of their mean. Among equal targets the noise would otherwise vanish, and the
/// first new target that differed would be thousands of standard deviations away.
const FLOOR: f64 = 2e-3;

/// The knots' values are smoothed by this share of the field's variance, so that the weights stay moderate.
const RIDGE: f64 = 1e-5;

type Field = Spec<(Matern52, Gamma)>;

impl Run<'_> {
    /// Gives a model that is near its optimum a pattern of noise, if it may have one and the rows show one.
    pub fn vary_noise<C: Components + Clone>(
        &mut self,
        model: &mut Spec<C>,
        data: &Data,
    ) -> Result<(), GpError> {
        if !model.observation.noise.may_vary || is_uninformative(model, data) || self.interrupted {
            return Ok(());
        }
        self.take_turns(model, data)
            .or_else(|error| if self.interrupted { Ok(()) } else { Err(error) })
    }

    fn take_turns<C: Components + Clone>(
        &mut self,
        model: &mut Spec<C>,
        data: &Data,
    ) -> Result<(), GpError> {
        self.begin("learning how the noise varies");
        let rows = patches(model, data, MOST_ROWS)?;
        let mut blocks = Blocks::for_trials(model, data)?;
        let enough = LEAST_NATS.max(LEAST_GAIN * blocks.rows() as f64);
        let mut trial = model.clone();
        let mut least = self.optimum_on(&mut trial, &mut blocks)?;
        let mut field = None;
        for _ in 0..MOST_TURNS {
            let job = |watch: &Watch| next_pattern(&trial, &rows, &mut field, watch);
            let Some((pattern, factor)) = self.attend(f64::INFINITY, false, job)? else { break };
            trial = trial.moved(|slot| {
                slot.param.value() * if slot.role == Role::Noise { factor } else { 1.0 }
            });
            trial.observation.noise.pattern = Some(pattern);
            let gain = least - self.optimum_on(&mut trial, &mut blocks)?;
            least -= gain;
            if gain > 0.0 {
                *model = trial.clone();
            }
            if gain < enough {
                break;
            }
        }
        Ok(())
    }
}

/// The pattern that the model's errors ask for, and the factor on its standard deviation. There is none if the
/// first `field` is no better than a constant.
fn next_pattern(
    model: &Model<'_>,
    data: &Data,
    field: &mut Option<Field>,
    watch: &Watch,
) -> Result<Option<(NoisePattern, f64)>, GpError> {
    let squares = squared_errors(model, data, watch)?.sample(FIELD_ROWS, model.seed);
    let shape = Param::automatic().bounded(SHAPES[0], SHAPES[1] * data.y.ncols() as f64);
    let solver = Solver::Sparse(Sparse { inducing: KNOTS, learn: false });
    let unstarted =
        Gp::default().with_solver(solver).with_seed(model.seed).with_likelihood(Gamma { shape });
    let (mut unstarted, squares) = unstarted.0.observe(squares.x.as_ref(), squares.y.as_ref())?;
    unstarted.priors = Some(Priors::around(&unstarted.started(&squares, 0)?, &squares));

    let is_first = field.is_none();
    let doubt = DOUBT + DOUBT_A_COLUMN * data.x.ncols() as f64;
    let starts = match field.take() {
        Some(last) => vec![last],
        None => ATTEMPTS
            .iter()
            .map(|&attempt| unstarted.started(&squares, attempt))
            .collect::<Result<_, _>>()?,
    };
    let trained = starts.into_iter().flat_map(|start| train(start, &squares, watch));
    let best = trained.min_by(|a, b| a.0.total_cmp(&b.0));
    watch.check()?;
    match best {
        Some((loss, best)) if !is_first || loss < constant_loss(&best, &squares) - doubt => {
            pattern(field.insert(best), squares, watch).map(Some)
        }
        _ => Ok(None),
    }
}

/// The rows, with the field's observations as their targets.
fn squared_errors(model: &Model<'_>, data: &Data, watch: &Watch) -> Result<Data, GpError> {
    let mut squares = match &model.observation.noise.pattern {
        Some(pattern) => pattern.factors(data.x.as_ref())?,
        None => vec![1.0; data.rows()],
    };
    for rows in exact_groups(model, data)? {
        let block = data.select(&rows);
        let task = Task { budget: Budget::UNLIMITED, leave_one_out: false, ..model.task(&block) };
        let regression = model.regression(&block, None)?;
        let problem = regression.problem(model.common(block.x.as_ref(), 0.0, watch), 0);
        let without =
            Solver::exact(task).build(task)?.condition(problem)?.0.leave_one_out(problem)?;
        let errors = problem.residuals - without.means;
        for (i, &row) in rows.iter().enumerate() {
            let square = errors.row(i).squared_norm_l2() / errors.ncols() as f64;
            squares[row] *= square / (without.variances[i] + problem.noise[i]);
        }
    }
    let floor = (FLOOR * squares.iter().sum::<f64>() / squares.len() as f64).max(1e-50);
    squares.iter_mut().for_each(|square| *square += floor);
    Data::new(data.x.as_ref(), squares.as_matrix(), None)
}

/// The field at its optimum, after its loss there.
fn train(mut field: Field, squares: &Data, watch: &Watch) -> Result<(f64, Field), GpError> {
    let mut quiet = Run { observer: Some(Box::new(|_| watch.flow())), ..Run::default() };
    Model::place_inducing(&mut field, squares, watch)?;
    let evaluator = Evaluator::own(&field, squares)?;
    let report = quiet.refine(&mut field, squares, evaluator, ROUGH_GAIN, MOST_STEPS)?;
    let mut evaluator = Evaluator::own(&field, squares)?;
    evaluator.sites = quiet.sites.take();
    evaluator.site_tolerance = ROUGH_GAIN;
    evaluator.evidence.jitter = report.jitter;
    let bound = evaluator.value(&field, squares, watch)?.value;
    Ok((-bound - field.log_prior(&mut |_, _| {}), field))
}

/// The loss of the best constant, under whichever shape suits it.
fn constant_loss(field: &Field, squares: &Data) -> f64 {
    const SHAPE_STEPS: i32 = 20;
    let y = squares.y.col_as_slice(0);
    let level = (y.iter().sum::<f64>() / y.len() as f64).ln();
    let loss = |step: i32| {
        let gamma =
            Gamma { shape: Param::new(field.components.1.shape.value() * 0.95f64.powi(step)) };
        -y.iter().map(|&y| gamma.log_density(y, level)).sum::<f64>()
    };
    (0..SHAPE_STEPS).map(loss).fold(f64::INFINITY, f64::min)
}

/// The field's posterior mean of eᶠ, as a pattern and a factor on the standard deviation.
fn pattern(field: &Field, squares: Data, watch: &Watch) -> Result<(NoisePattern, f64), GpError> {
    // Far from the knots the noise returns to this. The field's own level is a geometric mean, and would be too low.
    let level = (squares.y.sum() / squares.rows() as f64).ln();
    let (solved, _) = Solved::new(field, field.solver, &squares, 0.0, None, watch)?;
    let state = State { solved: solved.into(), ..State::deferred(squares, Report::default()) };
    let knots = field.inducing.as_ref().expect("training has placed them").matrix()?;
    let at_knots = state.predict(field, knots.as_ref())?;

    let log = |i: usize, _| at_knots.latent_mean[i] + 0.5 * at_knots.latent_variance[i] - level;
    let mut gram = field.kernel().gram(knots.as_ref())?;
    gram.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry *= 1.0 + RIDGE);
    let weights = Cholesky::new(gram)?.solve(Mat::from_fn(knots.nrows(), 1, log).as_ref())?;
    let pattern = NoisePattern {
        kernel: field.components.0.clone(),
        knots: knots.row_iter().flat_map(|knot| knot.iter().copied()).collect(),
        weights: weights.col_as_slice(0).to_vec(),
    };

    Ok((pattern, (0.5 * level).exp()))
}
