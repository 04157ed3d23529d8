//! Reads model.toml. A component takes what it does not state from its zone, and then from the source.

use super::typed::{Block, Number, Row, kind};
use super::{FORMAT_VERSION, ModelFile, lookup, short};
use crate::source::spec::Constraint;
use crate::source::ties::Shared;
use crate::source::{Choice, Parameter, Profile};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::path::PathBuf;
use toml::{Spanned, Value};

type Keys = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format_version: Option<u32>,
    v_lsr_kms: Option<Spanned<f64>>,
    redshift: Option<Spanned<f64>>,
    #[serde(default, deserialize_with = "crate::settings::one_or_many")]
    catalog: Vec<PathBuf>,
    #[serde(default, deserialize_with = "crate::settings::one_or_many")]
    rates: Vec<PathBuf>,
    #[serde(default)]
    parameters: Keys,
    #[serde(default)]
    source: Keys,
    #[serde(default)]
    zone: Vec<Spanned<Keys>>,
    #[serde(default)]
    molecule: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    species: Spanned<String>,
    accept: Option<bool>,
    #[serde(default)]
    components: Vec<Spanned<Keys>>,
    #[serde(default)]
    ratios: Keys,
}

/// The one table in which a key may stand, unless it describes gas and so may stand in any.
pub(super) fn home(key: &str) -> Option<&'static str> {
    [("dust_", ZONE), ("continuum_", SOURCE)].into_iter().find(|home| key.starts_with(home.0)).map(|home| home.1)
}

pub(super) const ZONE: &str = "[[zone]]";
pub(super) const SOURCE: &str = "[source]";
const COMPONENT: &str = "a component";

#[derive(Default)]
struct Reader {
    /// Where each line of the text ends, and the number of the first.
    ends: Vec<usize>,
    lines_before: usize,
    parameters: Keys,
    /// The kind of number that each named parameter was first used for.
    kinds: BTreeMap<String, (String, [f64; 2])>,
}

pub(super) fn parse(text: &str) -> Result<ModelFile> {
    let version = text.parse::<toml::Table>()?.get("format_version").and_then(Value::as_integer).unwrap_or(1);
    ensure!(
        (1..=i64::from(FORMAT_VERSION)).contains(&version),
        "it has format version {version}, and this release reads 1 to {FORMAT_VERSION}"
    );
    let file: File = toml::from_str(text)?;
    ensure!(file.format_version.is_some() || !file.molecule.is_empty(), "it holds no [[molecule]]");
    let ends = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { ends, parameters: file.parameters, ..Reader::default() };
    let source = reader.common(0, &file.source, None)?;
    let zones = reader.zones(file.zone)?;
    let mut blocks = Vec::new();
    for table in file.molecule {
        let (line, species) = (reader.line(table.species.span()), table.species.into_inner());
        let mut rows = Vec::new();
        for keys in &table.components {
            let mut row = reader.row(reader.line(keys.span()), keys.get_ref(), Some(COMPONENT))?;
            // Clouds and ionised gas are no part of the source's molecular gas.
            let is_apart = row.foreground || lookup::is_series(&species);
            row.inherit(&source, &zones, is_apart)?;
            rows.push(row);
        }
        let mut block = Block { accepted: table.accept.unwrap_or(true), ..Block::new(line, species, rows) };
        for (name, ratio) in table.ratios {
            let ratio = reader.number(None, &ratio)?;
            ensure!(ratio.tie.is_none(), "line {}: to tie ratios, give them one name under [parameters]", ratio.line);
            block.members.push((name, ratio));
        }
        block.members[1..].sort_by_key(|(_, ratio)| ratio.line);
        blocks.push(block);
    }
    for (&number, zone) in &zones {
        let mut rows = blocks.iter().flat_map(|block| &block.rows);
        ensure!(
            rows.any(|row| row.zone() == Some(number)),
            "line {}: no component has `zone = {number}`. Dust with no gas can lie in front of another zone, or behind it",
            zone.line
        );
    }
    ensure!(file.v_lsr_kms.is_none() || file.redshift.is_none(), "give v_lsr_kms or redshift, but not both");
    let by_redshift = file.redshift.map(|z| Spanned::new(z.span(), crate::physics::radio_kms(z.into_inner())));
    let v_lsr_kms =
        file.v_lsr_kms.or(by_redshift).map(|kms| super::checked_v_lsr_kms(reader.line(kms.span()), *kms.get_ref()));
    Ok(ModelFile {
        v_lsr_kms: v_lsr_kms.transpose()?,
        catalog: file.catalog,
        rates: file.rates,
        blocks,
        ..ModelFile::default()
    })
}

