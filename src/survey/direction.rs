//! Directions on the sky.

/// A unit vector, towards the Galactic centre, along the Galaxy's rotation, and towards its north pole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Direction(pub [f64; 3]);

impl Direction {
    pub fn galactic(lon_deg: f64, lat_deg: f64) -> Self {
        let ((sin_lon, cos_lon), (sin_lat, cos_lat)) = (lon_deg.to_radians().sin_cos(), lat_deg.to_radians().sin_cos());
        Self([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])
    }

    pub fn j2000(ra_deg: f64, dec_deg: f64) -> Self {
        Self::turned([ra_deg, dec_deg], [192.859_48, 27.128_25], 122.931_92)
    }

    /// Every equinox in use is 1950 or 2000.
    pub fn equatorial(ra_deg: f64, dec_deg: f64, equinox: f64) -> Self {
        let is_b1950 = (1900.0..1975.0).contains(&equinox);
        if is_b1950 { Self::turned([ra_deg, dec_deg], [192.25, 27.4], 123.0) } else { Self::j2000(ra_deg, dec_deg) }
    }

    /// From a system in which the Galactic pole is at `pole_deg`, and whose own pole is at longitude `lon_deg`.
    fn turned([ra_deg, dec_deg]: [f64; 2], pole_deg: [f64; 2], lon_deg: f64) -> Self {
        let [x, y, z] = Self::galactic(ra_deg - pole_deg[0], dec_deg).0;
        let ((sin_pole, cos_pole), (sin_lon, cos_lon)) =
            (pole_deg[1].to_radians().sin_cos(), lon_deg.to_radians().sin_cos());
        let north = z * cos_pole - x * sin_pole;
        Self([north * cos_lon + y * sin_lon, north * sin_lon - y * cos_lon, z * sin_pole + x * cos_pole])
    }

    /// The part of a vector that points this way.
    pub fn along(self, vector: [f64; 3]) -> f64 {
        self.0.iter().zip(vector).map(|(a, b)| a * b).sum()
    }
}
