/// What a parameter does in its model. Training treats parameters by their role, never by name.
///
/// [`parameters!`](crate::parameters) gives a field its role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A distance over which correlations fall. One that grows very long switches its input off.
    Lengthscale,
    /// A factor on the kernel's values. In a product, one such factor carries the data's units.
    Variance,
    /// The size of the noise on the targets.
    Noise,
    /// A weight or a bias of a feature map.
    Weight,
    /// A coordinate of an inducing point.
    Inducing,
    /// The level of a mean function.
    Level,
    /// A slope of a mean function.
    Slope,
    /// A factor on one output's variance under one term. It falls to nothing if the output has no use for the term.
    Share,
    /// A number of either sign that sets how outputs are correlated.
    Loading,
    /// Anything else.
    #[default]
    Other,
}
