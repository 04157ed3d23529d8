//! Spectra in FITS tables: one in each row (SDFITS, CLASS, MADCUBA), or plain columns of frequency and intensity.

use super::image::arcsec_in;
use super::{Fits, Header, Rows, axis, frame, stokes};
use crate::settings::{AxisKind, AxisUnit, Spectrum};
use crate::survey::labels::{Label, axis_among, intensities_among};
use crate::survey::trace::{Trace, ensure_channels};
use anyhow::{Context, Result, ensure};

/// How the names start of the cards that are used. A table may keep each in a column, which then prevails.
const ROW_KEYS: [&str; 33] = [
    "CTYPE", "CRVAL", "CRPIX", "CDELT", "CUNIT", "REST", "VEL", "VLSR", "VFRAME", "SPECSYS", "ORIGIN", "TELESCOP",
    "BMAJ", "BMIN", "BUNIT", "TEMPSCAL", "BEAMEFF", "FORWEFF", "OBJECT", "LINE", "SCAN", "TSYS", "EXPOSURE", "OBSTIME",
    "FDNUM", "CHANNELS", "MAXIS", "EQUINOX", "EPOCH", "RA", "DEC", "GLON", "GLAT",
];

pub fn column_named(header: &Header, name: &str) -> Option<usize> {
    names(header).position(|known| known.eq_ignore_ascii_case(name))
}

fn names(header: &Header) -> impl Iterator<Item = &str> {
    let count = header.number("TFIELDS").unwrap_or(0.0).min(999.0) as usize;
    (1..=count).map(|n| header.text(&format!("TTYPE{n}")).unwrap_or_default())
}

pub(super) fn row_count(header: &Header) -> usize {
    header.number("NAXIS2").unwrap_or(0.0) as usize
}

/// A table with a row for each channel.
pub(super) struct Columns {
    labels: Vec<Label>,
    /// The axis and the intensity.
    chosen: [usize; 2],
}

impl Columns {
    pub fn of(header: &Header, options: &Spectrum) -> Option<Self> {
        let label = |(column, name)| Label::with_unit(name, header.text(&format!("TUNIT{}", column + 1usize)));
        let labels: Vec<Label> = names(header).enumerate().map(label).collect();
        let found = axis_among(&labels).zip(intensities_among(&labels).first().copied());
        let chosen = options.columns.map(|given| given.map(|n| n - 1)).or(found.map(Into::into))?;
        Some(Self { labels, chosen })
    }

    pub fn read(&self, file: &mut Fits, header: &Header, options: &Spectrum) -> Result<Trace> {
        let (labels, [x, y]) = (&self.labels, self.chosen);
        ensure!(x.max(y) < labels.len(), "its table has only {} columns", labels.len());
        let mut read = |column: usize| {
            let each = file.cell_len(column, 0)?.context("a column of text stands where numbers should")?;
            let count = each.saturating_mul(row_count(header));
            ensure_channels(count)?;
            file.read_numbers(column, 0, count)
        };
        let (axis, values) = (read(x)?, read(y)?);
        ensure!(axis.len() == values.len(), "its columns of frequency and intensity differ in length");
        let mut stated = Label::stated(&labels[x], &labels[y])?;
        let own = Some(stated.frame).filter(|frame| frame.is_stated());
        stated.frame = options.frame(own.unwrap_or_else(|| frame::of_axis("", header)), frame::direction(header));
        axis::add_context(header, options, &mut stated);
        if options.columns.is_none() && intensities_among(labels).len() > 1 {
            let name = names(header).nth(y).unwrap_or_default();
            stated.notes.push(format!("of its columns of intensity, {name} was read (see columns)"));
        }
        Ok(Trace { part: None, axis, values: values.iter().map(|&value| value as f32).collect(), stated })
    }
}

/// A table with a row for each spectrum.
pub(super) struct Table {
    data: usize,
    keys: Vec<Key>,
    /// The cards that hold for all rows.
    common: Header,
}

/// A column that stands for a card.
struct Key {
    name: String,
    column: usize,
    /// What turns its numbers into the card's unit.
    scale: f64,
}

