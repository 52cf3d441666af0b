//! Runs the Rust examples in the manual as tests.

#[cfg(doctest)]
macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

#[cfg(doctest)]
pages! {
    readme: "README.md",
    automatic: "docs/automatic.md",
    coming_from: "docs/coming-from.md",
    deep_kernels: "docs/deep-kernels.md",
    sparse: "docs/sparse.md",
    kernels: "docs/kernels.md",
    maps: "docs/maps.md",
    matrix_free: "docs/matrix-free.md",
    models: "docs/models.md",
    optimisation: "docs/optimisation.md",
    uncertainty: "docs/uncertainty.md",
    performance: "docs/performance.md",
    time_series: "docs/time-series.md",
    targets: "docs/targets.md",
    saving: "docs/saving.md",
}
