//! ```text
//! sum      = product ("+" product)*
//! product  = factor ("*" factor)*
//! factor   = (named | wrapped | "(" sum ")") ("[" column ("," column)* "]")*
//! named    = name ["(" setting ("," setting)* ")"]
//! wrapped  = ("rotated" | "sphere") "(" sum ("," setting)* ")"
//! setting  = "isotropic" | name "=" (value | "[" value ("," value)* "]")
//! value    = number | "fixed(" number ")"
//! ```

use super::seasonal::MOST_HARMONICS;
use crate::*;

/// These limits keep every recursion over a kernel shallow, serde's included.
const MOST_DEPTH: usize = 10;
const MOST_KERNELS: usize = 256;

const NAMES: &str = "rbf, matern12, matern32, matern52, matern, rational_quadratic, powered_exponential, \
                     periodic, seasonal, oscillator, random_walk, integrated_random_walk, linear, polynomial, constant, \
                     white, categorical, spectral_mixture, rotated(..) and sphere(..)";

/// Why some text is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at character {position} of the kernel: {message}")]
pub struct ParseError {
    /// Where the trouble is, counted from 1.
    pub position: usize,
    /// What it is.
    pub message: String,
}

/// A type that can hold any built-in kernel, and so can be read from text.
pub trait FromText:
    Kernel
    + From<Rbf>
    + From<Matern12>
    + From<Matern32>
    + From<Matern52>
    + From<Matern>
    + From<RationalQuadratic>
    + From<PoweredExponential>
    + From<Periodic>
    + From<Seasonal>
    + From<Oscillator>
    + From<RandomWalk>
    + From<IntegratedRandomWalk>
    + From<Linear>
    + From<Polynomial>
    + From<Constant>
    + From<White>
    + From<Categorical>
    + From<SpectralMixture>
    + From<Sum<Vec<Self>>>
    + From<Product<Vec<Self>>>
    + From<Columns<Self>>
    + From<Rotated<Self>>
    + From<Sphere<Self>>
{
    /// Reads the text that kernels print, such as `rbf + periodic(period=fixed(1))[0] * matern52`.
    fn from_text(text: &str) -> Result<Self, ParseError> {
        let mut parser = Parser { text, rest: text.trim_start(), kernels: 0 };
        let (kernel, _) = parser.sum(0)?;
        if parser.rest.is_empty() {
            Ok(kernel)
        } else {
            parser.fail("expected `+`, `*` or the end")
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    kernels: usize,
}

/// A kernel, with how many brackets and column lists deep it goes.
type Parsed<K> = Result<(K, usize), ParseError>;

impl Parser<'_> {
    fn fail<T>(&self, message: impl Into<String>) -> Result<T, ParseError> {
        Err(ParseError {
            position: 1 + self.text[..self.text.len() - self.rest.len()].chars().count(),
            message: message.into(),
        })
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), ParseError> {
        if self.eat(symbol) { Ok(()) } else { self.fail(format!("expected `{symbol}`")) }
    }

    /// Reads the next run of letters, digits and `extra`.
    fn token<T>(
        &mut self,
        extra: &str,
        what: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ParseError> {
        let end = self
            .rest
            .find(|c: char| !c.is_ascii_alphanumeric() && !extra.contains(c))
            .unwrap_or(self.rest.len());
        let (token, rest) = self.rest.split_at(end);
        let Some(value) = read(&token.to_ascii_lowercase()).filter(|_| end > 0) else {
            return self.fail(format!("expected {what}"));
        };
        self.rest = rest.trim_start();
        Ok(value)
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, ParseError>,
    ) -> Result<Vec<T>, ParseError> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn sum<K: FromText>(&mut self, level: usize) -> Parsed<K> {
        let join = |operands: Vec<(K, usize)>, combine: fn(Vec<K>) -> K| {
            let (mut kernels, depths): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
            (
                if kernels.len() == 1 { kernels.remove(0) } else { combine(kernels) },
                depths.into_iter().max().unwrap_or(0),
            )
        };
        let product = |parser: &mut Self| {
            Ok(join(parser.separated("*", |parser| parser.factor(level))?, |parts| {
                Product(parts).into()
            }))
        };
        Ok(join(self.separated("+", product)?, |parts| Sum(parts).into()))
    }

    fn factor<K: FromText>(&mut self, level: usize) -> Parsed<K> {
        let (mut kernel, mut depth) = if self.eat("(") {
            let inner = self.inner::<K>(level)?;
            self.expect(")").map(|()| inner)?
        } else {
            self.named::<K>(level)?
        };
        while depth <= MOST_DEPTH && self.eat("[") {
            let columns = self.separated(",", |parser| {
                parser.token("", "a column number, from 0", |token| token.parse().ok())
            })?;
            self.expect("]")?;
            kernel = kernel.on(columns).into();
            depth += 1;
        }
        if depth > MOST_DEPTH { self.too_deep() } else { Ok((kernel, depth)) }
    }

    fn too_deep<T>(&self) -> Result<T, ParseError> {
        self.fail(format!("brackets may nest at most {MOST_DEPTH} deep"))
    }

    /// The kernel after an opening bracket.
    fn inner<K: FromText>(&mut self, level: usize) -> Parsed<K> {
        if level == MOST_DEPTH {
            return self.too_deep();
        }
        self.sum(level + 1).map(|(kernel, depth)| (kernel, depth + 1))
    }

    fn named<K: FromText>(&mut self, level: usize) -> Parsed<K> {
        let start = self.rest;
        let name = self.token("_", "a kernel's name", |token| Some(token.to_owned()))?;
        let mut settings = Settings { given: Vec::new(), known: Vec::new() };
        let mut inner = None;
        if matches!(name.as_str(), "rotated" | "sphere") {
            if !self.eat("(") {
                return self
                    .fail(format!("expected a kernel in brackets, as in `{name}(matern32)`"));
            }
            inner = Some(self.inner::<K>(level)?);
            if self.eat(",") {
                settings.given = self.separated(",", Self::setting)?;
            }
            self.expect(")")?;
        } else if self.eat("(") && !self.eat(")") {
            settings.given = self.separated(",", Self::setting)?;
            self.expect(")")?;
        }
        let (inner, depth) = inner.unzip();
        let built = settings.build(&name, inner).and_then(|(kernel, count)| {
            self.kernels += count;
            if self.kernels > MOST_KERNELS {
                return Err(format!("there may be at most {MOST_KERNELS} kernels in all"));
            }
            kernel
                .validate()
                .map_err(|error| error.to_string())
                .map(|()| (kernel, depth.unwrap_or(0)))
        });
        built.or_else(|message| Parser { rest: start, ..*self }.fail(message))
    }

    fn setting(&mut self) -> Result<(String, Vec<Param>), ParseError> {
        let name =
            self.token("_", "a setting, as in `lengthscale=2`", |token| Some(token.to_owned()))?;
        if name == "isotropic" {
            return Ok((name, Vec::new()));
        }
        self.expect("=")?;
        if !self.eat("[") {
            return Ok((name, vec![self.value()?]));
        }
        let values = self.separated(",", Self::value)?;
        self.expect("]").map(|()| (name, values))
    }

    fn value(&mut self) -> Result<Param, ParseError> {
        let number =
            |parser: &mut Self| parser.token(".+-", "a number", |token| token.parse::<f64>().ok());
        if !self.eat("fixed") {
            return number(self).map(Param::new);
        }
        let value = self.expect("(").and_then(|()| number(self))?;
        self.expect(")").map(|()| Param::fixed(value))
    }
}

/// One kernel's settings. Building takes out those that it knows, and what is left is an error.
struct Settings {
    given: Vec<(String, Vec<Param>)>,
    known: Vec<&'static str>,
}

impl Settings {
    fn take(&mut self, name: &'static str) -> Option<Vec<Param>> {
        self.known.push(name);
        self.given
            .iter()
            .position(|(given, _)| given == name)
            .map(|index| self.given.remove(index).1)
    }

    fn one(&mut self, name: &'static str) -> Result<Option<Param>, String> {
        let only = |values: Vec<Param>| {
            <[Param; 1]>::try_from(values)
                .map(|[only]| only)
                .map_err(|_| format!("`{name}` takes one value"))
        };
        self.take(name).map(only).transpose()
    }

    fn count(&mut self, name: &'static str, default: u32, most: u32) -> Result<u32, String> {
        let value = self.one(name)?.map_or(f64::from(default), |param| param.value());
        (1..=most)
            .find(|&count| f64::from(count) == value)
            .ok_or(format!("`{name}` must be a whole number from 1 to {most}"))
    }

    /// The kernel, and how many simple ones it counts as. Only a wrapper has an `inner` one.
    fn build<K: FromText>(mut self, name: &str, inner: Option<K>) -> Result<(K, usize), String> {
        macro_rules! set {
            ($kernel:expr $(, $setting:literal => $one:ident $(| $each:ident)?)*) => {{
                let kernel = $kernel;
                $(let kernel = set!(@ kernel, $setting, $one $(, $each)?);)*
                kernel.into()
            }};
            (@ $kernel:ident, $setting:literal, $one:ident) => {
                match self.one($setting)? { Some(param) => $kernel.$one(param), None => $kernel }
            };
            (@ $kernel:ident, $setting:literal, $one:ident, $each:ident) => {
                match self.take($setting) {
                    Some(mut params) if params.len() == 1 => $kernel.$one(params.remove(0)),
                    Some(params) => $kernel.$each(params),
                    None => $kernel,
                }
            };
        }
        macro_rules! shaped {
            ($type:ident) => {
                if self.take("isotropic").is_some() { $type::isotropic() } else { $type::ard() }
            };
        }
        macro_rules! radial {
            ($type:ident $(, $setting:literal => $one:ident)?) => {
                set!(shaped!($type), "lengthscale" => with_lengthscale | with_lengthscales, "variance" => with_variance $(, $setting => $one)?)
            };
        }
        macro_rules! walk {
            ($type:ident) => {{
                let origin = self.one("origin")?;
                let walk = origin.map_or($type::new(), |time| $type::new().with_origin(time.value()));
                set!(walk, "variance" => with_variance)
            }};
        }
        let mut count = 1;
        let kernel: K = match name {
            "rotated" if let Some(inner) = inner => {
                set!(Rotated::new(inner), "angle" => with_angle)
            }
            "sphere" if let Some(inner) = inner => Sphere::new(inner).into(),
            "matern" => radial!(Matern, "smoothness" => with_smoothness),
            "rbf" => radial!(Rbf),
            "matern12" => radial!(Matern12),
            "matern32" => radial!(Matern32),
            "matern52" => radial!(Matern52),
            "rational_quadratic" => radial!(RationalQuadratic, "alpha" => with_alpha),
            "powered_exponential" => radial!(PoweredExponential, "power" => with_power),
            "periodic" => set!(Periodic::new(), "period" => with_period | with_periods,
                "lengthscale" => with_lengthscale | with_lengthscales, "variance" => with_variance),
            "oscillator" => {
                set!(Oscillator::new(), "period" => with_period, "quality" => with_quality,
                "variance" => with_variance)
            }
            "seasonal" => set!(Seasonal::new(self.count("harmonics", 6, MOST_HARMONICS)?),
                "period" => with_period, "decay" => with_decay, "variance" => with_variance),
            "random_walk" => walk!(RandomWalk),
            "integrated_random_walk" => walk!(IntegratedRandomWalk),
            "linear" => set!(shaped!(Linear), "variance" => with_variance | with_variances),
            "polynomial" => set!(Polynomial::new(self.count("degree", 2, 32)?),
                "variance" => with_variance | with_variances, "shift" => with_shift),
            "constant" => set!(Constant::new(), "variance" => with_variance),
            "white" => set!(White::new(), "variance" => with_variance),
            "categorical" => set!(Categorical::new(), "variance" => with_variance),
            "spectral_mixture" => {
                count = self.count("components", 4, MOST_KERNELS as u32)? as usize;
                SpectralMixture::new(count).into()
            }
            _ => return Err(format!("there is no kernel `{name}`; the kernels are {NAMES}")),
        };
        match self.given.first() {
            None => Ok((kernel, count)),
            Some((extra, _)) if self.known.contains(&extra.as_str()) => {
                Err(format!("`{extra}` is given twice"))
            }
            Some(_) if self.known.is_empty() => Err(format!("`{name}` has no settings")),
            Some((extra, _)) => {
                Err(format!("`{name}` has no setting `{extra}`; it has {}", self.known.join(", ")))
            }
        }
    }
}
