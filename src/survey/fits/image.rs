//! A FITS image as a cube: two axes of sky and one of channels, any of which may be one long.

use super::{Fits, Header, axis, stokes};
use crate::settings::Spectrum;
use crate::survey::Beam;
use crate::survey::trace::{Stated, median};
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::path::Path;

/// Along one side of the sky.
const MAX_SIDE: usize = 32_768;
/// A beam that is not this many pixels wide is in the wrong unit.
const PIXELS_PER_BEAM: std::ops::RangeInclusive<f64> = 0.02..=200.0;
pub(super) const NO_SPECTRAL_AXIS: &str =
    "it is an image with no spectral axis (a CTYPE of FREQ, VRAD, VOPT, VELO or WAVE)";
/// The values that are read in one go.
pub const PIECE: usize = 1 << 22;

pub struct Image {
    file: Fits,
    /// The header and data unit that holds it, from 0.
    hdu: usize,
    pub header: Header,
    /// The length of each of the file's axes.
    shape: Vec<usize>,
    /// Which of them are x, y and the channels.
    pub axes: [Option<usize>; 3],
    /// The Stokes axis, and the planes along it whose mean is read.
    stokes: Option<(usize, Vec<usize>)>,
    notes: Vec<String>,
}

fn kind_of(header: &Header, axis: usize) -> String {
    header.text(&format!("CTYPE{}", axis + 1)).unwrap_or_default().to_uppercase()
}

fn spectral_axis(header: &Header, shape: &[usize]) -> Option<usize> {
    let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    let labelled = (0..shape.len()).find(|&axis| axis::is_spectral(&kind_of(header, axis)));
    labelled.or_else(|| long.first().copied().filter(|_| long.len() == 1))
}

pub(super) fn has_spectra(header: &Header, shape: &[usize]) -> bool {
    !shape.contains(&0) && spectral_axis(header, shape).is_some_and(|axis| shape[axis] > 1)
}