impl Table {
    pub fn of(header: &Header) -> Option<Self> {
        let data = ["DATA", "SPECTRUM"].iter().find_map(|name| column_named(header, name))?;
        ["CRVAL1", "CRVAL3"].iter().find(|key| header.text(key).is_some() || column_named(header, key).is_some())?;
        let is_used = |key: &str| key.len() <= 8 && ROW_KEYS.iter().any(|start| key.starts_with(start));
        let (mut common, mut keys) = (Header::default(), Vec::new());
        let own = ["TUNIT", "TDIM"].map(|key| format!("{key}{}", data + 1));
        let renamed = || own.iter().zip(["BUNIT", "TDIM"]);
        for (column, name) in names(header).map(str::to_uppercase).enumerate() {
            let unit = header.text(&format!("TUNIT{}", column + 1));
            let scale = match name.as_str() {
                "BMAJ" | "BMIN" => unit.and_then(arcsec_in).map_or(1.0, |arcsec| arcsec / 3600.0),
                _ if name.starts_with("REST") || name.starts_with('V') => unit.and_then(in_si).unwrap_or(1.0),
                _ => 1.0,
            };
            if let Some((n, unit)) = name.strip_prefix("CRVAL").zip(unit) {
                common.push_text(&format!("CUNIT{n}"), unit);
            }
            let card = renamed().find(|(key, _)| **key == name).map(|(_, card)| card.to_owned());
            keys.extend(card.or(is_used(&name).then_some(name)).map(|name| Key { name, column, scale }));
        }
        renamed().for_each(|(key, card)| header.text(key).iter().for_each(|text| common.push_text(card, text)));
        common.inherit(&header.filtered(is_used));
        common.push_text("CTYPE1", "FREQ");
        Some(Self { data, keys, common })
    }

    /// Adds a row, from 0, if it is wanted. `number` counts through all tables of the file.
    pub fn add_row(
        &self,
        file: &mut Fits,
        row: usize,
        number: usize,
        of_table: &[String],
        rows: &mut Rows,
    ) -> Result<()> {
        let mut header = Header::default();
        for Key { name, column, scale } in &self.keys {
            match file.cell_len(*column, row)? {
                Some(0) => {}
                Some(_) => header.push_number(name, file.read_numbers(*column, row, 1)?[0] * scale),
                None => header.push_text(name, &file.read_text(*column, row)?),
            }
        }
        header.inherit(&self.common);
        let scan = header.number("SCAN").or(header.number("SCAN-NUM")).map(|scan| format!("scan{scan}"));
        let names = ["OBJECT", "LINE", "TELESCOP"].iter().filter_map(|key| header.text(key)).map(String::from);
        if !rows.wants(number, &names.chain(scan).chain(of_table.iter().cloned()).collect::<Vec<_>>()) {
            return Ok(());
        }
        let len = file.cell_len(self.data, row)?.context("its DATA column holds text")?;
        ensure_channels(len)?;
        let (channels, planes) = layout(&header, len)?;
        let data = file.read_numbers(self.data, row, len)?;
        let sum = |channel: usize| planes.iter().map(|plane| data[plane * channels + channel]).sum::<f64>();
        let values = (0..channels).map(|channel| (sum(channel) / planes.len() as f64) as f32).collect();
        rows.add(number, header, values)
    }
}

/// A unit of frequency in Hz, or one of velocity in m/s.
fn in_si(unit: &str) -> Option<f64> {
    let unit: AxisUnit = unit.parse().ok()?;
    match unit.kind {
        AxisKind::Frequency => Some(unit.scale() * 1e6),
        AxisKind::Velocity => Some(unit.scale() * 1e3),
        _ => None,
    }
}

/// The channels in a cell of `len` values, and which of its spectra to average. Further axes are polarisations.
fn layout(header: &Header, len: usize) -> Result<(usize, Vec<usize>)> {
    let shape = header.text("TDIM").unwrap_or_default().split(['(', ',', ')']);
    let first_axis = shape.filter_map(|n| n.trim().parse::<usize>().ok()).find(|&n| n > 1);
    let channels = first_axis.filter(|&n| len.is_multiple_of(n)).unwrap_or(len);
    if channels == len || len == 0 {
        // Short spectra are padded to the width of the column.
        let used = ["CHANNELS", "MAXIS1"].iter().find_map(|key| header.number(key)).filter(|&used| used > 1.0);
        return Ok((used.map_or(len, |used| len.min(used as usize)), vec![0]));
    }
    let labelled = (2..=4).find(|n| header.text(&format!("CTYPE{n}")).is_some_and(|kind| kind.starts_with("STOKES")));
    let planes = match labelled {
        Some(n) => stokes::planes(header, n, len / channels)?,
        None if header.number("CRVAL2") == Some(1.0) => vec![0],
        None => vec![0, 1],
    };
    Ok((channels, planes))
}
