//! Downloads the CDMS database, single CDMS and JPL entries, and collision rates into the user's cache.

use super::index::Index;
use super::{INDEX_FOLDER, source, tables};
use crate::collisions::Rates;
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

pub const DATABASE_URL: &str =
    "https://cdms.astro.uni-koeln.de/static/cdms/download/official/cdms_sqlite__official-version__2024-01-01.db.gz";
const CDMS_URL: &str = "https://cdms.astro.uni-koeln.de/classic/entries";
const JPL_URL: &str = "https://spec.jpl.nasa.gov/ftp/pub/catalog";
const LAMDA_URL: &str = "https://home.strw.leidenuniv.nl/~moldata/datafiles";

const DATABASE_FILE: &str = "cdms.db.gz";
const ENTRIES_FOLDER: &str = "entries";
const RATES_FOLDER: &str = "rates";
/// The pause before each further attempt.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(15)];
const STALL: Duration = Duration::from_secs(60);
const MAX_BYTES: u64 = 16 << 30;

/// What has been fetched: the database, and on top of it the single entries.
pub fn fetched(cache: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(cache.join(ENTRIES_FOLDER)).into_iter().flatten().flatten();
    let mut entries: Vec<PathBuf> = folders.map(|folder| folder.path()).filter(|folder| folder.is_dir()).collect();
    entries.sort();
    Some(cache.join(DATABASE_FILE)).filter(|file| file.is_file()).into_iter().chain(entries).collect()
}

pub fn database(url: &str, cache: &Path) -> Result<PathBuf> {
    let scratch = scratch(cache)?;
    let draft = scratch.path().join(DATABASE_FILE);
    download(url, &draft, "--catalog")?;
    let index = check(&draft, url, scratch.path())?;
    let file = cache.join(DATABASE_FILE);
    fs::rename(draft, &file)?;
    // It was read in full to be checked, and need not be read again.
    if let Err(error) = index.follow(&file, &cache.join(INDEX_FOLDER)) {
        log::warn!("Cannot keep the index of the download, so it is made again: {error:#}");
    }
    Ok(file)
}

/// An entry is kept in a folder with the table of the same day, as its degeneracies and its Q change together.
pub fn entry(tag: u32, mirror: Option<&str>, cache: &Path) -> Result<PathBuf> {
    let (home, table) = if tables::is_cdms(tag) { (CDMS_URL, tables::CDMS_NAME) } else { (JPL_URL, tables::JPL_NAME) };
    let (base, name) = (mirror.unwrap_or(home).trim_end_matches('/'), format!("c{tag:06}.cat"));
    let scratch = scratch(cache)?;
    let draft = scratch.path().join("new");
    fs::create_dir(&draft)?;
    for file in [&name, table] {
        download(&format!("{base}/{file}"), &draft.join(file), "--catalog")?;
    }
    check(&draft.join(&name), &format!("{base}/{name}"), scratch.path())?;
    let folder = cache.join(ENTRIES_FOLDER).join(format!("{tag:06}"));
    fs::create_dir_all(cache.join(ENTRIES_FOLDER))?;
    if folder.exists() {
        fs::rename(&folder, scratch.path().join("old"))?;
    }
    fs::rename(draft, &folder)?;
    Ok(folder)
}

pub fn rates_folder(cache: &Path) -> PathBuf {
    cache.join(RATES_FOLDER)
}

/// Where the file that LAMDA calls `name` is kept. A formula may be typed in capitals, and `.dat` may be left out.
pub fn rates_file(name: &str, cache: &Path) -> Result<PathBuf> {
    let stem = name.trim().trim_end_matches(".dat");
    let is_plain = !stem.is_empty() && stem.chars().all(|c| c.is_ascii_alphanumeric() || "+-_@".contains(c));
    ensure!(is_plain, "{name:?} is not the name of a LAMDA file, such as co, hco+ or oh2co-h2");
    let (formula, source) = stem.split_at(stem.find('@').unwrap_or(stem.len()));
    Ok(rates_folder(cache).join(format!("{}{source}.dat", formula.to_lowercase())))
}

