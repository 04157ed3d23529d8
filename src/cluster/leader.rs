//! Rank 0's MPI thread: lends tasks to the other ranks and passes on what comes back.

use super::Cluster;
use super::queue::{Backlog, News, Slip, Work};
use super::wire::{HEARTBEAT, Key, Order, Parcel, Reply, SILENCE_LIMIT, Wire};
use anyhow::{Result, ensure};
use mpi::topology::SimpleCommunicator;
use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The most tasks that a rank holds for each of its threads.
const DEEPEST_PREFETCH: usize = 8;

/// What rank 0 knows of another rank.
#[derive(Default)]
struct Link {
    rank: usize,
    threads: usize,
    /// With their weights.
    lent: HashMap<u64, (Arc<Slip>, u64)>,
    parcels: HashMap<Key, Weak<Parcel>>,
    last_heard: Duration,
    gone: bool,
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
        let parcels = work.parcels.expect("rank 0's tasks have parcels");
        for parcel in &parcels {
            if self.parcels.insert(parcel.key, Arc::downgrade(parcel)).is_none() {
                wire.send(self.rank, &Order::Keep(parcel.key))?;
                wire.send_bytes(self.rank, parcel.bytes.clone())?;
            }
        }
        let ticket = work.slip.ticket;
        self.lent.insert(ticket, (work.slip, work.weight));
        let scene = parcels.map(|parcel| parcel.key);
        wire.send(self.rank, &Order::Run { ticket, scene, kind: work.task.name().into(), task: work.task.encode()? })
    }

    /// Has the rank drop the tasks and scenes that are no longer wanted.
    fn tidy(&mut self, wire: &mut Wire) -> Result<()> {
        for (ticket, _) in self.lent.extract_if(|_, (slip, _)| slip.cancelled.load(Ordering::Relaxed)) {
            wire.send(self.rank, &Order::Cancel(ticket))?;
        }
        for (key, _) in self.parcels.extract_if(|_, parcel| parcel.strong_count() == 0) {
            wire.send(self.rank, &Order::Forget(key))?;
        }
        Ok(())
    }

    fn hear(&mut self, reply: Reply, cluster: &Cluster) {
        match reply {
            Reply::About(ticket, news) => {
                let over = !matches!(news, News::Snapshot(_));
                if let Some((slip, _)) = self.lent.get(&ticket) {
                    slip.tell(news);
                }
                if over {
                    self.lent.remove(&ticket);
                }
            }
            Reply::Signalled => cluster.signals.raise(),
            Reply::Heartbeat => {}
            Reply::Goodbye => self.gone = true,
        }
    }
}

/// Serves until the other ranks have been dismissed, and have left.
pub fn serve(world: &SimpleCommunicator, cluster: &Cluster) -> Result<()> {
    let mut wire = Wire::new(world);
    let link = |(rank, &threads)| Link { rank, threads, ..Link::default() };
    let mut links: Vec<Link> = cluster.placement.threads.iter().enumerate().skip(1).map(link).collect();
    let (mut snapshots_asked, mut last_heartbeat) = (0, Duration::ZERO);
    while !cluster.ranks_dismissed.load(Ordering::Acquire) {
        listen(&mut wire, &mut links, cluster)?;
        links.iter_mut().try_for_each(|link| link.tidy(&mut wire))?;
        hand_out(&mut wire, &mut links, cluster)?;
        if snapshots_asked != cluster.queue.snapshots_asked() {
            snapshots_asked = cluster.queue.snapshots_asked();
            tell_all(&mut wire, &links, &Order::Snapshot)?;
        }
        if wire.uptime() > last_heartbeat + HEARTBEAT {
            last_heartbeat = wire.uptime();
            tell_all(&mut wire, &links, &Order::Heartbeat)?;
        }
        wire.nap(links.iter().any(|link| !link.lent.is_empty()));
    }
    tell_all(&mut wire, &links, &Order::Quit)?;
    while !(wire.all_sent() && links.iter().all(|link| link.gone)) {
        wire.nap(true);
        listen(&mut wire, &mut links, cluster)?;
    }
    Ok(())
}

fn listen(wire: &mut Wire, links: &mut [Link], cluster: &Cluster) -> Result<()> {
    while let Some((rank, bytes)) = wire.receive() {
        links[rank - 1].last_heard = wire.uptime();
        links[rank - 1].hear(postcard::from_bytes(&bytes)?, cluster);
    }
    for link in links {
        ensure!(
            link.gone || wire.uptime() < link.last_heard + SILENCE_LIMIT,
            "rank {} has not answered for {} s. Run the same command again to resume",
            link.rank,
            SILENCE_LIMIT.as_secs()
        );
    }
    Ok(())
}

/// Deals one task at a time round the ranks: first to idle threads, then as reserves.
fn hand_out(wire: &mut Wire, links: &mut [Link], cluster: &Cluster) -> Result<()> {
    let slots = cluster.slots();
    for prefetching in [false, true] {
        let mut dealing = true;
        while std::mem::take(&mut dealing) {
            for link in links.iter_mut().filter(|link| prefetching || link.lent.len() < link.threads) {
                if let Some(work) = cluster.queue.lend(|backlog| !prefetching || link.can_prefetch(backlog, slots)) {
                    link.lend(wire, work)?;
                    dealing = true;
                }
            }
        }
    }
    Ok(())
}

fn tell_all(wire: &mut Wire, links: &[Link], order: &Order) -> Result<()> {
    links.iter().try_for_each(|link| wire.send(link.rank, order))
}