/// The keys of an inline table without its braces, which stands on a line of another file.
pub(super) fn inline_row(line: usize, keys: &str) -> Result<Row> {
    let tables: BTreeMap<String, Keys> =
        toml::from_str(&format!("row = {{{keys}}}")).context(format!("line {line}"))?;
    Reader { lines_before: line - 1, ..Reader::default() }.row(line, &tables["row"], None)
}

impl Reader {
    fn line(&self, span: Range<usize>) -> usize {
        self.lines_before + self.ends.partition_point(|&end| end < span.start) + 1
    }

    fn zones(&mut self, tables: Vec<Spanned<Keys>>) -> Result<BTreeMap<u16, Row>> {
        let mut zones = BTreeMap::new();
        for table in tables {
            let (line, mut keys) = (self.line(table.span()), table.into_inner());
            let number = keys.remove("number").and_then(|number| text_of(number.get_ref()).parse().ok());
            let unnumbered = || format!("line {line}: a zone needs a `number`, from 1 for the farthest");
            let number: u16 = number.filter(|&number| number > 0).with_context(unnumbered)?;
            let zone = self.common(line, &keys, Some(number))?;
            ensure!(zones.insert(number, zone).is_none(), "line {line}: zone {number} is described twice");
        }
        Ok(zones)
    }

    /// What a zone, or else the source, gives to its components.
    fn common(&mut self, line: usize, keys: &Keys, zone: Option<u16>) -> Result<Row> {
        let table = if zone.is_some() { ZONE } else { SOURCE };
        let mut row = self.row(line, keys, Some(table))?;
        for (&parameter, number) in &mut row.numbers {
            let (line, key) = (number.line, parameter.name());
            ensure!(
                number.tie.is_none(),
                "line {line}: to tie the {key} of {table}, give it a name under [parameters]"
            );
            // A part that only some components have is written back as a name, so that no other component takes it.
            let is_optional = home(&key).is_none() && !Parameter::VALUES.contains(&parameter);
            number.shared.get_or_insert(match zone {
                Some(zone) if is_optional => Shared::Named(format!("zone{zone}_{key}")),
                None if is_optional => Shared::Named(format!("source_{key}")),
                Some(zone) => Shared::Zone(zone, parameter),
                None => Shared::Source(parameter),
            });
        }
        let needs: [(Parameter, Option<Parameter>); 4] = [
            (Parameter::DustOpacity, None),
            (Parameter::DustSize, Some(Parameter::Size)),
            (Parameter::DustT, Some(Parameter::TEx)),
            (Parameter::Continuum, None),
        ];
        let Some((_, stated)) = keys.iter().find(|(key, _)| home(key).is_some()) else { return Ok(row) };
        for (needed, of_gas) in needs.into_iter().filter(|(needed, _)| home(&needed.name()) == Some(table)) {
            let number = row.numbers.get(&needed).or(of_gas.and_then(|of_gas| row.numbers.get(&of_gas)));
            let missing = || format!("line {}: {table} needs {} too", self.line(stated.span()), needed.name());
            row.numbers.insert(needed, number.with_context(missing)?.clone());
        }
        Ok(row)
    }

    /// With no `table`, any key may stand in it.
    fn row(&mut self, line: usize, keys: &Keys, table: Option<&str>) -> Result<Row> {
        let mut row = Row { line, ..Row::default() };
        for (key, value) in keys {
            let line = self.line(value.span());
            let (parameter, choice) = (Parameter::named(key), Choice::named(key));
            if let Some((home, table)) = home(key).zip(table).filter(|_| parameter.is_some() || choice.is_some()) {
                ensure!(home == table, "line {line}: {key} belongs under {home}, and not in {table}");
            }
            if let Some(parameter) = parameter {
                let earlier = row.numbers.insert(parameter, self.number(Some(parameter), value)?);
                ensure!(earlier.is_none(), "line {line}: give t_ex_k or, with a density, t_kin_k, but not both");
            } else if let Some(choice) = choice.filter(|&choice| (choice, table) != (Choice::Zone, Some(ZONE))) {
                row.choices.insert(choice, (line, text_of(value.get_ref())));
            } else if key == "foreground" && table.is_none_or(|table| table == COMPONENT) {
                let neither = || format!("line {line}: foreground is true or false");
                row.foreground = value.get_ref().as_bool().with_context(neither)?;
            } else {
                let known = Parameter::all().map(Parameter::name).chain(Choice::ALL.map(|choice| choice.name().into()));
                let known: Vec<String> = known.filter(|key| home(key).is_none_or(|home| Some(home) == table)).collect();
                bail!(
                    "line {line}: {key} is no key of {}, which takes {}",
                    table.unwrap_or(COMPONENT),
                    known.join(", ")
                );
            }
        }
        Ok(row)
    }

