//! The headers of maps and cubes that lie on an image's grid.

use super::{Header, Image};
use crate::survey::Beam;
use std::ops::Range;

const OF_THE_SKY: [&str; 13] = [
    "LONPOLE", "LATPOLE", "RADESYS", "RADECSYS", "EQUINOX", "EPOCH", "OBJECT", "TELESCOP", "DATE-OBS", "MJD-OBS",
    "BMAJ", "BMIN", "BPA",
];
/// The starts of the cards that describe how values are stored, or what they were.
const OF_THE_STORAGE: [&str; 24] = [
    "SIMPLE", "XTENSION", "BITPIX", "NAXIS", "PCOUNT", "GCOUNT", "EXTEND", "EXTNAME", "BSCALE", "BZERO", "BLANK",
    "BLOCKED", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM", "CASAMBM", "TFIELDS", "TTYPE", "TFORM", "THEAP", "Z",
    "ORIGIN", "LONGSTRN",
];

impl Image {
    /// For a map: the two axes of the sky, as axes 1 and 2.
    pub fn sky_header(&self, beam: Beam) -> Header {
        let mut header = self.header.filtered(|key| OF_THE_SKY.contains(&key));
        let axes: Vec<(usize, usize)> = (1..).zip(self.axes[..2].iter().flatten().map(|axis| axis + 1)).collect();
        let number = |key: String| self.header.number(&key);
        let mut numbers = Vec::new();
        for &(new, old) in &axes {
            for key in ["CTYPE", "CUNIT"] {
                if let Some(text) = self.header.text(&format!("{key}{old}")) {
                    header.push_text(&format!("{key}{new}"), text);
                }
            }
            for key in ["CRVAL", "CRPIX", "CDELT", "CROTA"] {
                numbers.push((format!("{key}{new}"), number(format!("{key}{old}"))));
            }
            numbers.extend((0..10).map(|m| (format!("PV{new}_{m}"), number(format!("PV{old}_{m}")))));
            for &(new_j, old_j) in &axes {
                numbers.push((format!("PC{new}_{new_j}"), self.header.matrix_element(old, old_j)));
                numbers.push((format!("CD{new}_{new_j}"), number(format!("CD{old}_{old_j}"))));
            }
        }
        for (key, value) in numbers {
            value.into_iter().for_each(|value| header.push_number(&key, value));
        }
        with_beam(header, beam)
    }

    /// For a cube like this one, with only the polarisation that was read: its shape and its header.
    pub fn twin_header(&self, beam: Beam) -> (Vec<usize>, Header) {
        let all = [0..self.size()[0], 0..self.size()[1], 0..self.channels()];
        let (region, mut header) = (self.region(&all), Header::default());
        for (axis, range) in (1..).zip(&region).filter(|(_, range)| range.start > 0) {
            let key = format!("CRPIX{axis}");
            header.push_number(&key, self.header.number(&key).unwrap_or(1.0) - range.start as f64);
        }
        header.inherit(&self.header.filtered(|key| !OF_THE_STORAGE.iter().any(|start| key.starts_with(start))));
        (region.iter().map(Range::len).collect(), with_beam(header, beam))
    }
}

fn with_beam(mut header: Header, beam: Beam) -> Header {
    if let Beam::Gaussian { major_arcsec, minor_arcsec } = beam {
        header.push_number("BMAJ", major_arcsec / 3600.0);
        header.push_number("BMIN", minor_arcsec / 3600.0);
    }
    header.filtered(|_| true)
}
