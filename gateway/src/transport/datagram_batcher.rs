//! Hands a tick's datagrams to the runtime in batches, which its threads share.
//!
//! A datagram wakes its connection's task. From one of the runtime's own threads that is a push on a local queue, and
//! the task then finds the connection in that core's cache. From the state machine's thread it can be a system call.

use super::connections::Connections;
use crate::machine::ClientKey;
use bytes::Bytes;
use std::sync::Arc;
use tokio::task::JoinSet;

/// Well within the 256 tasks that a thread's local queue holds.
const BATCH_LEN: usize = 128;

#[derive(Default)]
pub(crate) struct DatagramBatcher {
    batches: Vec<Vec<(ClientKey, Bytes)>>,
    sending: JoinSet<()>,
}

impl DatagramBatcher {
    /// One client's datagrams stay in one batch, so that they keep their order and can leave in one system call.
    pub(crate) fn push(&mut self, key: ClientKey, datagram: Bytes) {
        match self.batches.last_mut() {
            Some(batch) if batch.len() < BATCH_LEN || batch[batch.len() - 1].0 == key => {
                batch.push((key, datagram))
            }
            _ => {
                let mut batch = Vec::with_capacity(BATCH_LEN);
                batch.push((key, datagram));
                self.batches.push(batch);
            }
        }
    }

    /// It first waits for the batches of the last tick, so no more than two ticks' are ever held.
    pub(crate) async fn flush(&mut self, connections: &Arc<Connections>) {
        if self.batches.is_empty() {
            return;
        }
        while self.sending.join_next().await.is_some() {}
        for batch in self.batches.drain(..) {
            let connections = connections.clone();
            self.sending.spawn(async move {
                for (key, datagram) in batch {
                    connections.send_datagram(key, datagram);
                }
            });
        }
    }
}
