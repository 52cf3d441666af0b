//! Each operation on pairs against the dense Gram matrix, at sizes that fill no tile or vector.

use gp_kernels::faer::Mat;
use gp_kernels::*;

use crate::own_kernel::Cauchy;
use crate::{assert_same, uniform};

fn kernels() -> Vec<Box<dyn Kernel>> {
    vec![
        Box::new(Rbf::isotropic().with_lengthscale(0.8).with_variance(1.3)),
        Box::new(Matern12::ard().with_lengthscales([0.7, 1.3, 2.1])),
        Box::new(Matern32::ard().with_lengthscales([0.5, 1.5]).with_variance(0.4).on([2, 0])),
        Box::new(Matern52::ard().with_lengthscales([2.0, 0.6, 1.0]).with_variance(2.0)),
        Box::new(RationalQuadratic::ard().with_lengthscales([2.0, 0.6, 1.0]).with_alpha(0.7)),
        Box::new(PoweredExponential::isotropic().with_power(1.2).with_variance(0.5)),
        Box::new(Periodic::new().with_periods([0.9, 1.7, 3.0]).with_lengthscale(0.8)),
        Box::new(
            Linear::ard().with_variances([0.5, 1.0, 2.0])
                * Polynomial::new(3).with_shift(0.3).with_variance(0.2),
        ),
        Box::new(
            (Constant::new() + White::new().with_variance(0.3))
                * Rbf::ard()
                * Custom(Cauchy::default()).on([1]),
        ),
        Box::new(Oscillator::new().with_period(0.9).with_quality(3.0).on([1])),
        Box::new(IntegratedRandomWalk::new().with_variance(0.7).with_origin(0.2).on([2])),
        Box::new(SpectralMixture::from_components([
            (Rbf::ard(), [0.3, -0.7, 0.0]),
            (Rbf::ard(), [1.1, 0.2, 0.5]),
        ])),
    ]
}

/// Runs `check` on every kernel, vector width and size.
fn sweep(check: impl Fn(&mut dyn Kernel, &Mat<f64>)) {
    for width in VectorWidth::available() {
        for n in [1, 2, 7, 64, 65, 203] {
            kernels().iter_mut().for_each(|kernel| {
                width.install(|| check(&mut **kernel, &uniform(n, 3, n as u64)))
            });
        }
    }
}

fn inner(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    a.col_iter().zip(b.col_iter()).map(|(a, b)| a.transpose() * b).sum()
}

/// Checks a gradient of `total(kernel, h)`, by the parameters and then along the inputs' own step h.
fn assert_slopes(
    kernel: &mut dyn Kernel,
    full: &[f64],
    along_inputs: f64,
    total: impl Fn(&dyn Kernel, f64) -> f64,
) {
    let free = kernel.free_values();
    let mut slopes = free.clone();
    kernel.free_gradient(&free, full, &mut slopes);
    slopes.push(along_inputs);
    for (index, slope) in slopes.into_iter().enumerate() {
        let [above, below] = [1e-6, -1e-6].map(|h| {
            let moved: Vec<f64> = free
                .iter()
                .enumerate()
                .map(|(i, value)| value + if i == index { h } else { 0.0 })
                .collect();
            kernel.set_free_values(&moved);
            total(kernel, if index == free.len() { h } else { 0.0 })
        });
        let numeric = (above - below) / 2e-6;
        assert!(
            (slope - numeric).abs() < 2e-6 * (1.0 + numeric.abs()),
            "{kernel}, entry {index}: {slope} against {numeric}"
        );
    }
}

#[test]
fn products_and_diagonals_agree_with_the_stored_matrix() {
    sweep(|kernel, x| {
        let n = x.nrows();
        let gram = kernel.gram(x.as_ref()).unwrap();
        let others = uniform(70, 3, 0);
        for columns in [0, 1, 5, 17] {
            let v = uniform(n, columns, 1);
            assert_same(
                &kernel.gram_product(x.as_ref(), v.as_ref()).unwrap(),
                &(&gram * &v),
                1e-13,
            );
            let points = Points::new(kernel, x.as_ref()).unwrap();
            let mut product = Mat::ones(70, columns);
            points
                .cross_product(
                    &points.others(kernel, others.as_ref()).unwrap(),
                    v.as_ref(),
                    product.as_mut(),
                )
                .unwrap();
            assert_same(
                &product,
                &(kernel.cross_covariance(others.as_ref(), x.as_ref()).unwrap() * &v),
                1e-13,
            );
        }
        let diagonal = kernel.diagonal(x.as_ref()).unwrap();
        assert!((0..n).all(|i| (diagonal[i] - gram[(i, i)]).abs() < 1e-13));
    });
}

#[test]
fn gram_pullbacks_match_finite_differences() {
    sweep(|kernel, x| {
        let [u, v, direction] = [1, 2, 3].map(|seed| uniform(x.nrows(), 3, seed));
        let dense = &u * v.transpose();
        let gradient = kernel.pullback(x.as_ref(), Weights::Dense(dense.as_ref())).unwrap();
        let mut lower = 0.5 * (&dense + dense.transpose());
        (1..x.nrows()).for_each(|j| lower.col_as_slice_mut(j)[..j].fill(f64::NAN));
        for weights in
            [Weights::LowRank(u.as_ref(), v.as_ref()), Weights::Symmetric(lower.as_ref())]
        {
            let same = kernel.pullback(x.as_ref(), weights).unwrap();
            assert_same(&same.inputs, &gradient.inputs, 1e-12);
            assert!(
                same.parameters.iter().zip(&gradient.parameters).all(|(a, b)| (a - b).abs() < 1e-9)
            );
        }
        assert_slopes(
            kernel,
            &gradient.parameters,
            inner(&gradient.inputs, &direction),
            |kernel, h| inner(&kernel.gram((x + h * &direction).as_ref()).unwrap(), &dense),
        );
    });
}

