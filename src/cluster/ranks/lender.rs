//! Lends a rank's own tasks to the ranks that compute for it, and passes on what comes back.

use super::wire::{Loan, Message, Wire};
use crate::cluster::Cluster;
use crate::cluster::parcel::{Key, Parcel};
use crate::cluster::queue::{Backlog, News, Tracker, Work};
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// The most tasks that a rank holds for each of its threads.
const DEEPEST_PREFETCH: usize = 8;

/// What has been sent to another rank.
#[derive(Default)]
struct Link {
    rank: usize,
    threads: usize,
    /// With their weights.
    lent: HashMap<u64, (Arc<Tracker>, u64)>,
    parcels: HashMap<Key, Weak<Parcel>>,
}

impl Link {
    /// A rank holds tasks in reserve, so that its threads never wait for the network; but only up to half its
    /// share of the backlog, so that no task is stuck there while other threads are idle.
    fn can_prefetch(&self, backlog: Backlog, slots: usize) -> bool {
        let held: u128 = self.lent.values().map(|&(_, weight)| u128::from(weight)).sum();
        self.lent.len() < DEEPEST_PREFETCH * self.threads
            && backlog.tasks > slots
            && 2 * (held + u128::from(backlog.next_weight)) * slots as u128 <= backlog.weight * self.threads as u128
    }

    fn lend(&mut self, wire: &mut Wire, work: Work) -> Result<()> {
        let parcels = work.parcels.expect("a rank's own tasks have parcels");
        for parcel in &parcels {
            if self.parcels.insert(parcel.key, Arc::downgrade(parcel)).is_none() {
                wire.send(self.rank, &Message::Loan(Loan::Keep(parcel.key)))?;
                wire.send_bytes(self.rank, parcel.bytes.clone())?;
            }
        }
        let (ticket, scene) = (work.tracker.ticket, parcels.map(|parcel| parcel.key));
        self.lent.insert(ticket, (work.tracker, work.weight));
        let run = Loan::Run { ticket, scene, kind: work.task.name().into(), task: work.task.encode()? };
        wire.send(self.rank, &Message::Loan(run))
    }

    /// Has the rank drop the tasks and scenes that are no longer wanted.
    fn tidy(&mut self, wire: &mut Wire) -> Result<()> {
        for (ticket, _) in self.lent.extract_if(|_, (tracker, _)| tracker.cancelled.load(Relaxed)) {
            wire.send(self.rank, &Message::Loan(Loan::Cancel(ticket)))?;
        }
        for (key, _) in self.parcels.extract_if(|_, parcel| parcel.strong_count() == 0) {
            wire.send(self.rank, &Message::Loan(Loan::Forget(key)))?;
        }
        Ok(())
    }
}

pub struct Lender<'a> {
    cluster: &'a Cluster,
    links: BTreeMap<usize, Link>,
    snapshots_asked: u64,
}

impl<'a> Lender<'a> {
    pub fn new(cluster: &'a Cluster, ranks: impl Iterator<Item = usize>) -> Self {
        let mut lender = Self { cluster, links: BTreeMap::new(), snapshots_asked: 0 };
        lender.add(ranks);
        lender
    }

    /// More ranks to lend to.
    pub fn add(&mut self, ranks: impl IntoIterator<Item = usize>) {
        let threads = &self.cluster.placement.threads;
        self.links
            .extend(ranks.into_iter().map(|rank| (rank, Link { rank, threads: threads[rank], ..Link::default() })));
        self.cluster.slots.store(self.ranks().chain([self.cluster.rank]).map(|rank| threads[rank]).sum(), Relaxed);
    }

    pub fn ranks(&self) -> impl Iterator<Item = usize> {
        self.links.keys().copied()
    }

    pub fn has_tasks_out(&self) -> bool {
        self.links.values().any(|link| !link.lent.is_empty())
    }

    pub fn hear(&mut self, rank: usize, ticket: u64, news: News) {
        let Some(link) = self.links.get_mut(&rank) else { return };
        let is_over = !matches!(news, News::Snapshot(_));
        if let Some((tracker, _)) = link.lent.get(&ticket) {
            tracker.tell(news);
        }
        if is_over {
            link.lent.remove(&ticket);
        }
    }

    /// Sends all that there is to send.
    pub fn speak(&mut self, wire: &mut Wire) -> Result<()> {
        self.links.values_mut().try_for_each(|link| link.tidy(wire))?;
        self.hand_out(wire)?;
        let asked = self.cluster.queue.snapshots_asked();
        if std::mem::replace(&mut self.snapshots_asked, asked) != asked {
            let mut busy = self.links.values().filter(|link| !link.lent.is_empty());
            busy.try_for_each(|link| wire.send(link.rank, &Message::Loan(Loan::Snapshot)))?;
        }
        Ok(())
    }

    /// Deals one task at a time round the ranks: first to idle threads, then as reserves.
    fn hand_out(&mut self, wire: &mut Wire) -> Result<()> {
        let (queue, slots) = (&self.cluster.queue, self.cluster.slots());
        for prefetching in [false, true] {
            let mut dealing = true;
            while std::mem::take(&mut dealing) {
                for link in self.links.values_mut().filter(|link| prefetching || link.lent.len() < link.threads) {
                    if let Some(work) = queue.lend(|backlog| !prefetching || link.can_prefetch(backlog, slots)) {
                        link.lend(wire, work)?;
                        dealing = true;
                    }
                }
            }
        }
        Ok(())
    }
}
