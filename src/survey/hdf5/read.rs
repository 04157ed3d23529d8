//! Finds the spectra in an HDF5 file, however h5py or astropy was asked to lay them out.

use super::{FORMAT, FORMAT_VERSION, without_locks};
use crate::settings::Spectrum;
use crate::survey::convert::remedy;
use crate::survey::labels::{Label, astropy_columns, axis_among, intensities_among};
use crate::survey::select::{Selector, listed};
use crate::survey::trace::{Trace, Unit, ensure_channels};
use crate::survey::{AtRest, Beam, Frame, Standard};
use anyhow::{Context, Result, ensure};
use hdf5::types::{CompoundField, CompoundType, FixedAscii, FixedUnicode, TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{Attribute, Dataset, Datatype, Group, H5Type, Location};
use std::path::Path;

/// Both also stop a walk through links that form a loop.
const MAX_DEPTH: usize = 16;
const MAX_MEMBERS: usize = 100_000;
const MAX_ATTRIBUTE_LEN: usize = 16;

fn open(path: &Path) -> Result<hdf5::File> {
    without_locks().open(path).context("it is damaged or cut short, or needs a newer HDF5 library")
}

/// The frame that a file's root states.
pub fn frame(root: &Location) -> Frame {
    let kms = |name| numbers(root, name)?.first().copied();
    let standard = text(root, "specsys").map(|name| Standard::parse(&name));
    let (at_rest, rest_kms) = match (kms("source_frame_kms"), kms("observer_frame_kms")) {
        (Some(kms), _) => (AtRest::Source, kms),
        (_, Some(0.0)) => (AtRest::Standard, 0.0),
        (_, Some(kms)) => (AtRest::Telescope, kms),
        _ => return Frame::of(standard.unwrap_or_default()),
    };
    Frame::new(at_rest, rest_kms, standard.unwrap_or(Standard::Lsr))
}

pub(in crate::survey) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let file = open(path)?;
    let format = text(&file, "format").unwrap_or_default();
    ensure!(format == FORMAT || !format.starts_with("spectuner-mpi"), "it holds {format}, not spectra");
    let version = numbers(&file, "format_version").and_then(|all| all.first().copied()).unwrap_or(0.0);
    ensure!(
        format != FORMAT || version <= FORMAT_VERSION as f64,
        "it has format version {version}, and this release reads up to {FORMAT_VERSION}: use a newer spectuner-mpi"
    );
    let mut walk =
        Walk { options, selector: Selector::new(&options.select)?, traces: Vec::new(), members: 0, channels: 0 };
    walk.visit(&mut vec![file.as_group()?])?;
    walk.selector.finish()?;
    let mut traces = walk.traces;
    ensure!(
        !traces.is_empty(),
        "it holds no spectrum: give it datasets named frequency and intensity, or one with those two columns"
    );
    traces.iter_mut().for_each(|trace| trace.stated.is_clean = format == FORMAT);
    Ok(traces)
}

/// The numbers in an attribute, even if they were written as text.
fn numbers(place: &Location, name: &str) -> Option<Vec<f64>> {
    let attr = place.attr(name).ok().filter(|attr| attr.size() <= MAX_ATTRIBUTE_LEN)?;
    attr.read_raw().ok().or_else(|| texts(place, name)?.iter().map(|text| text.trim().parse().ok()).collect())
}

fn text(place: &Location, name: &str) -> Option<String> {
    texts(place, name).filter(|texts| texts.len() == 1)?.pop()
}

fn texts(place: &Location, name: &str) -> Option<Vec<String>> {
    fn read<T: H5Type>(attr: &Attribute, bytes: fn(&T) -> &[u8]) -> Option<Vec<String>> {
        Some(attr.read_raw().ok()?.iter().map(|text| String::from_utf8_lossy(bytes(text)).into()).collect())
    }
    let attr = place.attr(name).ok().filter(|attr| attr.size() <= MAX_ATTRIBUTE_LEN)?;
    match attr.dtype().ok()?.to_descriptor().ok()? {
        TypeDescriptor::VarLenUnicode => read(&attr, VarLenUnicode::as_bytes),
        TypeDescriptor::VarLenAscii => read(&attr, VarLenAscii::as_bytes),
        TypeDescriptor::FixedAscii(_) => read(&attr, FixedAscii::<256>::as_bytes),
        TypeDescriptor::FixedUnicode(_) => read(&attr, FixedUnicode::<256>::as_bytes),
        _ => None,
    }
}

/// A list of numbers somewhere in a dataset.
struct Column {
    dataset: Dataset,
    name: String,
    place: Place,
    len: usize,
}

enum Place {
    Whole,
    Field,
    /// Every `stride`th value, from `start`.
    Strided {
        start: usize,
        stride: usize,
    },
}

