//! The density of P = F Fᵀ + (BᵀB)⁻¹, and its exact derivatives.

use faer::{Accum, Mat, MatRef};

use super::pattern::Group;
use super::sparse_factor::Whitened;
use super::{Kriging, Remainder, SparseFactor, Vecchia, Woodbury};
use crate::density::gaussian;
use crate::error::{check_size, check_vectors};
use crate::operator::checked_size;
use crate::row_major::RowMajor;
use crate::{LinalgError, Noisy, Threads};

/// B's weights are kept if they are at most this many numbers, which is 130 MB. Otherwise the first
/// solve finds them again.
const MOST_KEPT_WEIGHTS: usize = 1 << 24;

/// The Gaussian density of y under a [`Vecchia`] approximation of its covariance, in O(n) time and memory.
///
/// It writes y = F w + r, where w is standard normal and B r is too. Its methods take the covariance that
/// it was made from. [`Neighbours`](super::Neighbours) has an example.
#[derive(Clone, Debug)]
pub struct VecchiaDensity {
    kriging: Kriging,
    sparse: Option<SparseFactor>,
    woodbury: Woodbury,
    targets: RowMajor,
    /// The posterior means of w, and of the innovations e = B r.
    weights: Mat<f64>,
    innovations: RowMajor,
    log_determinant: f64,
}

/// The derivatives of a [`VecchiaDensity`], other than those by its groups' blocks of K.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VecchiaDerivatives {
    /// α = P⁻¹y, which is minus the derivative by y.
    pub solution: Mat<f64>,
    /// By each row's noise variance.
    pub by_noise: Vec<f64>,
    /// By the covariances of all the rows with the [pivots](Vecchia::pivots).
    pub by_pivots: Mat<f64>,
}

/// What one group adds to the derivatives, with a row for each of its rows.
struct Contribution<T> {
    solution: RowMajor,
    by_factor: RowMajor,
    by_noise: Vec<f64>,
    pulled_back: T,
}

impl VecchiaDensity {
    /// Factorises the approximation, and solves for the columns of `y`.
    pub fn new(
        vecchia: &Vecchia,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
    ) -> Result<Self, LinalgError> {
        let n = vecchia.size();
        check_size("rows of the covariance", n, checked_size(&covariance)?)?;
        check_vectors("y", n, y)?;
        let pivots = &vecchia.0.pivots;
        let root = pivots.root(covariance.matrix)?;
        let factor = pivots.factor(covariance.matrix, &root, &(0..n).collect::<Vec<_>>())?;
        let pattern = vecchia.earlier(covariance.matrix)?;
        let targets = RowMajor::copy_of(y)?;

        let mut kept = (n.saturating_mul(vecchia.0.reach.room) <= MOST_KEPT_WEIGHTS).then(Vec::new);
        let keep = |weights| kept.as_mut().map_or((), |kept| kept.push(weights));
        let remainder = Remainder { covariance, is_lenient: false };
        let whitened = Whitened::new(pattern, remainder, &factor, &targets, keep)?;
        let woodbury = Woodbury::new(whitened.factor)?;
        let precision = woodbury.precision.clone();
        let mut innovations = whitened.targets;
        let this = Self {
            sparse: kept.map(|weights| SparseFactor::from_weights(pattern.clone(), weights)),
            weights: woodbury.regress(&mut innovations),
            log_determinant: whitened.log_determinant + precision.log_determinant(),
            kriging: Kriging { vecchia: vecchia.clone(), root, factor, precision },
            woodbury,
            targets,
            innovations,
        };
        this.checked_value().map(|_| this)
    }

    /// Σ ln N(yₖ; 0, P) over the columns of y.
    pub fn value(&self) -> f64 {
        self.checked_value().unwrap_or(f64::NEG_INFINITY)
    }

    fn checked_value(&self) -> Result<f64, LinalgError> {
        let quadratic = self.innovations.view().squared_norm_l2() + self.weights.squared_norm_l2();
        gaussian(self.targets.view().shape(), quadratic, self.log_determinant)
    }

    /// A matrix Z with ZᵀZ = yᵀP⁻¹y.
    pub fn whitened(&self) -> Mat<f64> {
        faer::concat![[self.innovations.view()], [self.weights]]
    }

    /// What predicts at new points, whatever y is.
    pub fn kriging(&self) -> &Kriging {
        &self.kriging
    }

    /// That alone, without the rest of the memory.
    pub fn into_kriging(self) -> Kriging {
        self.kriging
    }

    /// What predictions need of y: the posterior means of r, and below them those of w.
    pub fn coefficients(&self) -> Mat<f64> {
        let mut both = faer::concat![[self.targets.view()], [self.weights]];
        let factor = self.kriging.factor.view();
        let remainders = both.subrows_mut(0, factor.nrows());
        Threads::all().multiply(remainders, Accum::Add, factor, self.weights.as_ref(), -1.0);
        both
    }

    /// Becomes the density of another y, without a new factorisation, and returns P⁻¹y.
    pub fn solve(
        &mut self,
        covariance: Noisy<'_>,
        y: MatRef<'_, f64>,
    ) -> Result<Mat<f64>, LinalgError> {
        let Kriging { vecchia, factor, .. } = &self.kriging;
        check_size("rows of the covariance", vecchia.size(), checked_size(&covariance)?)?;
        check_vectors("y", vecchia.size(), y)?;
        let sparse = match &mut self.sparse {
            Some(sparse) => sparse,
            empty => {
                let pattern = vecchia.earlier(covariance.matrix)?.clone();
                let remainder = Remainder { covariance, is_lenient: false };
                empty.insert(SparseFactor::new(pattern, remainder, factor)?.0)
            }
        };
        self.targets = RowMajor::copy_of(y)?;
        self.innovations = sparse.times(&self.targets);
        self.weights = self.woodbury.regress(&mut self.innovations);
        Ok(sparse.transposed_times(&self.innovations).view().to_owned())
    }