/// Many features take a matrix product, unless some are far from the origin. Both ways must give the closed form.
#[test]
fn wide_pullbacks_match_their_formula_near_and_far() {
    let kernel = Rbf::isotropic().with_lengthscale(1.0).with_variance(1.0);
    for width in VectorWidth::available() {
        for (n, distance) in [(1, 0.0), (65, 0.0), (150, 0.0), (150, 50.0), (150, 1e6)] {
            let mut x = uniform(n, 9, 0);
            (0..n / 3).for_each(|i| x[(i, 4)] += distance);
            let weights = uniform(n, n, 1);
            let gram = kernel.gram(x.as_ref()).unwrap();
            let slope = |i: usize, j: usize, f: usize| {
                (weights[(i, j)] + weights[(j, i)]) * gram[(i, j)] * (x[(j, f)] - x[(i, f)])
            };
            let truth = Mat::from_fn(n, 9, |i, f| (0..n).map(|j| slope(i, j, f)).sum::<f64>());
            let pull = || kernel.pullback(x.as_ref(), Weights::Dense(weights.as_ref()));
            let error = (width.install(pull).unwrap().inputs - truth).norm_max();
            assert!(error < 1e-12 + 1e-14 * distance, "{error} on {n} rows, {distance} apart");
        }
    }
}

#[test]
fn cross_pullbacks_match_finite_differences() {
    sweep(|kernel, a| {
        let b = uniform(131, 3, 0);
        let weights = uniform(a.nrows(), 131, 1);
        let along_a = uniform(a.nrows(), 3, 2);
        let along_b = uniform(131, 3, 3);
        let mut rows = Points::new(kernel, a.as_ref()).unwrap();
        let mut columns = rows.others(kernel, b.as_ref()).unwrap();
        let mut of_rows = Adjoint::default();
        let mut of_columns = Adjoint::default();
        rows.cross_pullback(
            &columns,
            Weights::Dense(weights.as_ref()),
            &mut of_rows,
            &mut of_columns,
        )
        .unwrap();
        let mut full = vec![0.0; kernel.parameter_count()];
        let mut by_a = 0.0 * a;
        let mut by_b = 0.0 * &b;
        rows.decode(kernel, a.as_ref(), of_rows.part(0), &mut full, Some(by_a.as_mut()));
        columns.decode(kernel, b.as_ref(), of_columns.part(0), &mut full, Some(by_b.as_mut()));
        assert_slopes(
            kernel,
            &full,
            inner(&by_a, &along_a) + inner(&by_b, &along_b),
            |kernel, h| {
                inner(
                    &kernel
                        .cross_covariance((a + h * &along_a).as_ref(), (&b + h * &along_b).as_ref())
                        .unwrap(),
                    &weights,
                )
            },
        );
    });
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let x = uniform(1100, 3, 0);
    let v = uniform(1100, 4, 1);
    let kernel = Matern52::ard();
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let gradient =
                kernel.pullback(x.as_ref(), Weights::LowRank(v.as_ref(), v.as_ref())).unwrap();
            (
                kernel.gram(x.as_ref()).unwrap(),
                kernel.gram_product(x.as_ref(), v.as_ref()).unwrap(),
                gradient.parameters,
                gradient.inputs,
            )
        })
    });
    assert!(one == three);
    assert_same(&one.1, &(&one.0 * &v), 1e-13);
}

#[test]
fn points_encoded_apart_cannot_be_compared() {
    let [a, b] = [0, 1].map(|seed| Points::new(&Rbf::ard(), uniform(2, 1, seed).as_ref()).unwrap());
    assert_eq!(
        a.cross_covariance(&b, Mat::zeros(2, 2).as_mut()),
        Err(KernelError::UnrelatedPoints)
    );
}

#[test]
fn rough_products_have_five_digits_or_are_refused() {
    let rough = |kernel: &dyn Kernel, x: &Mat<f64>, v: &Mat<f64>| {
        let points = Points::new(kernel, x.as_ref()).unwrap();
        let mut out = v.clone();
        let outcome = points.rough_gram_product_until(v.as_ref(), out.as_mut(), &false.into());
        outcome.unwrap().then_some(out)
    };
    let tree = Matern52::ard().with_variance(2.0)
        + Rbf::ard().on([1]) * (Matern12::ard() + Matern32::ard());
    let served = std::cell::Cell::new(0);
    sweep(|kernel, x| {
        for kernel in [&*kernel, &tree] {
            let v = uniform(x.nrows(), x.nrows() % 19, 1);
            // Far past the range of a float32.
            let Some(out) = rough(kernel, x, &(1e60 * &v)) else { continue };
            assert_same(&(1e-60 * out), &(kernel.gram(x.as_ref()).unwrap() * v), 1e-5);
            served.set(served.get() + 1);
        }
    });
    assert!(served.get() > 0);
    let x = uniform(5, 2, 0);
    assert!(rough(&Linear::ard(), &x, &x).is_none());
    assert!(rough(&Rbf::ard().with_variance(1e60), &x, &x).is_none());
}
