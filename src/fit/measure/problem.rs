//! Least squares for a recipe, under errors that are held still.

use super::errors::Errors;
use super::scatter::{Scatter, Testimony};
use crate::cores;
use crate::fit::Recipe;
use crate::loss::Rest;
use crate::model::{Canvas, Stage, Stretch};
use crate::optimize::{Descent, Quadratic};
use nalgebra::DMatrix;

/// A step that gains under this is a small part of a standard deviation, or is lost in the rounding of f32.
const DESCENT: Descent = Descent { most_steps: 25, tolerance: 0.02, relative: 3e-7 };

pub struct Problem<'a> {
    stage: &'a Stage,
    /// Without the recipe's layers.
    rest: &'a Rest,
    recipe: &'a Recipe,
    own: Scatter,
    usual: Scatter,
    errors: Vec<(Stretch, Errors<'a>)>,
}

impl<'a> Problem<'a> {
    /// With the errors of the model at `x`.
    pub fn new(stage: &'a Stage, rest: &'a Rest, recipe: &'a Recipe, x: &[f64], own: Scatter, usual: Scatter) -> Self {
        let layers = recipe.layers_at(x);
        let errors = cores::map(stage.stretches(&layers, true), |stretch| {
            Canvas::within(stage, stretch.clone(), |canvas| {
                canvas.paint(stage, rest.behind(0), &layers);
                (stretch, Errors::new(rest, canvas, own, usual))
            })
        });
        Self { stage, rest, recipe, own, usual, errors }
    }

    /// The cost near `x`, priors included.
    pub fn around(&self, x: &[f64]) -> Quadratic {
        let mut around = Quadratic::sum(self.each_stretch(x, |errors, canvas| errors.quadratic(canvas, x.len())));
        self.recipe.add_priors(x, &mut around);
        around
    }

    /// The nearest minimum within some bounds, and the cost around it.
    pub fn descend(&self, start: Vec<f64>, bounds: &[[f64; 2]]) -> (Vec<f64>, Quadratic) {
        DESCENT.minimise(start, bounds, &self.recipe.strides(), |x| self.around(x))
    }

    /// The scatter that the residuals of a best fit call for, and about how many lines tell it.
    pub fn likeliest_scatter(&self, x: &[f64], covariance: &DMatrix<f64>) -> (Scatter, f64) {
        let each = self.each_stretch(x, |errors, canvas| errors.testimony(canvas, covariance));
        let testimony = each.into_iter().fold(Testimony::default(), Testimony::joined);
        (testimony.likeliest(self.own, self.usual), testimony.lines())
    }

    /// `work` gets the picture at `x`, with its slopes.
    fn each_stretch<T: Send>(&self, x: &[f64], work: impl Fn(&Errors, &Canvas) -> T + Sync) -> Vec<T> {
        let (layers, wiring) = (self.recipe.layers_at(x), self.recipe.wiring());
        cores::map(&self.errors, |(stretch, errors)| {
            Canvas::within(self.stage, stretch.clone(), |canvas| {
                canvas.paint_slopes(self.stage, self.rest.behind(0), &layers, &wiring, x.len());
                work(errors, canvas)
            })
        })
    }
}
