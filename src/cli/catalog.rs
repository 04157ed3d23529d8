//! `spectuner-mpi catalog`.

use super::frequency::range_mhz;
use crate::catalog::{self, Catalog, Entry, Line, Record, fetch};
use crate::settings::Selection;
use crate::store::Table;
use anyhow::{Result, ensure};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Download the CDMS database, single CDMS and JPL entries, or collision rates, for later runs to use
    Fetch {
        /// Tags of single entries, such as 28503 (CDMS) or 28001 (JPL) [default: the whole database]
        #[arg(value_name = "TAG", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..1_000_000))]
        tags: Vec<u32>,
        /// Names of LAMDA's files of collision rates, such as co, hco+ or oh2co-h2
        #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 1.., conflicts_with = "tags")]
        rates: Vec<String>,
        /// Another address for the database, or for the folder that holds the entries and their table, or the rates
        #[arg(long, value_name = "URL")]
        url: Option<String>,
    },
    /// List the entries, with their number of lines and their origin
    List(Search),
    /// List lines in ascending order of frequency
    Lines(LineSearch),
}

#[derive(Debug, clap::Args)]
struct LineSearch {
    #[command(flatten)]
    search: Search,
    /// Only lines with an upper level below this
    #[arg(long, value_name = "K")]
    max_e_up_k: Option<f64>,
    /// Only lines with an Einstein A above this
    #[arg(long, value_name = "PER_S")]
    min_einstein_a: Option<f64>,
}

#[derive(Debug, clap::Args)]
struct Search {
    /// Formulas, chemical names or entry names, or `common` [default: all]
    #[arg(value_name = "SPECIES")]
    species: Vec<String>,
    /// Only rest frequencies in this range: MHz, or with a unit, as in 230.5GHz,230.6GHz
    #[arg(long, value_name = "LOW,HIGH", value_parser = range_mhz)]
    range: Option<[f64; 2]>,
    /// A catalogue; repeat to lay one on top of another [default: the one from `catalog fetch`]
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
}

impl Search {
    fn selection(&self) -> Selection {
        if self.species.is_empty() { Selection::All } else { Selection::parse(&self.species) }
    }

    fn records(&self) -> Result<Vec<Record>> {
        let mut records = Catalog::open(&self.catalog)?.records_in(&self.selection(), self.range)?;
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(records)
    }
}

impl LineSearch {
    fn entries(&self) -> Result<Vec<Entry>> {
        let Search { species, range, catalog } = &self.search;
        ensure!(!species.is_empty() || range.is_some(), "name a species, or give --range LOW,HIGH");
        Catalog::open(catalog)?.entries(&self.search.selection(), &[range.unwrap_or([0.0, f64::MAX])])
    }

    /// Each after its entry's name.
    fn lines<'a>(&self, entries: &'a [Entry]) -> Vec<(&'a String, &'a Line)> {
        let (max_e_up_k, min_einstein_a) =
            (self.max_e_up_k.unwrap_or(f64::INFINITY), self.min_einstein_a.unwrap_or(0.0));
        let mut lines: Vec<_> =
            entries.iter().flat_map(|entry| entry.lines.iter().map(move |line| (&entry.name, line))).collect();
        lines.retain(|(_, line)| line.e_up_k() <= max_e_up_k && line.einstein_a >= min_einstein_a);
        lines.sort_by(|a, b| a.1.rest_mhz.total_cmp(&b.1.rest_mhz));
        lines
    }
}

/// What `list` or `lines` would print.
pub fn table(args: &Args) -> Result<Table<'static>> {
    Ok(match &args.action {
        Action::Fetch { .. } => anyhow::bail!("fetch gives no table"),
        Action::List(search) => {
            let records = search.records()?;
            Table::default()
                .text("species", records.iter().map(|record| record.name.clone()))
                .counts("lines", records.iter().map(|record| record.lines))
                .numbers("from_mhz", records.iter().map(|record| record.range_mhz[0]))
                .numbers("to_mhz", records.iter().map(|record| record.range_mhz[1]))
                .text("origin", records.iter().map(|record| record.origin.clone()))
        }
        Action::Lines(search) => line_table(&search.lines(&search.entries()?)),
    })
}

