//! A GPU against the CPU. The tests that need one run with `--features cuda -- --ignored`.

use std::sync::atomic::AtomicBool;

use gp_kernels::faer::Mat;
use gp_kernels::*;

use crate::own_kernel::Cauchy;
use crate::{operations, uniform};

/// None of them fills a patch, a tile or a cell, and there are odd and even numbers of cells.
const SIZES: [usize; 6] = [1, 7, 65, 513, 1500, 2001];

fn kernels() -> Vec<Box<dyn Kernel>> {
    let label = || Categorical::new().with_variance(0.6).on([1]);
    let mut kernels = operations::kernels();
    kernels.retain(|kernel| !kernel.to_string().contains(Cauchy::NAME));
    kernels.extend::<[Box<dyn Kernel>; _]>([
        Box::new(Constant::new().with_variance(0.7)),
        Box::new(
            (Constant::new() + White::new().with_variance(0.3)) * Rbf::ard() * label() + label(),
        ),
        Box::new(Matern::ard().with_lengthscales([0.01, 2.0, 0.5]).with_smoothness(0.7)),
        Box::new(
            Rotated::new(Matern32::ard().with_lengthscales([0.3, 2.0])).with_angle(20.0).on([0, 2]),
        ),
        Box::new(Matern52::isotropic().with_lengthscale(1e-200) + Linear::ard()),
    ]);
    kernels
}

/// With a repeated row, and one that all but repeats.
fn inputs(rows: usize, columns: usize) -> Mat<f64> {
    let mut x = uniform(rows, columns, rows as u64);
    for (copy, shift) in [(rows / 2, 0.0), (rows / 3, 1e-9)] {
        (0..columns).for_each(|j| x[(copy, j)] = x[(0, j)] + shift);
    }
    x
}

#[track_caller]
fn assert_agree(ours: &Mat<f64>, truth: &Mat<f64>, tolerance: f64, case: &str) {
    let error = (ours - truth).norm_max() / truth.norm_max().max(f64::MIN_POSITIVE);
    println!("{error:9.1e} {case}");
    assert!(ours.is_all_finite() && error <= tolerance, "{case} is off by {error:e}");
}

/// The products, and the gradients by the parameters and by the inputs of two weight matrices.
fn passes(kernel: &dyn Kernel, x: &Mat<f64>, width: usize, device: Device) -> Vec<Mat<f64>> {
    let n = x.nrows();
    let mut points = Points::new(kernel, x.as_ref()).unwrap();
    points.move_to(device).unwrap();
    let [u, v] = [1, 2].map(|seed| uniform(n, width, seed));
    let others = points.others(kernel, inputs(n / 2 + 30, x.ncols()).as_ref()).unwrap();
    let mut results = [n, others.len()].map(|rows| Mat::full(rows, width, f64::NAN)).to_vec();
    points.gram_product(v.as_ref(), results[0].as_mut()).unwrap();
    points.cross_product(&others, v.as_ref(), results[1].as_mut()).unwrap();

    let weights = [
        Weights::LowRank(u.as_ref(), v.as_ref()),
        Weights::LowRank(v.subcols(0, 1), v.subcols(0, 1)),
    ];
    let mut adjoint = Adjoint::default();
    points.gram_pullback(&weights, &mut adjoint).unwrap();
    for part in 0..weights.len() {
        let mut by_parameters = Mat::zeros(kernel.parameter_count(), 1);
        let mut by_inputs = Mat::zeros(n, x.ncols());
        let gradient = by_parameters.col_as_slice_mut(0);
        points.decode(kernel, x.as_ref(), adjoint.part(part), gradient, Some(by_inputs.as_mut()));
        results.extend([by_parameters, by_inputs]);
    }
    results
}

