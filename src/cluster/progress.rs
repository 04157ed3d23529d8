//! A progress bar on a terminal, and plain lines in a batch job's log.

use super::Watcher;
use super::task_table::TaskTable;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(5);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

thread_local! {
    /// Starts each message of this thread, where several surveys share one log.
    pub static PREFIX: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Standard error, for messages that must not be tangled with the bars.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A method does not know ahead how many tasks it will need, so this counts those of the present phase.
pub(super) struct Progress {
    bar: ProgressBar,
    watcher: Option<Arc<Watcher>>,
    prefix: String,
    phase: String,
    finished_before_phase: u64,
    last_line: Instant,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos:>5}/{len:5} {wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        let watcher = Watcher::current();
        let is_drawn = watcher.is_none() && log::log_enabled!(log::Level::Info);
        let bar = if is_drawn { BARS.add(bar) } else { ProgressBar::hidden() };
        let prefix = PREFIX.with_borrow(String::clone);
        Self { bar, watcher, prefix, phase: String::new(), finished_before_phase: 0, last_line: Instant::now() }
    }

    pub fn follow(&mut self, table: &TaskTable) {
        let states = table.lock();
        let (phase, finished, open) = (states.phase.clone(), states.finished_count, states.open.len() as u64);
        drop(states);
        if phase != self.phase {
            self.bar.set_message(format!("{}{phase}", self.prefix));
            (self.phase, self.finished_before_phase) = (phase, finished);
        }
        let done = finished - self.finished_before_phase;
        self.watcher.iter().for_each(|watcher| watcher.show(&self.phase, done, done + open));
        self.bar.update(|bar| {
            bar.set_len(done + open);
            bar.set_pos(done);
        });
        if self.bar.is_hidden() && self.last_line.elapsed() >= PLAIN_LINE_EVERY {
            self.last_line = Instant::now();
            let seconds = self.bar.elapsed().as_secs();
            log::info!("{}{seconds} s: {}: {done} of {} tasks", self.prefix, self.phase, done + open);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
