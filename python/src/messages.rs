//! Keeps the library's log for Python to collect, so that no thread that computes has to wait for the GIL.

use log::{Level, LevelFilter, Log, Metadata, Record};
use std::sync::Mutex;

static WAITING: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

struct Collector;

impl Log for Collector {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("spectuner_mpi")
    }

    fn log(&self, record: &Record) {
        // As Python's `logging` numbers them.
        let level = match record.level() {
            Level::Error => 40,
            Level::Warn => 30,
            _ => 20,
        };
        if self.enabled(record.metadata()) {
            WAITING.lock().unwrap().push((level, record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// It is not called on import, since the command writes a log of its own.
pub fn collect() {
    if log::set_logger(&Collector).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

pub fn take() -> Vec<(u8, String)> {
    std::mem::take(&mut WAITING.lock().unwrap())
}