/// A row for each line, which comes after its entry's name.
pub fn line_table(lines: &[(&String, &Line)]) -> Table<'static> {
    let each = |value: fn(&Line) -> f64| lines.iter().map(move |(_, line)| value(line));
    Table::default()
        .text("species", lines.iter().map(|&(name, _)| name.clone()))
        .numbers("rest_mhz", each(|line| line.rest_mhz))
        .numbers("rest_uncertainty_mhz", each(|line| line.uncertainty_mhz).map(|mhz| (mhz > 0.0).then_some(mhz)))
        .text("quantum_numbers", lines.iter().map(|(_, line)| line.label.clone()))
        .numbers("e_up_k", each(Line::e_up_k))
        .numbers("einstein_a_hz", each(|line| line.einstein_a))
        .numbers("g_up", each(|line| line.g_up))
}

pub fn run(args: Args) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    match args.action {
        Action::Fetch { tags, rates, url } if rates.is_empty() => download(&tags, url.as_deref(), &mut out)?,
        Action::Fetch { rates, url, .. } => download_rates(&rates, url.as_deref(), &mut out)?,
        Action::List(search) => list(&search, &mut out)?,
        Action::Lines(search) => lines(&search.lines(&search.entries()?), &mut out)?,
    }
    Ok(out.flush()?)
}

fn download(tags: &[u32], url: Option<&str>, out: &mut impl Write) -> Result<()> {
    let cache = catalog::cache_folder();
    let mut announce = |path: PathBuf| -> Result<()> {
        // Opening it now spares the first run the indexing.
        let catalog = Catalog::open(std::slice::from_ref(&path))?;
        let what = match catalog.records().collect::<Vec<_>>()[..] {
            [one] => one.name.clone(),
            ref all => format!("{} entries", all.len()),
        };
        let lines: usize = catalog.records().map(|record| record.lines).sum();
        writeln!(out, "{}: {what} with {lines} lines, used by runs that name no catalogue", path.display())?;
        Ok(out.flush()?)
    };
    if tags.is_empty() {
        return announce(fetch::database(url.unwrap_or(fetch::DATABASE_URL), &cache)?);
    }
    tags.iter().try_for_each(|&tag| announce(fetch::entry(tag, url, &cache)?))
}

fn download_rates(names: &[String], url: Option<&str>, out: &mut impl Write) -> Result<()> {
    for name in names {
        let (path, rates) = fetch::rates(name, url, &catalog::cache_folder())?;
        let partners: Vec<&str> = rates.tables.iter().map(|table| table.partner.name()).collect();
        let (levels, lines) = (rates.levels.len(), rates.transitions.len());
        writeln!(out, "{}: {levels} levels and {lines} lines, with {}", path.display(), partners.join(" and "))?;
        out.flush()?;
    }
    Ok(())
}

fn list(search: &Search, out: &mut impl Write) -> Result<()> {
    let records = search.records()?;
    ensure!(!records.is_empty(), "no entry meets these conditions (frequencies with no unit are in MHz)");
    let width = records.iter().map(|record| record.name.chars().count()).fold(5, usize::max);
    writeln!(out, "{:width$} {:>8} {:>13} {:>13}  origin", "entry", "lines", "from_mhz", "to_mhz")?;
    for Record { name, lines, range_mhz: [low, high], origin, partition, unusable } in records {
        let of_q = partition.map_or_else(|fault| Some(format!("cannot be used: {fault}")), |table| table.mended);
        let of_rows = (unusable > 0).then(|| format!("{unusable} rows are left out"));
        let fault: String = of_q.into_iter().chain(of_rows).map(|fault| format!(" ({fault})")).collect();
        writeln!(out, "{name:width$} {lines:>8} {low:>13.3} {high:>13.3}  {origin}{fault}")?;
    }
    Ok(())
}

fn lines(lines: &[(&String, &Line)], out: &mut impl Write) -> Result<()> {
    ensure!(!lines.is_empty(), "no line meets these conditions (frequencies with no unit are in MHz)");
    let width = lines.iter().map(|(name, _)| name.chars().count()).fold(5, usize::max);
    writeln!(
        out,
        "{:>14}  {:width$} {:>9} {:>11} {:>5} {:>15}  transition",
        "rest_mhz", "entry", "e_up_k", "einstein_a", "g_up", "uncertainty_mhz"
    )?;
    for (name, line) in lines {
        writeln!(
            out,
            "{:>14.4}  {name:width$} {:>9.2} {:>11.4e} {:>5} {:>15.4}  {}",
            line.rest_mhz,
            line.e_up_k(),
            line.einstein_a,
            line.g_up,
            line.uncertainty_mhz,
            line.label
        )?;
    }
    Ok(())
}
