//! The MPI thread of every rank but 0: queues the tasks that come, and sends back what becomes of them.

use super::queue::{Listener, News, Slip, Work};
use super::wire::{HEARTBEAT, Order, Reply, SILENCE_LIMIT, Wire};
use super::{Cluster, kinds};
use crate::executor::Received;
use anyhow::{Context, Result, ensure};
use mpi::topology::SimpleCommunicator;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;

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

/// Serves until rank 0 dismisses it.
pub fn serve(world: &SimpleCommunicator, cluster: &Cluster) -> Result<()> {
    // Rank 0 decides when to stop, and needs this rank's swarms for its checkpoint.
    let _shield = cluster.signals.shield();
    let mut wire = Wire::new(world);
    let (sender, outgoing) = mpsc::channel();
    let outbox = Arc::new(Outbox { news: sender, mpi_thread: thread::current() });
    let (mut kept, mut coming) = (HashMap::new(), None);
    let mut slips: HashMap<u64, Arc<Slip>> = HashMap::new();
    let (mut last_heard, mut last_heartbeat, mut signal_told) = (Duration::ZERO, Duration::ZERO, false);
    loop {
        for (ticket, news) in outgoing.try_iter() {
            if !matches!(news, News::Snapshot(_)) {
                slips.remove(&ticket);
            }
            wire.send(0, &Reply::About(ticket, news))?;
        }
        while let Some((_, bytes)) = wire.receive() {
            last_heard = wire.uptime();
            if let Some(key) = coming.take() {
                kept.insert(key, Received::new(bytes));
                continue;
            }
            match postcard::from_bytes(&bytes)? {
                Order::Keep(key) => coming = Some(key),
                Order::Forget(key) => _ = kept.remove(&key),
                Order::Run { ticket, scene, kind, task } => {
                    let [forward, background] = kept.get_disjoint_mut(scene.each_ref());
                    let scene = forward.zip(background).context("a task came before its scene")?;
                    let task = (kinds::decoder(&kind)?.decode)(&task, scene.into())?;
                    let slip = Slip::new(ticket, outbox.clone());
                    slips.insert(ticket, slip.clone());
                    cluster.queue.push(vec![Work { slip, task, weight: 0, parcels: None }]);
                }
                Order::Cancel(ticket) => _ = slips.remove(&ticket).inspect(|slip| slip.cancelled.store(true, Relaxed)),
                Order::Snapshot => cluster.queue.ask_for_snapshots(),
                Order::Heartbeat => {}
                Order::Quit => return leave(wire),
            }
        }
        if cluster.signals.received() && !std::mem::replace(&mut signal_told, true) {
            wire.send(0, &Reply::Signalled)?;
        }
        if wire.uptime() > last_heartbeat + HEARTBEAT {
            last_heartbeat = wire.uptime();
            wire.send(0, &Reply::Heartbeat)?;
        }
        ensure!(
            wire.uptime() < last_heard + SILENCE_LIMIT,
            "rank 0 has not answered for {} s. Run the same command again to resume",
            SILENCE_LIMIT.as_secs()
        );
        wire.nap(cluster.queue.is_hungry());
    }
}

fn leave(mut wire: Wire) -> Result<()> {
    wire.send(0, &Reply::Goodbye)?;
    let deadline = wire.uptime() + SILENCE_LIMIT;
    while !wire.all_sent() {
        ensure!(wire.uptime() < deadline, "rank 0 did not take this rank's last messages");
        wire.nap(true);
    }
    Ok(())
}
