//! Reads a database in the CDMS and XCLASS schema, gzipped or not.

use super::index::Builder;
use super::{Line, Tabulated};
use crate::physics::K_PER_WAVENUMBER;
use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
pub const GZIP_MAGIC: &[u8; 2] = b"\x1f\x8b";
/// The most that a gzipped database may unpack to: many times the official one.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;

/// The first bytes of a stream, fewer if it is shorter.
fn head(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(MAGIC.len() as u64).read_to_end(&mut head)?;
    Ok(head)
}

pub fn read(path: &Path, builder: &mut Builder) -> Result<()> {
    if !head(File::open(path)?)?.starts_with(GZIP_MAGIC) {
        return read_plain(path, builder);
    }
    let mut stream = MultiGzDecoder::new(File::open(path)?).take(MAX_UNPACKED_BYTES);
    let cut_short = "cannot unpack it: it is damaged or cut short (download it again), or the disk is full";
    ensure!(head(&mut stream).context(cut_short)? == MAGIC, "it is gzipped, but holds no SQLite database");
    let mut plain = tempfile::NamedTempFile::new_in(&builder.scratch)?;
    io::copy(&mut io::BufReader::with_capacity(1 << 20, MAGIC.chain(&mut stream)), &mut plain).context(cut_short)?;
    ensure!(stream.limit() > 0, "it unpacks to more than {} GB", MAX_UNPACKED_BYTES >> 30);
    read_plain(plain.path(), builder)
}

fn read_plain(path: &Path, builder: &mut Builder) -> Result<()> {
    let database =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    let mut partitions = partitions(&database)?;
    let columns = columns(&database, "Transitions")?;
    let has = |name: &str| columns.iter().any(|column| column.eq_ignore_ascii_case(name));
    let needed = ["T_Name", "T_Frequency", "T_EinsteinA", "T_EnergyLower", "T_UpperStateDegeneracy"];
    if let Some(missing) = needed.iter().find(|name| !has(name)) {
        bail!("its table Transitions has no column {missing}: give a database in the CDMS schema");
    }
    let optional = ["T_UpperStateQuantumNumbers", "T_LowerStateQuantumNumbers", "T_Uncertainty"]
        .map(|name| if has(name) { name } else { "NULL" });
    let mut query =
        database.prepare(&format!("SELECT {}, {} FROM Transitions", needed.join(", "), optional.join(", ")))?;
    let mut rows = query.query([])?;
    let mut entries: HashMap<String, usize> = HashMap::new();
    while let Some(row) = rows.next().context(DAMAGED)? {
        let name = text(row, 0);
        if name.is_empty() || name.contains("RRL") {
            continue;
        }
        let entry = entries.get(name).copied().unwrap_or_else(|| {
            let missing = || (String::new(), Err("it has no row in the table Partitionfunctions".into()));
            let (origin, partition) = partitions.remove(name).unwrap_or_else(missing);
            let entry = builder.add_entry(super::state::complete(name), origin, partition);
            entries.insert(name.into(), entry);
            entry
        });
        let line = Line {
            rest_mhz: number(row, 1),
            uncertainty_mhz: number(row, 7),
            einstein_a: number(row, 2),
            e_low_k: number(row, 3) * K_PER_WAVENUMBER,
            g_up: number(row, 4),
            label: super::label::tidied(text(row, 5), text(row, 6)),
        };
        builder.add_line(entry, line)?;
    }
    ensure!(!entries.is_empty(), "its table Transitions holds no line of a molecule");
    Ok(())
}

const DAMAGED: &str = "it is damaged or cut short: copy or download it again";

/// An entry's origin and partition function.
type Described = (String, Result<Tabulated, String>);

fn partitions(database: &Connection) -> Result<HashMap<String, Described>> {
    let columns = columns(database, "Partitionfunctions")?;
    let find = |name: &str| columns.iter().position(|column| column.eq_ignore_ascii_case(name));
    let name = find("PF_Name").context("its table Partitionfunctions has no column PF_Name")?;
    let comment = find("PF_Comment");
    // The column PF_9_375 holds Q at 9.375 K.
    let temp_k = |column: &str| column.get(3..)?.replace('_', ".").parse::<f64>().ok();
    let temps_k: Vec<(usize, f64)> =
        columns.iter().enumerate().filter_map(|(at, column)| Some((at, temp_k(column)?))).collect();
    let mut partitions: HashMap<String, Described> = HashMap::new();
    let mut query = database.prepare("SELECT * FROM Partitionfunctions")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next().context(DAMAGED)? {
        let partition = Tabulated::new(temps_k.iter().map(|&(at, temp_k)| (temp_k, number(row, at))));
        if partitions.get(text(row, name)).is_none_or(|(_, earlier)| earlier.is_err()) {
            partitions.insert(text(row, name).into(), (comment.map_or("", |at| text(row, at)).into(), partition));
        }
    }
    Ok(partitions)
}

fn columns(database: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = database.prepare("SELECT name FROM pragma_table_xinfo(?1) WHERE hidden != 1").context(DAMAGED)?;
    let columns: Vec<String> =
        query.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>().context(DAMAGED)?;
    ensure!(!columns.is_empty(), "it has no table {table}: give a database in the CDMS schema");
    Ok(columns)
}

fn text<'a>(row: &'a Row, column: usize) -> &'a str {
    row.get_ref_unwrap(column).as_str().unwrap_or_default().trim()
}

/// NaN where the cell holds no number.
fn number(row: &Row, column: usize) -> f64 {
    match row.get_ref_unwrap(column) {
        ValueRef::Real(value) => value,
        ValueRef::Integer(value) => value as f64,
        _ => text(row, column).parse().unwrap_or(f64::NAN),
    }
}