impl Image {
    /// The first image of a file, if it has one.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let mut file = Fits::open(path)?;
        let (mut hdu, mut primary) = (0, Header::default());
        while let Some(is_image) = file.select(hdu)? {
            if is_image {
                let (shape, mut header) = (file.shape()?, file.header()?);
                header.inherit(&primary);
                if !shape.is_empty() && !shape.contains(&0) {
                    let has_more = matches!(file.select(hdu + 1), Ok(Some(true)));
                    let mut image = Self::at(file, hdu, header)?;
                    image.notes.extend(has_more.then(|| "only the first of its images was read".into()));
                    return Ok(Some(image));
                }
                if hdu == 0 {
                    primary = header;
                }
            }
            hdu += 1;
        }
        Ok(None)
    }

    pub(super) fn at(mut file: Fits, hdu: usize, header: Header) -> Result<Self> {
        file.select(hdu)?;
        let (shape, kind) = (file.shape()?, |axis| kind_of(&header, axis));
        let spectral = spectral_axis(&header, &shape);
        let stokes = (0..shape.len()).find(|&axis| kind(axis).starts_with("STOKES"));
        let mut sky = (0..shape.len()).filter(|&axis| Some(axis) != spectral && Some(axis) != stokes);
        let axes = [sky.next(), sky.next(), spectral];
        if let Some(extra) = sky.find(|&axis| shape[axis] > 1) {
            anyhow::bail!("axis {} ({:?}) is neither sky, spectral nor Stokes: check CTYPE", extra + 1, kind(extra));
        }
        // An axis of one plane may be described without being counted in NAXIS.
        let described = stokes.or_else(|| (shape.len()..4).find(|&axis| kind(axis).starts_with("STOKES")));
        let planes =
            described.map(|axis| stokes::planes(&header, axis + 1, *shape.get(axis).unwrap_or(&1))).transpose()?;
        let is_pair = planes.as_ref().is_some_and(|planes| planes.len() > 1);
        let notes = is_pair.then(|| "its two polarisations were averaged".into()).into_iter().collect();
        let image = Self { file, hdu, header, shape, axes, stokes: stokes.zip(planes), notes };
        ensure!(image.size().iter().all(|&side| side <= MAX_SIDE), "its sky is over {MAX_SIDE} pixels on a side");
        Ok(image)
    }

    fn len(&self, role: usize) -> usize {
        self.axes[role].map_or(1, |axis| self.shape[axis])
    }

    pub fn size(&self) -> [usize; 2] {
        [self.len(0), self.len(1)]
    }

    pub fn channels(&self) -> usize {
        self.len(2)
    }

    /// The spectral axis, and what the file says about its numbers.
    pub(in crate::survey) fn describe(&mut self, options: &Spectrum) -> Result<(Vec<f64>, Stated)> {
        let spectral = self.axes[2].filter(|_| self.channels() > 1);
        let spectral = spectral.context(NO_SPECTRAL_AXIS)?;
        let (axis, mut stated) = axis::describe(&self.header, spectral + 1, self.channels(), options)?;
        let beams = self.beams_arcsec().context("its BEAMS table cannot be read")?;
        self.file.select(self.hdu)?;
        if let Some([major, minor]) = beams {
            // Flagged channels carry a token beam.
            let [major_arcsec, minor_arcsec] = [&major, &minor].map(|axis| median(axis.iter().copied()));
            let usual = major_arcsec * minor_arcsec;
            let areas = major.iter().zip(&minor).map(|(a, b)| a * b);
            let sane = |area: f64| if (0.1..10.0).contains(&(area / usual)) { area } else { f64::NAN };
            stated.channel_beams_arcsec2 = areas.map(sane).collect();
            stated.beam = Some(Beam::Gaussian { major_arcsec, minor_arcsec });
            let lacking = stated.channel_beams_arcsec2.iter().filter(|area| area.is_nan()).count();
            ensure!(
                options.beam().is_some() || 2 * lacking <= axis.len(),
                "its BEAMS table has no usable beam for {lacking} of its {} channels: set beam_arcsec",
                axis.len()
            );
        }
        stated.notes.extend_from_slice(&self.notes);
        // The `CDELT` of a single pixel may be its offset, and one of a whole degree is a default.
        let pixel_arcsec = self.pixel_arcsec().filter(|sizes| sizes[0] != 3600.0);
        stated.pixel_arcsec2 = pixel_arcsec.map(|[x, y]| x * y);
        let is_map = self.size().iter().all(|&side| side > 1) && options.beam().is_none();
        if let (true, Some(beam @ Beam::Gaussian { major_arcsec, .. }), Some([x, _])) =
            (is_map, stated.beam, pixel_arcsec)
        {
            ensure!(
                PIXELS_PER_BEAM.contains(&(major_arcsec / x)),
                "its {beam} is {:.2} pixels wide, which cannot be right: BMAJ and BMIN are in degrees. Correct them, or \
                 set beam_arcsec",
                major_arcsec / x
            );
        }
        Ok((axis, stated))
    }

    /// Each channel's major and minor axes, from CASA's table.
    fn beams_arcsec(&mut self) -> Result<Option<[Vec<f64>; 2]>> {
        let mut hdu = self.hdu + 1;
        // Rubbish after the last unit does not spoil the image, unless the beams are said to be there.
        let is_promised = self.header.text("CASAMBM") == Some("T");
        // The tables that follow another image are that one's.
        while self
            .file
            .select(hdu)
            .or_else(|fault| if is_promised { Err(fault) } else { Ok(None) })?
            .is_some_and(|is_image| is_promised || !is_image)
        {
            let table = self.file.header()?;
            hdu += 1;
            if table.text("EXTNAME") != Some("BEAMS") {
                continue;
            }
            let (rows, channels) = (table.number("NAXIS2").unwrap_or(0.0) as usize, self.channels());
            let mut read = |name: &str| -> Result<Option<Vec<f64>>> {
                let Some(column) = super::table::column_named(&table, name) else { return Ok(None) };
                let scale = table.text(&format!("TUNIT{}", column + 1)).and_then(arcsec_in).unwrap_or(1.0);
                Ok(Some(self.file.read_numbers(column, 0, rows)?.iter().map(|value| value * scale).collect()))
            };
            let (major, minor) = (read("BMAJ")?.context("it has no BMAJ")?, read("BMIN")?.context("it has no BMIN")?);
            let (channel, plane) = (read("CHAN")?, read("POL")?);
            if let ([major], [minor]) = (&major[..], &minor[..]) {
                return Ok(Some([vec![*major; channels], vec![*minor; channels]]));
            }
            let wanted = self.stokes.as_ref().map_or(0, |(_, planes)| planes[0]) as f64;
            let plane = plane.filter(|plane| plane.contains(&wanted));
            let mut beams = [vec![f64::NAN; channels], vec![f64::NAN; channels]];
            for row in (0..rows).filter(|&row| plane.as_ref().is_none_or(|plane| plane[row] == wanted)) {
                let channel = channel.as_ref().map_or(row, |channel| channel[row] as usize);
                ensure!(channel < channels, "it lists more channels than the image's {channels}");
                (beams[0][channel], beams[1][channel]) = (major[row], minor[row]);
            }
            return Ok(Some(beams));
        }
        Ok(None)
    }

    /// The ranges along the file's own axes for a box of x, y and channels.
    pub(super) fn region(&self, wanted: &[Range<usize>; 3]) -> Vec<Range<usize>> {
        let mut region: Vec<_> = self.shape.iter().map(|_| 0..1).collect();
        if let Some((axis, planes)) = &self.stokes {
            region[*axis] = planes[0]..planes[0] + 1;
        }
        for (axis, range) in self.axes.iter().zip(wanted) {
            axis.iter().for_each(|&axis| region[axis] = range.clone());
        }
        region
    }

    /// The total intensity in such a box.
    fn read(&mut self, wanted: &[Range<usize>; 3]) -> Result<Vec<f32>> {
        let mut region = self.region(wanted);
        let mut values = self.file.read_box(&region)?;
        if let Some((axis, &[_, other, ..])) = self.stokes.as_ref().map(|(axis, planes)| (*axis, &planes[..])) {
            region[axis] = other..other + 1;
            values.iter_mut().zip(self.file.read_box(&region)?).for_each(|(one, other)| *one = one.midpoint(other));
        }
        Ok(values)
    }

    /// How far apart neighbours in x, y and channel lie in such a box, as the file orders it.
    pub(super) fn strides(&self, wanted: &[Range<usize>; 3]) -> [usize; 3] {
        let region = self.region(wanted);
        self.axes.map(|axis| axis.map_or(0, |axis| region[..axis].iter().map(Range::len).product()))
    }

    /// The spectra of a box of pixels, row by row.
    pub fn spectra(&mut self, x: Range<usize>, y: Range<usize>, channels: Range<usize>) -> Result<Vec<Vec<f32>>> {
        let wanted = [x, y, channels];
        let (values, strides) = (self.read(&wanted)?, self.strides(&wanted));
        let [width, height, depth] = wanted.map(|range| range.len());
        let mut spectra: Vec<Vec<f32>> = (0..width * height).map(|_| Vec::with_capacity(depth)).collect();
        // Taking a few channels at a time keeps both sides of the transposition in the cache.
        for channels in pieces(0..depth, 16) {
            for (pixel, spectrum) in spectra.iter_mut().enumerate() {
                let start = pixel % width * strides[0] + pixel / width * strides[1];
                spectrum.extend(channels.clone().map(|channel| values[start + channel * strides[2]]));
            }
        }
        Ok(spectra)
    }

    /// The mean over the pixels whose centres lie within a circle. It is read a row at a time.
    pub fn mean_spectrum(&mut self, [x, y]: [usize; 2], radius_arcsec: f64) -> Result<Vec<f32>> {
        let ([width, height], channels) = (self.size(), self.channels());
        ensure!(x < width && y < height, "pixel = [{x}, {y}] is outside its {width} x {height} pixels, counted from 0");
        let scale = if radius_arcsec > 0.0 { self.pixel_arcsec().context("it has no pixel size")? } else { [1.0; 2] };
        let around = |centre: usize, reach: f64, len: usize| {
            let reach = (reach + 1e-9).min(len as f64) as usize;
            centre.saturating_sub(reach)..len.min(centre + reach + 1)
        };
        let mut sums = vec![(0.0, 0u32); channels];
        for row in around(y, radius_arcsec / scale[1], height) {
            let half_chord = (radius_arcsec.powi(2) - (row.abs_diff(y) as f64 * scale[1]).powi(2)).max(0.0).sqrt();
            for columns in pieces(around(x, half_chord / scale[0], width), PIECE / channels) {
                for spectrum in self.spectra(columns, row..row + 1, 0..channels)? {
                    let live = sums.iter_mut().zip(spectrum).filter(|(_, value)| value.is_finite());
                    live.for_each(|(sum, value)| *sum = (sum.0 + value as f64, sum.1 + 1));
                }
            }
        }
        Ok(sums.into_iter().map(|(sum, count)| (sum / count as f64) as f32).collect())
    }

    /// Calls `visit(x, y, strength)` for each pixel, row by row. Blank pixels have a strength of NaN.
    ///
    /// The strength is the spectrum's third moment, to which neither a continuum nor noise adds, however strong.
    pub fn line_strengths(&mut self, mut visit: impl FnMut(usize, usize, f64)) -> Result<()> {
        let [width, height] = self.size();
        for rows in pieces(0..height, (1 << 16) / width) {
            let mut sums = vec![[0f64; 4]; width * rows.len()];
            for channels in pieces(0..self.channels(), PIECE / sums.len()) {
                let wanted = [0..width, rows.clone(), channels.clone()];
                let (values, strides) = (self.read(&wanted)?, self.strides(&wanted));
                for channel in 0..channels.len() {
                    for (row, sums) in sums.chunks_mut(width).enumerate() {
                        for (column, sum) in sums.iter_mut().enumerate() {
                            let v = values[column * strides[0] + row * strides[1] + channel * strides[2]] as f64;
                            if v.is_finite() {
                                *sum = [sum[0] + 1.0, sum[1] + v, sum[2] + v * v, sum[3] + v * v * v];
                            }
                        }
                    }
                }
            }
            for (pixel, [count, first, second, third]) in sums.into_iter().enumerate() {
                let mean = first / count;
                visit(
                    pixel % width,
                    rows.start + pixel / width,
                    (third - 3.0 * mean * second) / count + 2.0 * mean.powi(3),
                );
            }
        }
        Ok(())
    }

    /// The pixel with the strongest lines.
    pub(super) fn brightest(&mut self) -> Result<[usize; 2]> {
        let mut best = (f64::NEG_INFINITY, None);
        self.line_strengths(|x, y, strength| {
            if strength > best.0 {
                best = (strength, Some([x, y]));
            }
        })?;
        best.1.context("every pixel is blank")
    }

    /// The size of a pixel along x and y.
    pub fn pixel_arcsec(&self) -> Option<[f64; 2]> {
        let [x, y] = [self.axes[0]? + 1, self.axes[1]? + 1];
        let along = |j: usize| {
            let arcsec = |i: usize| self.header.step(i, j).unwrap_or(0.0) * arcsec_per_unit(&self.header, i);
            arcsec(x).hypot(arcsec(y))
        };
        Some([along(x), along(y)]).filter(|sizes| sizes.iter().all(|&size| size > 0.0))
    }
}

/// For the sky axis `n`, from 1.
pub fn arcsec_per_unit(header: &Header, n: usize) -> f64 {
    header.text(&format!("CUNIT{n}")).and_then(arcsec_in).unwrap_or(3600.0)
}

pub(super) fn arcsec_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "arcsec" => Some(1.0),
        "arcmin" => Some(60.0),
        "deg" | "degree" | "degrees" => Some(3600.0),
        "rad" => Some(3600f64.to_degrees()),
        _ => None,
    }
}

/// Cuts a range into pieces of a given length, and of one at least.
pub fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(len.max(1)).map(move |start| start..range.end.min(start + len.max(1)))
}
