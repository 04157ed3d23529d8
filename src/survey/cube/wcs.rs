//! Where an image's pixels are on the sky, after Calabretta and Greisen (2002, A&A 395, 1077).

use crate::survey::direction::Direction;
use crate::survey::fits::{Image, arcsec_per_unit};
use nalgebra::{Matrix2, Matrix3x2, Vector2, Vector3};

#[derive(Clone, Debug)]
pub struct Wcs {
    /// The start of `CTYPE1`, such as `RA` or `GLON`.
    pub system: String,
    pub equinox: f64,
    projection: Projection,
    /// `CRVAL`.
    centre_rad: [f64; 2],
    /// `CRPIX`, counted from 0.
    centre_pixel: Vector2<f64>,
    rad_per_pixel: Matrix2<f64>,
}

#[derive(Clone, Copy, Debug)]
enum Projection {
    /// With the angle from the centre at a radius on the plane.
    Zenithal(fn(f64) -> f64),
    Car,
    Sfl,
    /// As AIPS and GILDAS write it: `SFL` about the equator, with the origin moved.
    Gls,
}

impl Wcs {
    /// None if the header has no sky coordinates, or a projection that radio maps do not use.
    pub fn of(image: &Image) -> Option<Self> {
        let (header, axes) = (&image.header, [image.axes[0]? + 1, image.axes[1]? + 1]);
        let kind = header.text(&format!("CTYPE{}", axes[0]))?.to_uppercase();
        let (system, code) = (kind.split('-').next()?, kind.rsplit('-').next()?);
        let projection = match code {
            "SIN" => Projection::Zenithal(f64::asin),
            "TAN" => Projection::Zenithal(f64::atan),
            "ARC" => Projection::Zenithal(|radius| radius),
            "STG" => Projection::Zenithal(|radius| 2.0 * (0.5 * radius).atan()),
            "ZEA" => Projection::Zenithal(|radius| 2.0 * (0.5 * radius).asin()),
            "CAR" => Projection::Car,
            "SFL" => Projection::Sfl,
            "GLS" => Projection::Gls,
            _ => return None,
        };
        let number = |key: &str, axis: usize| header.number(&format!("{key}{axis}"));
        let is_turned = header.number("LONPOLE").is_some_and(|degrees| degrees.abs() != 180.0);
        let is_slanted = (1..=2).any(|m| header.number(&format!("PV{}_{m}", axes[1])).is_some_and(|pv| pv != 0.0));
        if !["RA", "GLON"].contains(&system)
            || matches!(projection, Projection::Zenithal(_)) && (is_turned || is_slanted)
        {
            return None;
        }
        let radians = |axis: usize, value: f64| (value * arcsec_per_unit(header, axis) / 3600.0).to_radians();
        let steps = Matrix2::from_fn(|i, j| radians(axes[i], header.step(axes[i], axes[j]).unwrap_or(0.0)));
        let (sin_turn, cos_turn) = number("CROTA", axes[1]).unwrap_or(0.0).to_radians().sin_cos();
        let wcs = Self {
            system: system.into(),
            equinox: header.number("EQUINOX").or(header.number("EPOCH")).unwrap_or(2000.0),
            projection,
            centre_rad: [radians(axes[0], number("CRVAL", axes[0])?), radians(axes[1], number("CRVAL", axes[1])?)],
            centre_pixel: axes.map(|axis| number("CRPIX", axis).unwrap_or(0.0) - 1.0).into(),
            rad_per_pixel: Matrix2::new(cos_turn, -sin_turn, sin_turn, cos_turn) * steps,
        };
        wcs.rad_per_pixel.determinant().is_normal().then_some(wcs)
    }

    /// The longitude and the latitude of a place in the image, counted from 0.
    pub fn degrees(&self, pixel: [f64; 2]) -> [f64; 2] {
        let [u, v]: [f64; 2] = (self.rad_per_pixel * (Vector2::from(pixel) - self.centre_pixel)).into();
        let [lon, lat] = self.centre_rad;
        let on_cylinder = |along: f64| [v.cos() * along.cos(), v.cos() * along.sin(), v.sin()];
        let [out, east, north] = match self.projection {
            Projection::Zenithal(angle) => {
                let radius = u.hypot(v).max(1e-30);
                let (sin, cos) = angle(radius).sin_cos();
                [cos, sin * u / radius, sin * v / radius]
            }
            Projection::Car => on_cylinder(u),
            Projection::Sfl => on_cylinder(u / v.cos()),
            Projection::Gls => return [lon + u / (lat + v).cos(), lat + v].map(f64::to_degrees),
        };
        let (x, z) = (out * lat.cos() - north * lat.sin(), out * lat.sin() + north * lat.cos());
        [lon + east.atan2(x), z.atan2(x.hypot(east))].map(f64::to_degrees)
    }

    pub(super) fn direction(&self, pixel: [f64; 2]) -> Vector3<f64> {
        let [lon, lat] = self.degrees(pixel);
        let is_galactic = self.system == "GLON";
        (if is_galactic { Direction::galactic(lon, lat) } else { Direction::equatorial(lon, lat, self.equinox) })
            .0
            .into()
    }

    /// The place in the image of a direction, by Newton's method. None if it is not in this part of the sky.
    pub(super) fn pixel(&self, direction: Vector3<f64>) -> Option<[f64; 2]> {
        let mut pixel = self.centre_pixel;
        for _ in 0..20 {
            let at = |step: Vector2<f64>| self.direction((pixel + step).into());
            let here = at(Vector2::zeros());
            let slopes = Matrix3x2::from_columns(&[at(Vector2::x()) - here, at(Vector2::y()) - here]);
            let step = slopes.tr_mul(&slopes).try_inverse()? * slopes.tr_mul(&(direction - here));
            pixel += step;
            if step.norm() < 1e-3 {
                return (here.dot(&direction) > 0.0).then(|| pixel.into());
            }
        }
        None
    }
}
