//! Tells what kind of catalogue a path holds, and indexes it.

use super::index::Index;
use super::tables::{self, Table};
use super::{pickett, sqlite};
use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// Enough to hold a partition table's header.
const HEAD_BYTES: u64 = 1 << 13;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Database,
    Lines,
    Table,
    Folder,
}

/// An index for each path but the partition tables, which serve all `.cat` files among them.
pub fn open_all(paths: &[PathBuf], cache: &Path) -> Result<Vec<(PathBuf, Index)>> {
    let failure = |path: &Path| format!("cannot read the catalogue {}", path.display());
    let kinds =
        paths.iter().map(|path| Ok((path, kind(path).with_context(|| failure(path))?))).collect::<Result<Vec<_>>>()?;
    let given: Vec<PathBuf> =
        kinds.iter().filter(|(_, kind)| *kind == Kind::Table).map(|(path, _)| path.into()).collect();
    if let Some(table) =
        given.first().filter(|_| kinds.iter().all(|(_, kind)| matches!(kind, Kind::Table | Kind::Database)))
    {
        bail!(
            "{} is a partition table, which serves only .cat files: give those, or their folder, as catalogues too",
            table.display()
        );
    }
    let open = |path: &Path, kind| match kind {
        Kind::Database => open_database(path, cache),
        Kind::Folder => open_pickett(path, cat_files(path)?, path, &given, cache),
        _ => {
            let index = open_pickett(path, vec![path.into()], path.parent().unwrap_or(path), &given, cache)?;
            match index.records().iter().find_map(|record| record.partition.as_ref().err()) {
                Some(fault) => bail!("{fault}"),
                None => Ok(index),
            }
        }
    };
    let sources = kinds.into_iter().filter(|(_, kind)| *kind != Kind::Table);
    sources.map(|(path, kind)| Ok((path.clone(), open(path, kind).with_context(|| failure(path))?))).collect()
}

fn kind(path: &Path) -> Result<Kind> {
    let meta = fs::metadata(path).context("check the path, or run `spectuner-mpi catalog fetch` and leave it out")?;
    if meta.is_dir() {
        return Ok(Kind::Folder);
    }
    ensure!(meta.is_file(), "it is neither a file nor a folder");
    let mut head = Vec::new();
    // Text in UTF-16 is decoded; other bytes pass as they are.
    DecodeReaderBytes::new(File::open(path)?).take(HEAD_BYTES).read_to_end(&mut head)?;
    ensure!(!head.is_empty(), "it is empty");
    Ok(if head.starts_with(sqlite::MAGIC) || head.starts_with(sqlite::GZIP_MAGIC) {
        Kind::Database
    } else if has_table_name(path) || tables::is_table(&String::from_utf8_lossy(&head)) {
        Kind::Table
    } else {
        Kind::Lines
    })
}

fn has_table_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| tables::NAMES.iter().any(|table| name.eq_ignore_ascii_case(table)))
}

fn open_database(path: &Path, cache: &Path) -> Result<Index> {
    // SQLite keeps recent changes in a log beside the database.
    let mut log = path.canonicalize()?.into_os_string();
    log.push("-wal");
    let mut sources = vec![path.to_path_buf()];
    sources.extend(fs::metadata(&log).is_ok_and(|meta| meta.len() > 0).then(|| log.into()));
    Index::open(path, &sources, cache, |builder| sqlite::read(path, builder))
}

/// In falling order of name, which puts a molecule's CDMS entry before its JPL one.
fn cat_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|item| Ok(item?.path())).collect::<Result<Vec<_>>>()?;
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("cat")) && file.is_file());
    files.retain(|file| !has_table_name(file) && !is_hidden(file));
    ensure!(!files.is_empty(), "it is a folder with no .cat file in it");
    files.sort_by(|a, b| b.cmp(a));
    Ok(files)
}

/// The catalogues' own tables, and then any text file that is one.
fn tables_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_text = |file: &Path| {
        file.extension().is_some_and(|end| ["txt", "html", "dat"].iter().any(|text| end.eq_ignore_ascii_case(text)))
    };
    let has_rows = |file: &Path| File::open(file).is_ok_and(|file| tables::read(file).is_ok());
    let mut files =
        fs::read_dir(Path::new(".").join(folder))?.map(|item| Ok(item?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        has_table_name(file) || (is_text(file) && kind(file).is_ok_and(|kind| kind == Kind::Table) && has_rows(file))
    });
    files.sort_by_key(|file| (!has_table_name(file), file.clone()));
    Ok(files)
}

/// A row of a table that was given replaces one of a table in the folder.
fn open_pickett(path: &Path, files: Vec<PathBuf>, folder: &Path, given: &[PathBuf], cache: &Path) -> Result<Index> {
    let table_files = [tables_in(folder)?, given.to_vec()].concat();
    Index::open(path, &[&files[..], &table_files].concat(), cache, |builder| {
        let mut table = Table::new();
        for file in &table_files {
            table.extend(tables::read(File::open(file)?).with_context(|| format!("in {}", file.display()))?);
        }
        for file in &files {
            let outcome = pickett::read(File::open(file)?, &table, builder);
            if file == path { outcome? } else { outcome.with_context(|| format!("in {}", file.display()))? }
        }
        Ok(())
    })
}
