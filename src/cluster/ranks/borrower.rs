//! Queues the tasks that another rank lends, and sends back what becomes of them.

use super::wire::{Loan, Message, Wire};
use crate::cluster::kinds;
use crate::cluster::parcel::Key;
use crate::cluster::queue::{Listener, News, Queue, Tracker, Work};
use crate::executor::Received;
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};

struct Outbox {
    news: mpsc::Sender<(u64, News)>,
    mpi_thread: Thread,
}

impl Listener for Outbox {
    fn hear(&self, ticket: u64, news: News) {
        // Nobody listens once the rank has been dismissed.
        let _ = self.news.send((ticket, news));
        self.mpi_thread.unpark();
    }
}

/// What one lender has sent.
pub struct Borrower {
    lender: usize,
    outbox: Arc<Outbox>,
    outgoing: mpsc::Receiver<(u64, News)>,
    kept: HashMap<Key, Received>,
    /// The key of the lender's next message, if that is a part of a scene.
    coming: Option<Key>,
    trackers: HashMap<u64, Arc<Tracker>>,
}

impl Borrower {
    pub fn new(lender: usize) -> Self {
        let (news, outgoing) = mpsc::channel();
        let outbox = Arc::new(Outbox { news, mpi_thread: thread::current() });
        Self { lender, outbox, outgoing, kept: HashMap::new(), coming: None, trackers: HashMap::new() }
    }

    /// Keeps the bytes if they are the part of a scene that was announced, and otherwise gives them back.
    pub fn intercept(&mut self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let Some(key) = self.coming.take() else { return Some(bytes) };
        self.kept.insert(key, Received::new(bytes));
        None
    }

    pub fn hear(&mut self, loan: Loan, queue: &Arc<Queue>) -> Result<()> {
        match loan {
            Loan::Keep(key) => self.coming = Some(key),
            Loan::Forget(key) => _ = self.kept.remove(&key),
            Loan::Run { ticket, scene, kind, task } => {
                let [forward, background] = self.kept.get_disjoint_mut(scene.each_ref());
                let scene = forward.zip(background).context("a task came before its scene")?;
                let task = (kinds::decoder(&kind)?.decode)(&task, scene.into())?;
                let tracker = Tracker::new(ticket, self.outbox.clone());
                self.trackers.insert(ticket, tracker.clone());
                queue.push(vec![Work { tracker, task, weight: 0, parcels: None }]);
            }
            Loan::Cancel(ticket) => {
                _ = self.trackers.remove(&ticket).inspect(|task| task.cancelled.store(true, Relaxed))
            }
            Loan::Snapshot => queue.ask_for_snapshots(),
        }
        Ok(())
    }

    /// Sends all that there is to send.
    pub fn speak(&mut self, wire: &mut Wire) -> Result<()> {
        for (ticket, news) in self.outgoing.try_iter() {
            if !matches!(news, News::Snapshot(_)) {
                self.trackers.remove(&ticket);
            }
            wire.send(self.lender, &Message::About(ticket, news))?;
        }
        Ok(())
    }
}
