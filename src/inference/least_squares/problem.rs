//! Least squares for a parameter map, under errors that are held still.

use super::errors::Errors;
use super::scatter::{ResidualStats, Scatter};
use super::trends::{self, Character, TRENDS};
use crate::cores;
use crate::forward::{ForwardModel, Stretch, Workspace};
use crate::inference::{Descent, FixedModel, ParameterMap, Quadratic};
use crate::survey::band::Band;
use nalgebra::{DMatrix, DVector};

/// A step that gains under this is a small part of a standard deviation, or is lost in the rounding of f32.
const DESCENT: Descent = Descent { most_steps: 25, tolerance: 0.02, relative: 3e-7 };
/// Lines that together stand this many standard deviations above the noise are seen.
const SEEN_SIGMAS: f64 = 4.0;

pub struct Problem<'a> {
    forward: &'a ForwardModel,
    /// Without the parameter map's layers.
    fixed: &'a FixedModel,
    parameters: &'a ParameterMap,
    own: Scatter,
    usual: Scatter,
    errors: Vec<(Stretch, Errors<'a>)>,
}

/// What is known at a best fit.
pub struct Appraisal {
    pub covariance: DMatrix<f64>,
    /// A column for each window: how the variables change with the logarithm of its gain.
    pub by_gain: DMatrix<f64>,
    /// The best value of each trend, in standard deviations of its prior.
    pub trends: DVector<f64>,
}

impl<'a> Problem<'a> {
    /// With the errors of the model at `x`.
    pub fn new(
        forward: &'a ForwardModel,
        fixed: &'a FixedModel,
        parameters: &'a ParameterMap,
        x: &[f64],
        own: Scatter,
        usual: Scatter,
    ) -> Self {
        let layers = parameters.layers_at(x);
        let [thinned, warmed] = trends::probes(&layers);
        let errors = cores::map(forward.stretches(&layers, true), |stretch| {
            let with = |layers, read: &dyn Fn(&Workspace) -> Errors<'a>| {
                Workspace::within(forward, stretch.clone(), |workspace| {
                    workspace.evaluate(forward, fixed.behind(), layers);
                    read(workspace)
                })
            };
            let errors = with(&thinned, &|thinned| {
                with(&warmed, &|warmed| {
                    let probes_k = Some([thinned.values_k(), warmed.values_k()]);
                    with(&layers, &|workspace| Errors::new(fixed, workspace, probes_k, own, usual))
                })
            });
            (stretch, errors)
        });
        Self { forward, fixed, parameters, own, usual, errors }
    }

    /// The cost near `x`, priors included.
    pub fn around(&self, x: &[f64]) -> Quadratic {
        self.marginalised(x, None).0
    }

    /// The cost of the variables and then of a band's gains, at the best trends, and those trends.
    fn marginalised(&self, x: &[f64], band: Option<&Band>) -> (Quadratic, DVector<f64>) {
        let count = x.len();
        let each = self.each_stretch(x, |errors, workspace| errors.quadratic(workspace, count, band));
        let Quadratic { cost, slopes, curvature } = Quadratic::sum(each);
        let of_trends = curvature.view((count, count), (TRENDS, TRENDS)) + DMatrix::identity(TRENDS, TRENDS);
        let inverse = of_trends.try_inverse().unwrap_or_else(|| DMatrix::zeros(TRENDS, TRENDS));
        let best = -&inverse * slopes.rows(count, TRENDS);
        let curvature = curvature.remove_rows(count, TRENDS);
        let coupling = curvature.columns(count, TRENDS).into_owned();
        // The Schur complement.
        let mut around = Quadratic {
            cost: cost + 0.5 * best.dot(&slopes.rows(count, TRENDS)),
            slopes: slopes.remove_rows(count, TRENDS) + &coupling * &best,
            curvature: curvature.remove_columns(count, TRENDS) - &coupling * inverse * coupling.transpose(),
        };
        self.parameters.add_priors(x, &mut around);
        (around, best)
    }

    /// χ² less a constant, without priors, for any model of the same lines under these errors.
    pub fn chi_square_of(&mut self, parameters: &'a ParameterMap, x: &[f64]) -> f64 {
        let own = std::mem::replace(&mut self.parameters, parameters);
        let cost = self.around(x).cost - parameters.prior_cost(x);
        self.parameters = own;
        2.0 * cost
    }

    /// The nearest minimum within some bounds, and the cost around it.
    pub fn descend(&self, start: Vec<f64>, bounds: &[[f64; 2]]) -> (Vec<f64>, Quadratic) {
        DESCENT.minimise(start, bounds, &self.parameters.strides(), |x| self.around(x))
    }

    pub fn appraise(&self, x: &[f64]) -> Appraisal {
        let (Quadratic { curvature, .. }, trends) = self.marginalised(x, Some(&self.forward.band));
        let count = x.len();
        let covariance = self.covariance(curvature.view((0, 0), (count, count)).into_owned());
        let by_gain = &covariance * curvature.view((0, count), (count, curvature.ncols() - count));
        Appraisal { covariance, by_gain, trends }
    }

    fn covariance(&self, mut curvature: DMatrix<f64>) -> DMatrix<f64> {
        let variables = &self.parameters.variables;
        let fixed = || (0..variables.len()).filter(|&at| !variables[at].is_free());
        fixed().for_each(|at| curvature[(at, at)] = 1.0);
        // Sums in f32 can leave a direction that the data does not fix with a curvature below even the priors'.
        let priors = variables.iter().filter_map(|variable| variable.prior);
        let least = priors.fold(1.0, |least, [_, sigma]| sigma.powi(-2).min(least));
        let mut eigen = curvature.symmetric_eigen();
        eigen.eigenvalues.apply(|value| *value = 1.0 / value.max(least));
        let mut covariance = eigen.recompose();
        fixed().for_each(|at| covariance[(at, at)] = 0.0);
        covariance
    }

    /// The least value of some property up to which the lines are together seen, if they are.
    pub(super) fn least_seen(&self, property: fn(&Character) -> f64) -> Option<f64> {
        let characters = self.errors.iter().flat_map(|(_, errors)| errors.characters());
        let mut lines: Vec<(f64, f64)> = characters.map(|(line, information)| (property(&line), information)).collect();
        lines.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut wanted = SEEN_SIGMAS.powi(2);
        let last = lines.iter().find(|(_, information)| {
            wanted -= information;
            wanted < 0.0
        });
        last.map(|line| line.0)
    }

    /// The scatter that the residuals of a best fit call for, and about how many lines tell it.
    pub fn likeliest_scatter(&self, x: &[f64], Appraisal { covariance, trends, .. }: &Appraisal) -> (Scatter, f64) {
        let each =
            self.each_stretch(x, |errors, workspace| errors.residual_stats(workspace, covariance, trends.as_slice()));
        let residual_stats = each.into_iter().fold(ResidualStats::default(), ResidualStats::joined);
        (residual_stats.likeliest(self.own, self.usual), residual_stats.lines())
    }

    /// `work` gets the spectrum at `x`, with its slopes.
    fn each_stretch<T: Send>(&self, x: &[f64], work: impl Fn(&Errors, &Workspace) -> T + Sync) -> Vec<T> {
        let (layers, indices) = (self.parameters.layers_at(x), self.parameters.indices());
        cores::map(&self.errors, |(stretch, errors)| {
            Workspace::within(self.forward, stretch.clone(), |workspace| {
                workspace.evaluate_with_slopes(self.forward, self.fixed.behind(), &layers, &indices, x.len());
                work(errors, workspace)
            })
        })
    }
}