#[track_caller]
fn assert_passes_agree(kernel: &dyn Kernel, x: &Mat<f64>, width: usize) {
    let [ours, truth] = [Device::Cuda, Device::Cpu].map(|device| passes(kernel, x, width, device));
    for (pass, (ours, truth)) in ours.iter().zip(&truth).enumerate() {
        assert_agree(
            ours,
            truth,
            1e-10,
            &format!("pass {pass} on {:?} of {kernel:.60}", x.shape()),
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_kernel_agrees_with_the_cpu_at_ragged_sizes() {
    for kernel in kernels() {
        SIZES.iter().for_each(|&n| assert_passes_agree(&*kernel, &inputs(n, 3), 3));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn many_rows_vectors_and_features_agree_with_the_cpu() {
    for (rows, columns, width) in [(70_001, 2, 17), (1100, 8, 75), (700, 27, 9), (600, 200, 2)] {
        let kernel = Matern52::ard().with_lengthscale((columns as f64).sqrt());
        assert_passes_agree(&kernel, &inputs(rows, columns), width);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn float32_tiles_have_five_digits_and_all_products_repeat_their_bits() {
    let go_on = AtomicBool::new(false);
    let wide: Box<dyn Kernel> = Box::new(Periodic::new() + Periodic::new() * Rbf::ard());
    for kernel in
        kernels().iter().filter(|kernel| !kernel.to_string().contains("e-200")).chain([&wide])
    {
        let mut points = Points::new(&**kernel, inputs(3001, 3).as_ref()).unwrap();
        points.move_to(Device::Cuda).unwrap();
        let v = uniform(11, 3001, 0);
        let product =
            |pass: fn(&Points, _, faer::MatMut<'_, f64>, _) -> Result<(), KernelError>| {
                let mut out = Mat::zeros(11, 3001);
                pass(&points, v.transpose(), out.as_mut().transpose_mut(), &go_on)
                    .map(|()| out)
                    .unwrap()
            };
        let exact = product(Points::gram_product_until);
        assert_eq!(exact, product(Points::gram_product_until));
        assert_agree(
            &product(Points::rough_gram_product_until),
            &exact,
            1e-5,
            &format!("{kernel:.60}"),
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_pass_can_be_stopped_and_takes_empty_operands() {
    let kernel = Rbf::ard();
    let mut points = Points::new(&kernel, inputs(600, 2).as_ref()).unwrap();
    points.move_to(Device::Cuda).unwrap();
    let v = uniform(600, 1, 0);
    let stopped = points.gram_product_until(v.as_ref(), v.clone().as_mut(), &AtomicBool::new(true));
    assert_eq!(stopped, Err(KernelError::Interrupted));

    let mut none = points.select(&[]);
    points.cross_product(&none, v.as_ref(), Mat::zeros(0, 1).as_mut()).unwrap();
    none.move_to(Device::Cuda).unwrap();
    let mut sums = Mat::ones(600, 1);
    none.cross_product(&points, Mat::zeros(0, 1).as_ref(), sums.as_mut()).unwrap();
    assert_eq!(sums.norm_max(), 0.0);
}

#[test]
fn what_cannot_run_on_a_gpu_says_why_and_stays_on_the_cpu() {
    let refusal = |kernel: &dyn Kernel, columns: usize| {
        let mut points = Points::new(kernel, uniform(3, columns, 0).as_ref()).unwrap();
        let error = points.move_to(Device::Cuda).err();
        assert_eq!(points.device() == Device::Cpu, error.is_some());
        error
    };
    assert_eq!(refusal(&Rbf::ard(), 2), Device::Cuda.name().err().map(KernelError::Device));
    let [custom, wide] = if cfg!(feature = "cuda") {
        let name = Cauchy::NAME.into();
        [DeviceError::CustomKernel { name }, DeviceError::TooManyFeatures { found: 513, most: 512 }]
    } else {
        [DeviceError::NotBuilt, DeviceError::NotBuilt]
    };
    assert_eq!(refusal(&(Rbf::ard() + Custom(Cauchy::default())), 1), Some(custom.into()));
    assert_eq!(refusal(&Rbf::ard(), 513), Some(wide.into()));
}
