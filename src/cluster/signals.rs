//! SIGINT, SIGTERM and SIGUSR1 all mean: save what is done, and stop.

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::flag;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// By default none is ever received.
#[derive(Default)]
pub struct Signals {
    received: Arc<AtomicBool>,
    /// With no work to save, SIGINT and SIGTERM end the process at once, as they usually do.
    nothing_to_save: Arc<AtomicBool>,
    shields: Mutex<usize>,
}

impl Signals {
    pub fn install() -> Result<Self> {
        let (received, nothing_to_save) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, nothing_to_save.clone())?;
        }
        for signal in [SIGINT, SIGTERM, SIGUSR1] {
            flag::register(signal, received.clone())?;
        }
        // A file that outgrows `ulimit -f` is then an error like a full disk, not a core dump.
        flag::register(SIGXFSZ, Arc::default())?;
        Ok(Self { received, nothing_to_save, shields: Mutex::new(0) })
    }

    /// If this thread has a watcher: its request to stop, in the place of a signal.
    pub fn of_watcher() -> Option<Self> {
        Some(Self { received: super::Watcher::current()?.stopped.clone(), ..Self::default() })
    }

    pub fn received(&self) -> bool {
        self.received.load(SeqCst)
    }

    /// For a signal that another rank received.
    pub fn raise(&self) {
        self.received.store(true, SeqCst);
    }

    /// While it lives, a signal is only noted.
    pub fn shield(&self) -> Shield<'_> {
        self.count_shields(1);
        Shield(self)
    }

    fn count_shields(&self, change: isize) {
        let mut shields = self.shields.lock().unwrap();
        *shields = shields.saturating_add_signed(change);
        self.nothing_to_save.store(*shields == 0, SeqCst);
    }
}

pub struct Shield<'a>(&'a Signals);

impl Drop for Shield<'_> {
    fn drop(&mut self) {
        self.0.count_shields(-1);
    }
}
