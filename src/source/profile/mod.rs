//! The shapes that a line's opacity can have.
//!
//! To add one, write a file beside this one with a [`Shape`], and name it in [`Profile`] and in the three `match`es below.
//! The kernel, the fits, the model file and results.h5 know nothing else about it.

mod gaussian;
mod shell;
mod tabulated;

pub use gaussian::Gaussian;
pub use shell::Shell;
pub use tabulated::Tabulated;

use crate::simd::{LEVEL, dispatch};
use anyhow::{Context, Result, bail};
use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A profile against u: the velocity from the line's centre, in halves of the component's `fwhm_kms`.
pub trait Shape {
    /// Its height, which peaks at about 1, and the slope of that against u.
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2];

    fn extent(&self) -> Extent;

    /// The slope of its height against [`super::Parameter::Horn`], at a constant area.
    #[inline(always)]
    fn by_horn<S: Simd>(&self, u: f32x16<S>) -> f32x16<S> {
        f32x16::splat(u.simd, 0.0)
    }
}

/// What the kernel must know to sample a shape. All are in units of u.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub area: f32,
    /// It does not matter further than this from the centre, however thick the line is.
    pub reach: f32,
    /// The standard deviation of a Gaussian that is as sharp as its sharpest part.
    pub detail: f32,
}

/// A column gives the same integrated opacity under every profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Profile {
    #[default]
    Gaussian,
    Shell(Shell),
    Tabulated(Tabulated),
}

macro_rules! with_shape {
    ($profile:expr, $shape:ident => $work:expr) => {
        match ($profile, &Gaussian) {
            (Profile::Gaussian, $shape) => $work,
            (Profile::Shell($shape), _) => $work,
            (Profile::Tabulated($shape), _) => $work,
        }
    };
}

/// The words for it in the model file and in results.h5.
impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gaussian => write!(out, "gaussian"),
            Self::Shell(shell) => write!(out, "shell {shell}"),
            Self::Tabulated(table) => write!(out, "table {table}"),
        }
    }
}

impl FromStr for Profile {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        let name = words.next().unwrap_or_default().to_lowercase();
        let numbers = words.map(|word| word.parse().ok().with_context(|| format!("{word:?} is not a number")));
        match (name.as_str(), &numbers.collect::<Result<Vec<f64>>>()?[..]) {
            ("gaussian", []) => Ok(Self::Gaussian),
            ("shell", []) => Self::shell(0.0),
            ("shell", &[horn]) => Self::shell(horn),
            ("table", [first, last, heights @ ..]) => Self::tabulated([*first, *last], heights),
            _ => bail!(r#"a profile is "gaussian", "shell HORN" or "table FIRST LAST HEIGHT HEIGHT ...""#),
        }
    }
}

impl Shape for Profile {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        with_shape!(self, shape => shape.at(u))
    }

    #[inline(always)]
    fn extent(&self) -> Extent {
        with_shape!(self, shape => shape.extent())
    }

    #[inline(always)]
    fn by_horn<S: Simd>(&self, u: f32x16<S>) -> f32x16<S> {
        with_shape!(self, shape => shape.by_horn(u))
    }
}

impl Profile {
    /// An expanding shell, whose `fwhm_kms` is twice its speed. Its edges are 1 + `horn` times as high as its centre.
    pub fn shell(horn: f64) -> Result<Self> {
        Shell::new(horn).map(Self::Shell)
    }

    /// From heights, on any scale, at even steps of velocity. `ends` are the first and the last velocity, in units of the
    /// component's `fwhm_kms`, and positive to the red.
    pub fn tabulated(ends: [f64; 2], heights: &[f64]) -> Result<Self> {
        Tabulated::new(ends, heights).map(Self::Tabulated)
    }

    /// The one number of its shape that a fit can vary, if it has one.
    pub fn horn_mut(&mut self) -> Option<&mut f64> {
        match self {
            Self::Shell(shell) => Some(&mut shell.horn),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn is_gaussian(&self) -> bool {
        matches!(self, Self::Gaussian)
    }

    /// Its peak opacity, over that of a Gaussian with the same column and width.
    #[inline(always)]
    pub fn peak(&self) -> f64 {
        if self.is_gaussian() { 1.0 } else { f64::from(Gaussian.extent().area / self.extent().area) }
    }

    /// The share of its peak that is left at a velocity from the centre, in units of `fwhm_kms`.
    pub fn height(&self, widths: f64) -> f64 {
        f64::from(dispatch!(*LEVEL, simd => self.at(f32x16::splat(simd, 2.0 * widths as f32))[0][0]))
    }

    /// How far it reaches from the centre, in units of `fwhm_kms`.
    #[inline(always)]
    pub fn reach_widths(&self) -> f64 {
        0.5 * f64::from(self.extent().reach)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Shells, and tables with a core and a shoulder.
    pub fn profile() -> impl Strategy<Value = Profile> {
        let table = |(count, shoulder, at): (usize, f64, f64)| {
            let height = |x: f64| (-2.8 * x * x).exp() + shoulder * (-6.0 * (x - at).powi(2)).exp();
            let heights: Vec<f64> = (0..count).map(|i| height(4.5 * i as f64 / (count - 1) as f64 - 2.0)).collect();
            Profile::tabulated([-2.0, 2.5], &heights).unwrap()
        };
        prop_oneof![
            Just(Profile::Gaussian),
            (-1.0..4.0).prop_map(|horn| Profile::shell(horn).unwrap()),
            (15..90usize, 0.0..1.0, -1.0..1.2).prop_map(table),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(60))]

        #[test]
        fn a_profile_has_a_gaussians_area_and_survives_being_written(profile in profile()) {
            let area: f64 = (-4000..4000).map(|step| 1e-3 * profile.height(1e-3 * f64::from(step))).sum();
            prop_assert!((area * profile.peak() / 1.064_467 - 1.0).abs() < 2e-3, "{area}");
            prop_assert_eq!(profile.to_string().parse::<Profile>().unwrap(), profile);
        }
    }

    #[test]
    fn a_shell_has_the_shape_of_gildas_inside_its_edges() {
        for horn in [-1.0, 0.0, 2.0] {
            let shell = Profile::shell(horn).unwrap();
            assert!((shell.height(0.4) / shell.height(0.0) - (1.0 + horn * 0.64)).abs() < 0.01);
            assert_eq!(shell.height(0.6), 0.0);
        }
    }

    #[test]
    fn a_table_passes_through_its_samples_and_refuses_what_is_no_shape() {
        let table: Profile = "Table -1, 1,  0 2 4 1 0".parse().unwrap();
        for (widths, height) in [(-0.5, 0.5), (0.0, 1.0), (0.5, 0.25), (3.0, 0.0)] {
            assert!((table.height(widths) - height).abs() < 1e-4);
        }
        for text in ["table 1 -1 0 1 0", "table -1 1 0 0 0", "table -1 1 0 nan 1", "shell -2", "voigt", ""] {
            assert!(text.parse::<Profile>().is_err(), "{text}");
        }
    }
}