impl Column {
    fn label(&self) -> Label {
        let keys = ["unit", "units", "Unit", "Units", "UNIT", "BUNIT", "bunit"];
        let own = keys.iter().find_map(|key| match (&self.place, texts(&self.dataset, key)?.as_slice()) {
            (Place::Whole, [unit])
            | (Place::Strided { start: 0, .. }, [unit, _])
            | (Place::Strided { .. }, [_, unit]) => Some(unit.clone()),
            _ => None,
        });
        let beside = || ["unit", "units"].iter().find_map(|key| text(&self.dataset, &format!("{}_{key}", self.name)));
        Label::with_unit(&self.name, own.or_else(beside).or_else(|| self.astropy_unit()).as_deref())
    }

    /// Astropy keeps a table's units in a dataset of YAML beside it.
    fn astropy_unit(&self) -> Option<String> {
        let yaml = self.dataset.file().ok()?.dataset(&format!("{}.__table_column_meta__", self.dataset.name())).ok()?;
        let lines = (yaml.size() <= MAX_MEMBERS).then(|| yaml.read_raw::<FixedAscii<256>>())?.ok()?;
        let lines: Vec<_> = lines.iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
        let columns = astropy_columns(&lines.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        columns.into_iter().find(|(name, _)| *name == self.name).map(|(_, unit)| unit.to_owned())
    }

    fn read(&self) -> Result<Vec<f64>> {
        ensure_channels(self.dataset.size())?;
        let values = match self.place {
            Place::Whole => self.dataset.read_raw(),
            Place::Strided { start, stride } => (self.dataset.read_raw::<f64>())
                .map(|all| all.into_iter().skip(start).step_by(stride).take(self.len).collect()),
            Place::Field => self.read_field(),
        };
        values.with_context(|| {
            let remedy = "if it is compressed, write it with gzip or lzf, and without libver=\"latest\"";
            format!("cannot read {} ({remedy})", self.dataset.name())
        })
    }

    /// The crate reads only those fields whose names are known when it is compiled.
    fn read_field(&self) -> hdf5::Result<Vec<f64>> {
        let fields = vec![CompoundField::new(&self.name, f64::type_descriptor(), 0, 0)];
        let kind = Datatype::from_descriptor(&TypeDescriptor::Compound(CompoundType { fields, size: 8 }))?;
        let mut values = vec![0.0; self.dataset.size()];
        let (all, default) = (hdf5_sys::h5s::H5S_ALL, hdf5_sys::h5p::H5P_DEFAULT);
        let (id, into) = (self.dataset.id(), values.as_mut_ptr().cast());
        // SAFETY: the buffer has 8 bytes for each element, which is the size of `kind`.
        hdf5::h5check(hdf5::sync::sync(|| unsafe { hdf5_sys::h5d::H5Dread(id, kind.id(), all, all, default, into) }))?;
        Ok(values)
    }
}

struct Walk<'a> {
    options: &'a Spectrum,
    selector: Selector,
    traces: Vec<Trace>,
    members: usize,
    channels: usize,
}