pub fn rates(name: &str, mirror: Option<&str>, cache: &Path) -> Result<(PathBuf, Rates)> {
    let file = rates_file(name, cache)?;
    let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let url = format!("{}/{name}", mirror.unwrap_or(LAMDA_URL).trim_end_matches('/'));
    let scratch = scratch(cache)?;
    let draft = scratch.path().join(&name);
    download(&url, &draft, "--rates")?;
    let rates =
        Rates::read(&draft).map_err(|error| anyhow!("what came from {url} is not kept: {}", error.root_cause()))?;
    fs::create_dir_all(rates_folder(cache))?;
    fs::rename(draft, &file)?;
    Ok((file, rates))
}

/// Inside the cache, so that a finished file is moved into place in one step.
fn scratch(cache: &Path) -> Result<tempfile::TempDir> {
    let made = fs::create_dir_all(cache).and_then(|()| tempfile::Builder::new().prefix("partial-").tempdir_in(cache));
    made.with_context(|| {
        format!("cannot write in {}: set {} to a folder that you can write", cache.display(), super::CACHE_VARIABLE)
    })
}

fn check(draft: &Path, url: &str, scratch: &Path) -> Result<Index> {
    let refusal = |error: anyhow::Error| {
        // The draft's folder is gone by the time that anyone reads this.
        let why = format!("{error:#}").replace(&format!("{}/", draft.parent().unwrap_or(scratch).display()), "");
        anyhow!("what came from {url} is not kept: {why}")
    };
    Ok(source::open_all(&[draft.into()], &scratch.join(INDEX_FOLDER)).map_err(refusal)?.remove(0).1)
}

/// `option` is the one with which a user can give such a file instead.
fn download(url: &str, path: &Path, option: &str) -> Result<()> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but spares clusters a large C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(STALL))
        .timeout_per_read(Some(STALL));
    let agent = config.user_agent(concat!("spectuner-mpi/", env!("CARGO_PKG_VERSION"))).build().new_agent();
    let mut pauses = PAUSES.iter();
    log::info!("Downloading {url}");
    loop {
        let Err(error) = attempt(&agent, url, path) else { return Ok(()) };
        match pauses.next().filter(|_| may_pass(&error)) {
            Some(pause) => {
                log::warn!("{error}; trying again in {pause:?}");
                std::thread::sleep(*pause);
            }
            None => {
                return Err(
                    error.context(format!("cannot download {url} (copy it by other means, and give it with {option})"))
                );
            }
        }
    }
}

fn attempt(agent: &ureq::Agent, url: &str, path: &Path) -> Result<()> {
    let body = agent.get(url).call()?.into_body();
    ensure!(body.content_length().unwrap_or(0) < MAX_BYTES, "it claims to hold over {} GB", MAX_BYTES >> 30);
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left")?;
    let bar = body.content_length().map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let mut stream = bar.wrap_read(body.into_reader()).take(MAX_BYTES);
    let mut file = io::BufWriter::new(File::create(path)?);
    let copied = io::copy(&mut stream, &mut file);
    bar.finish_and_clear();
    ensure!(copied? < MAX_BYTES, "it holds over {} GB", MAX_BYTES >> 30);
    file.flush()?;
    Ok(file.get_ref().sync_data()?)
}

/// Whether another attempt could end differently.
fn may_pass(error: &anyhow::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Protocol, StatusCode, Timeout};
    match error.downcast_ref::<ureq::Error>() {
        Some(StatusCode(code)) => matches!(code, 408 | 429 | 500..),
        Some(error) => matches!(error, Io(_) | Timeout(_) | Protocol(_) | HostNotFound | ConnectionFailed),
        None => error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| !matches!(error.kind(), StorageFull | QuotaExceeded | PermissionDenied)),
    }
}