    /// The derivatives of the value, in one more pass.
    ///
    /// The derivative by each group's block of K is U Vᵀ. `pull_back` is given the group's rows, U and V,
    /// on any thread. `collect` is given the rows again and what came of them, in a fixed order.
    pub fn derivatives<T: Send>(
        &self,
        covariance: Noisy<'_>,
        pull_back: impl Fn(&[usize], MatRef<'_, f64>, MatRef<'_, f64>) -> T + Sync,
        mut collect: impl FnMut(&[usize], T) + Send,
    ) -> Result<VecchiaDerivatives, LinalgError> {
        let Kriging { vecchia, factor, .. } = &self.kriging;
        let n = vecchia.size();
        check_size("rows of the covariance", n, checked_size(&covariance)?)?;
        let mut solution = self.targets.zeroed();
        let mut by_factor = RowMajor::zeros(n, factor.width())?;
        let mut by_noise = vec![0.0; n];
        vecchia.earlier(covariance.matrix)?.for_each(
            |group, rows| self.differentiate(covariance, group, rows, &pull_back),
            |_, rows, part| {
                solution.scatter(rows, &part.solution);
                by_factor.scatter(rows, &part.by_factor);
                rows.iter().zip(part.by_noise).for_each(|(&row, slope)| by_noise[row] += slope);
                collect(rows, part.pulled_back);
            },
        )?;
        let by_pivots = self.through_factor(by_factor);
        Ok(VecchiaDerivatives { solution: solution.view().to_owned(), by_noise, by_pivots })
    }

    /// With t columns of y, the value is −½ |B Z|² + t ln det B to first order in B, where
    /// Z = [y − F w, √t F L_w⁻ᵀ] and L_w L_wᵀ is the precision of w. In a group whose factor is L, let
    /// X = L⁻¹Z, with X₂ its own rows. The derivative by its block is then the symmetric part of U Vᵀ, where
    /// V = L⁻ᵀ [X₁X₂ᵀ; ½ (X₂X₂ᵀ − t I)].
    fn differentiate<T>(
        &self,
        covariance: Noisy<'_>,
        group: &Group,
        rows: &[usize],
        pull_back: impl Fn(&[usize], MatRef<'_, f64>, MatRef<'_, f64>) -> T,
    ) -> Result<Contribution<T>, LinalgError> {
        let multiply =
            |out: &mut Mat<f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>, factor| {
                Threads::ONE.multiply(out.as_mut(), Accum::Add, left, right, factor);
            };
        let columns = self.targets.width() as f64;
        let factor = self.kriging.factor.gather(rows);
        let triangle =
            Remainder { covariance, is_lenient: false }.factorise(rows, factor.view())?;
        let u = triangle.weights(group.own());
        let innovations = self.innovations.view().get(group.positions.clone(), ..);

        // The derivative by these rows of G = B F, transposed.
        let mut by_whitened =
            -columns * self.woodbury.basis.view().get(group.positions.clone(), ..).transpose();
        self.woodbury.precision.whiten_transposed(by_whitened.as_mut(), Threads::ONE);
        multiply(&mut by_whitened, self.weights.as_ref(), innovations.transpose(), 1.0);

        let mut v = Threads::ONE.product(self.targets.gather(rows).view(), innovations.transpose());
        multiply(&mut v, factor.view(), by_whitened.as_ref(), -1.0);
        triangle.whiten(v.as_mut());
        let mut own = v.get_mut(rows.len() - group.own().., ..);
        (0..group.own()).for_each(|k| own[(k, k)] -= columns);
        own *= 0.5;
        triangle.whiten_transposed(v.as_mut());

        // F acts through G, and through the block K − F Fᵀ.
        multiply(&mut by_whitened, factor.view().transpose(), v.as_ref(), -1.0);
        let mut by_factor = RowMajor::product(u.as_ref(), by_whitened.transpose());
        by_factor.add_product(
            v.as_ref(),
            RowMajor::product(u.transpose(), factor.view()).view(),
            -1.0,
        );

        let mut by_noise = vec![0.0; rows.len()];
        for k in 0..group.own() {
            let products = u.col_as_slice(k).iter().zip(v.col_as_slice(k));
            by_noise.iter_mut().zip(products).for_each(|(sum, (u, v))| *sum += u * v);
        }
        Ok(Contribution {
            solution: RowMajor::product(u.as_ref(), innovations),
            by_factor,
            by_noise,
            pulled_back: pull_back(rows, u.as_ref(), v.as_ref()),
        })
    }

    /// From the derivative by F = K_np L⁻ᵀ to that by K_np, whose pivots' rows are L Lᵀ less the nugget.
    fn through_factor(&self, mut by_factor: RowMajor) -> Mat<f64> {
        let Kriging { vecchia, root, factor, .. } = &self.kriging;
        let by_gram =
            root.sandwich(Threads::all().product(factor.view().transpose(), by_factor.view()));
        root.whiten_transposed(by_factor.view_mut().transpose_mut(), Threads::all());
        let mut by_pivots = by_factor.view().to_owned();
        for (&row, by_gram) in vecchia.pivots().iter().zip(by_gram.row_iter()) {
            let mut sum = by_pivots.row_mut(row);
            sum -= 0.5 * by_gram;
        }
        by_pivots
    }
}