impl Walk<'_> {
    /// Visits the last of `groups`, which lead to it from the root.
    fn visit(&mut self, groups: &mut Vec<Group>) -> Result<()> {
        ensure!(groups.len() <= MAX_DEPTH, "its groups nest over {MAX_DEPTH} deep, or link back to themselves");
        let group = groups[groups.len() - 1].clone();
        self.members = self.members.saturating_add(group.len() as usize);
        ensure!(self.members <= MAX_MEMBERS, "it has over {MAX_MEMBERS} groups and datasets");
        let mut lists = Vec::new();
        for name in group.member_names()? {
            if let Ok(inner) = group.group(&name) {
                groups.push(inner);
                self.visit(groups)?;
                groups.pop();
                continue;
            }
            let remedy = "it is damaged, a broken link, or was written with libver=\"latest\"";
            let dataset = group.dataset(&name).with_context(|| format!("cannot open {name}: {remedy}"))?;
            let shape: Vec<usize> = dataset.shape().into_iter().filter(|&len| len != 1).collect();
            let column = |name: &str, place, len| {
                // The crate does not check that a field's name is UTF-8.
                let name = String::from_utf8_lossy(name.as_bytes()).into();
                Column { dataset: dataset.clone(), name, place, len }
            };
            match (dataset.dtype()?.to_descriptor(), shape.as_slice()) {
                (Ok(TypeDescriptor::Compound(table)), &[len]) => {
                    let fields: Vec<_> = table.fields.iter().map(|f| column(&f.name, Place::Field, len)).collect();
                    self.take(&fields, groups, &dataset.name())?;
                }
                (Ok(TypeDescriptor::Float(_) | TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_)), shape) => {
                    let pair = |second, stride, len| {
                        let at = |name, start| column(name, Place::Strided { start, stride }, len);
                        [at("frequency", 0), at("intensity", second)]
                    };
                    match *shape {
                        [len] => lists.push(column(&name, Place::Whole, len)),
                        [len @ (4..), 2] => self.take(&pair(1, 2, len), groups, &dataset.name())?,
                        [2, len @ (4..)] => self.take(&pair(len, 1, len), groups, &dataset.name())?,
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        self.take(&lists, groups, &group.name())
    }

    /// Makes a trace of some columns, if one of them is an axis.
    fn take(&mut self, columns: &[Column], groups: &[Group], part: &str) -> Result<()> {
        let labels: Vec<Label> = columns.iter().map(Column::label).collect();
        let Some(x) = axis_among(&labels) else { return Ok(()) };
        let axes = labels.iter().filter(|label| label.role == labels[x].role).count();
        ensure!(axes == 1, "{part} has {axes} datasets that could be the axis: put each window in a group of its own");
        let mut found = intensities_among(&labels);
        found.retain(|&y| columns[y].len == columns[x].len);
        let is_selecting = !self.options.select.is_empty();
        if is_selecting {
            // The user may name a dataset that is not labelled as an intensity.
            let is_named =
                |y: &usize| self.options.select.iter().any(|name| name.rsplit('/').next() == Some(&columns[*y].name));
            let named: Vec<usize> = (0..columns.len()).filter(is_named).filter(|&y| y != x).collect();
            found = if named.is_empty() { found } else { named };
        }
        ensure!(is_selecting || !found.is_empty(), "{part} has no intensity that is as long as {}", columns[x].name);
        found.retain(|&y| {
            let path = format!("{}/{}", part.trim_end_matches('/'), columns[y].name);
            let whole = [part, &path].into_iter().flat_map(|name| [name, name.trim_start_matches('/')]);
            self.selector.takes(&whole.chain(path.split('/')).collect::<Vec<_>>())
        });
        let y = match *found.as_slice() {
            [y] => y,
            [] => return Ok(()),
            _ => found.iter().copied().find(|&y| columns[y].name == "intensity").with_context(|| {
                let (names, fix) = (listed(found.iter().map(|&y| &columns[y].name)), remedy("select", "\"NAME\""));
                format!("in {part}, any of {names} could be the spectrum: to say which, {fix}")
            })?,
        };
        ensure!(
            columns[y].len == columns[x].len,
            "in {part}, {} and {} differ in length",
            columns[x].name,
            columns[y].name
        );
        self.channels = self.channels.saturating_add(columns[x].len);
        ensure_channels(self.channels)?;
        // The nearest attribute counts: the dataset's, its group's, and so on up.
        let places =
            || [&**columns[y].dataset as &Location].into_iter().chain(groups.iter().rev().map(|group| &**group));
        let all = |name: &str| places().find_map(|place| numbers(place, name));
        let one = |name: &str| all(name)?.first().copied().filter(|value| value.is_finite() && *value > 0.0);
        let word = |names: &[&str]| places().find_map(|place| names.iter().find_map(|name| text(place, name)));
        let mut stated = Label::stated(&labels[x], &labels[y])?;
        stated.notes.extend((found.len() > 1).then(|| "of its datasets, intensity was read (see select)".into()));
        if stated.axis_unit.is_none() && self.options.axis_unit.is_none() {
            let unit = word(&["axis_unit", "frequency_unit", "freq_unit"]).map(|unit| unit.parse());
            stated.axis_unit = unit.transpose().map_err(|fault| anyhow::anyhow!("the axis unit {fault}"))?;
        }
        if stated.unit == Unit::Bare {
            stated.unit =
                word(&["unit", "units", "intensity_unit", "BUNIT", "bunit"]).map_or(Unit::Bare, Unit::Spelled);
        }
        let beam = |place| {
            let dish_m = numbers(place, "dish_m").and_then(|all| all.first().copied());
            Beam::from_settings(dish_m, &numbers(place, "beam_arcsec").unwrap_or_default())
        };
        stated.beam = places().find_map(beam);
        (stated.rest_mhz, stated.noise_k, stated.continuum_k) = (one("rest_mhz"), one("noise_k"), one("continuum_k"));
        let by_name = word(&["specsys", "SPECSYS"]).map(|name| Frame::of(Standard::parse(&name)));
        let own = [Some(frame(&groups[0])), by_name].into_iter().flatten().find(|frame| frame.is_stated());
        stated.frame = self.options.frame(own.unwrap_or(stated.frame), None);
        let values = columns[y].read()?.into_iter().map(|value| value as f32).collect();
        self.traces.push(Trace { part: Some(part.into()), axis: columns[x].read()?, values, stated });
        Ok(())
    }
}
