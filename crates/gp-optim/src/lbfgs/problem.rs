//! argmin asks for the value and the gradient apart, and asks again at the point it accepts.
//! This answers all three from one evaluation.

use std::cell::RefCell;

use argmin::core::{CostFunction, Error, Gradient};

use super::Point;
use crate::minimiser::all_finite;

type Tolerant<'a> = dyn FnMut(&[f64], &mut [f64]) -> Option<f64> + 'a;

pub(super) struct Cached<'a> {
    objective: &'a mut Tolerant<'a>,
    point: Point,
    /// Infinite where the objective failed.
    value: f64,
    gradient: Point,
    pub evaluations: usize,
    /// Whether an evaluation has failed since this was last cleared.
    pub has_failed: bool,
}

impl<'a> Cached<'a> {
    pub fn new(objective: &'a mut Tolerant<'a>) -> Self {
        Self {
            objective,
            point: Vec::new(),
            value: f64::INFINITY,
            gradient: Vec::new(),
            evaluations: 0,
            has_failed: false,
        }
    }

    fn at(&mut self, point: &Point) -> &Self {
        if *point != self.point {
            self.point.clone_from(point);
            self.gradient.resize(point.len(), 0.0);
            let value = (self.objective)(point, &mut self.gradient);
            self.value = value
                .filter(|value| value.is_finite() && all_finite(&self.gradient))
                .unwrap_or(f64::INFINITY);
            self.evaluations += 1;
            self.has_failed |= self.value.is_infinite();
        }
        self
    }
}

pub(super) struct Shared<'c, 'a>(pub &'c RefCell<Cached<'a>>);

impl CostFunction for Shared<'_, '_> {
    type Param = Point;
    type Output = f64;

    fn cost(&self, point: &Point) -> Result<f64, Error> {
        Ok(self.0.borrow_mut().at(point).value)
    }
}

impl Gradient for Shared<'_, '_> {
    type Param = Point;
    type Gradient = Point;

    fn gradient(&self, point: &Point) -> Result<Point, Error> {
        Ok(self.0.borrow_mut().at(point).gradient.clone())
    }
}