    /// Of a parameter or, given none, of a ratio.
    fn number(&mut self, parameter: Option<Parameter>, value: &Spanned<Value>) -> Result<Number> {
        let (line, name) = (self.line(value.span()), value.get_ref().as_str().unwrap_or_default().trim());
        let Some(named) = self.parameters.get(name) else { return number(line, parameter, value.get_ref()) };
        let (key, plausible) = kind(parameter);
        let (first, its) = self.kinds.entry(name.into()).or_insert((key.clone(), plausible)).clone();
        ensure!(its == plausible, "line {line}: {name} cannot be both a {first} and a {key}");
        let own = number(self.line(named.span()), parameter, named.get_ref())?;
        ensure!(own.tie.is_none(), "line {}: a named parameter cannot be tied; use its name in both places", own.line);
        Ok(Number { shared: Some(Shared::Named(name.into())), ..own })
    }
}

impl Row {
    fn zone(&self) -> Option<u16> {
        self.choices.get(&Choice::Zone)?.1.parse().ok()
    }

    /// One that `is_apart` takes only the continuum from the source.
    fn inherit(&mut self, source: &Self, zones: &BTreeMap<u16, Self>, is_apart: bool) -> Result<()> {
        let stated = self.choices.get(&Choice::Zone).map(|_| self.zone());
        let zone = stated.unwrap_or(source.zone().filter(|_| !is_apart)).and_then(|number| zones.get(&number));
        let givers = zone.map(|zone| (zone, true)).into_iter().chain([(source, !is_apart)]);
        for (giver, gives_gas) in givers.clone() {
            for (&choice, text) in giver.choices.iter().filter(|own| gives_gas || home(own.0.name()).is_some()) {
                self.choices.entry(choice).or_insert_with(|| text.clone());
            }
        }
        let profile = self.choices.get(&Choice::Profile).and_then(|(_, text)| text.parse::<Profile>().ok());
        let has_horn = profile.unwrap_or_default().horn_mut().is_some();
        for (giver, gives_gas) in givers {
            for (&parameter, number) in giver.numbers.iter().filter(|own| gives_gas || home(&own.0.name()).is_some()) {
                if let (Entry::Vacant(place), true) =
                    (self.numbers.entry(parameter), has_horn || parameter != Parameter::Horn)
                {
                    place.insert(number.clone());
                }
            }
        }
        if self.foreground {
            self.numbers.remove(&Parameter::Size);
        }
        self.component().map(drop)
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

fn number(line: usize, parameter: Option<Parameter>, value: &Value) -> Result<Number> {
    let (text, (key, _)) = (text_of(value), kind(parameter));
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower.split_whitespace().collect();
    let numbers: Vec<f64> = words.iter().filter_map(|word| word.parse().ok()).collect();
    match (&words[..], &numbers[..]) {
        ([_], &[value]) => Number::checked(line, parameter, value, Constraint::Free),
        (["fixed", _] | [_, "fixed"], &[value]) => Number::checked(line, parameter, value, Constraint::Fixed),
        ([_, "within", _, _], &[value, low, high]) => {
            let number = Number::checked(line, parameter, value, Constraint::Within([low, high]))?;
            let [shown, least, most] = [value, low, high].map(short);
            ensure!(
                (low..=high).contains(&value),
                "line {line}: {key} is {shown}, which is not from {least} to {most}"
            );
            Ok(number)
        }
        (["as", _, ..], _) => {
            let mut words: Vec<&str> = text.split_whitespace().skip(1).collect();
            let nth = words[1..].last().and_then(|word| word.parse::<usize>().ok());
            words.truncate(words.len() - usize::from(nth.is_some()));
            let nth =
                nth.unwrap_or(1).checked_sub(1).with_context(|| format!("line {line}: components count from 1"))?;
            Ok(Number { tie: Some((words.join(" "), nth)), ..Number::free(line, f64::NAN) })
        }
        _ => bail!(
            r#"line {line}: {key} = {value} is not of the form 150, "fixed 150", "150 within 100 200" or "as CH3CN 1", nor a name under [parameters]"#
        ),
    }
}
