//! How a program that calls the library follows a job and stops it, in place of a terminal and signals.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Watcher>>> = const { RefCell::new(None) };
}

/// Lets one thread follow and stop the work that another does inside [`Watcher::watch`].
#[derive(Debug, Default)]
pub struct Watcher {
    pub(super) stopped: Arc<AtomicBool>,
    progress: Mutex<(String, u64, u64)>,
}

impl Watcher {
    /// Does some work on this thread. Its jobs start no MPI, handle no signals and draw no progress bar.
    pub fn watch<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Watcher>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// The job soon fails with [`crate::ErrorKind::Interrupted`]. If it has a folder, its work is saved there.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
    }

    /// The name of the job's present phase, and how many of its tasks are done, out of how many so far.
    pub fn progress(&self) -> (String, u64, u64) {
        self.progress.lock().unwrap().clone()
    }

    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(super) fn show(&self, phase: &str, done: u64, total: u64) {
        *self.progress.lock().unwrap() = (phase.into(), done, total);
    }
}
